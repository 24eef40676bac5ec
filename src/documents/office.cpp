#include "documents/office.h"

#include <libxml/uri.h>
#include <libxml/xmlreader.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <new>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "documents/html.h"
#include "documents/layout.h"
#include "documents/unpack.h"
#include "library/words.h"

namespace kvgraft::knowledge::documents {
namespace {

/// The XML and HTML members of a zip file.
class Package {
 public:
  explicit Package(std::string_view bytes)
      : members_(unzip(bytes, [](std::string_view name) {
          const std::string extension = std::filesystem::path(name).extension();
          return is_one_of(fold_case(extension), ".xml .opf .xhtml .html .htm");
        })) {}

  bool has(const std::string& name) const { return members_.contains(name); }

  const std::string& at(const std::string& name) const {
    if (!has(name)) fail(ErrorKind::InvalidInput, "it lacks the part {}", excerpt(name));
    return members_.at(name);
  }

 private:
  std::map<std::string, std::string> members_;
};

/// Walks through one member of a package. It expands no entity and fetches nothing. Elements and
/// attributes go by their names without the prefix.
class Xml {
 public:
  Xml(const Package& package, std::string name) : name_(std::move(name)) {
    const std::string& bytes = package.at(name_);
    reader_.reset(xmlReaderForMemory(bytes.data(), static_cast<int>(bytes.size()), nullptr, nullptr,
                                     XML_PARSE_NONET | XML_PARSE_NOERROR | XML_PARSE_NOWARNING));
    if (!reader_) throw std::bad_alloc();
  }

  /// Calls `visit` at the start of each element. With a `layout`, it opens there the element that
  /// `visit` returns, and passes on the text and the ends.
  void walk(const std::function<Element()>& visit, Layout* layout = nullptr) {
    xmlTextReader* reader = reader_.get();
    while (const int status = xmlTextReaderRead(reader)) {
      if (status < 0) fail(ErrorKind::InvalidInput, "its part {} is damaged", excerpt(name_));
      const int type = xmlTextReaderNodeType(reader);
      const bool starts = type == XML_READER_TYPE_ELEMENT;
      if (starts) {
        path_.resize(xmlTextReaderDepth(reader));
        path_.emplace_back(text_of(xmlTextReaderConstLocalName(reader)));
      }
      const Element element = starts ? visit() : Element();
      if (layout == nullptr) continue;
      if (starts) layout->open(element);
      if (type == XML_READER_TYPE_END_ELEMENT || (starts && xmlTextReaderIsEmptyElement(reader))) {
        layout->close();
      } else if (type == XML_READER_TYPE_TEXT || type == XML_READER_TYPE_CDATA ||
                 (type == XML_READER_TYPE_SIGNIFICANT_WHITESPACE && keeps_blanks())) {
        layout->write(text_of(xmlTextReaderConstValue(reader)));
      }
    }
  }

  /// The name of the element, or of the one `outward` levels around it.
  std::string_view tag(size_t outward = 0) const {
    return outward < path_.size() ? path_[path_.size() - 1 - outward] : std::string_view();
  }

  std::string attribute(std::string_view name) const {
    std::string value;
    while (xmlTextReaderMoveToNextAttribute(reader_.get()) == 1) {
      if (text_of(xmlTextReaderConstLocalName(reader_.get())) != name) continue;
      value = text_of(xmlTextReaderConstValue(reader_.get()));
    }
    xmlTextReaderMoveToElement(reader_.get());
    return value;
  }

  int number(std::string_view name, int least) const {
    constexpr long kMost = 1 << 16;
    return static_cast<int>(
        std::clamp<long>(std::strtol(attribute(name).c_str(), nullptr, 10), least, kMost));
  }

 private:
  static std::string_view text_of(const xmlChar* text) {
    return text == nullptr ? "" : reinterpret_cast<const char*>(text);
  }

  /// Between Word's runs, blanks are only the file's indentation.
  bool keeps_blanks() const {
    const size_t depth = xmlTextReaderDepth(reader_.get());
    return !name_.starts_with("word/") || (depth > 0 && path_[depth - 1] == "t");
  }

  std::string name_;
  std::unique_ptr<xmlTextReader, void (*)(xmlTextReader*)> reader_{nullptr, xmlFreeTextReader};
  std::vector<std::string> path_;
};

using Styles = std::map<std::string, Element>;

// Word

/// What a property, such as <w:vertAlign>, makes of the paragraph, run or cell that it belongs to.
Element word_property(const Xml& xml, const Styles& styles) {
  constexpr int kBodyText = 9;
  const std::string_view tag = xml.tag();
  const std::string value = xml.attribute("val");
  const bool on = !is_one_of(value, "0 false off");
  if (is_one_of(tag, "pStyle rStyle") && styles.contains(value)) return styles.at(value);
  if (tag == "outlineLvl" && xml.number("val", 0) < kBodyText) {
    return {Role::Heading, xml.number("val", 0) + 1};
  }
  if (tag == "vertAlign" && value == "superscript") return {Role::Raised};
  if (tag == "vertAlign" && value == "subscript") return {Role::Lowered};
  if (is_one_of(tag, "strike dstrike") && on) return {Role::Struck};
  if (tag == "vanish" && on) return {Role::Unseen};
  if (tag == "gridSpan") return {.role = Role::Cell, .columns = size_t(xml.number("val", 1))};
  return {};
}

/// A style's id is in the language of its author, but its name is always in English.
Styles word_styles(const Package& package) {
  Styles styles;
  if (!package.has("word/styles.xml")) return styles;
  Xml xml(package, "word/styles.xml");
  std::string id;
  xml.walk([&] {
    if (xml.tag() == "style") id = xml.attribute("styleId");
    const std::string name = xml.tag() == "name" ? fold_case(xml.attribute("val")) : "";
    if (name == "title") styles[id] = {Role::Heading, 0};
    if (name.size() == 9 && name.starts_with("heading "))
      styles[id] = {Role::Heading, name[8] - '0'};
    const Element made = word_property(xml, {});
    if (made.role != Role::Inline && xml.tag(2) == "style") styles.try_emplace(id, made);
    return Element();
  });
  return styles;
}

Element word_element(const Xml& xml, const Styles& styles, Layout& layout) {
  const std::string_view tag = xml.tag();
  const std::string_view owner = xml.tag(2);
  if (is_one_of(owner, "p r tc") && xml.tag(1) == std::string(owner) + "Pr") {
    const Element made = word_property(xml, styles);
    const bool suits = (owner == "p") == (made.role == Role::Heading);
    if (made.role != Role::Inline && suits) layout.restyle(1, made);
    return {};
  }
  if (tag == "gridBefore") return {.role = Role::Cell, .columns = size_t(xml.number("val", 0))};
  if (tag == "noBreakHyphen") layout.write("-");
  if (tag == "den") layout.write("/");
  if (tag == "p") return {Role::Block};
  if (is_one_of(tag, "br cr")) return {Role::Line};
  if (is_one_of(tag, "tab ptab sym f deg footnoteReference")) return {Role::Spaced};
  if (tag == "tbl") return {Role::Table};
  if (tag == "tr") return {Role::Row};
  if (tag == "tc") return {Role::Cell};
  if (tag == "sup") return {Role::Raised};
  if (tag == "sub") return {Role::Lowered};
  // Deleted text, the code of fields, a second form of the same drawing, and where that lies.
  constexpr std::string_view kUnseen =
      "del moveFrom instrText Fallback posOffset align pctWidth pctHeight pctPosHOffset "
      "pctPosVOffset fldData";
  return {is_one_of(tag, kUnseen) ? Role::Unseen : Role::Inline};
}

// OpenDocument

/// Styles come before the text that uses them, so one walk gathers and applies them.
Element odt_element(const Xml& xml, Styles& styles, std::string& style) {
  const std::string_view tag = xml.tag();
  if (tag == "style") style = xml.attribute("name");
  if (tag == "text-properties" && xml.tag(1) == "style") {
    const std::string position = xml.attribute("text-position");
    if (position.starts_with("super") || xml.number("text-position", 0) > 0) {
      styles[style] = {Role::Raised};
    } else if (position.starts_with("sub") || position.starts_with('-')) {
      styles[style] = {Role::Lowered};
    } else if (xml.attribute("text-line-through-style") == "solid") {
      styles[style] = {Role::Struck};
    }
  }
  if (tag == "span") return styles[xml.attribute("style-name")];
  if (tag == "h") return {Role::Heading, xml.number("outline-level", 1)};
  if (tag == "p" && xml.attribute("style-name") == "Title") return {Role::Heading, 0};
  if (tag == "p") return {Role::Block};
  if (tag == "line-break") return {Role::Line};
  if (is_one_of(tag, "s tab")) return {Role::Spaced};
  if (tag == "table") return {Role::Table};
  if (tag == "table-row") return {Role::Row};
  if (is_one_of(tag, "table-cell covered-table-cell")) {
    return {.role = Role::Cell, .columns = size_t(xml.number("number-columns-repeated", 1))};
  }
  constexpr std::string_view kUnseen =
      "annotation binary-data master-styles note-citation scripts table-of-content tracked-changes";
  return {is_one_of(tag, kUnseen) ? Role::Unseen : Role::Inline};
}

// EPUB

std::string without_percent_escapes(const std::string& url) {
  const std::unique_ptr<char, void (*)(void*)> plain(xmlURIUnescapeString(url.c_str(), 0, nullptr),
                                                     xmlFree);
  return plain ? plain.get() : url;
}

}  // namespace

Reading read_docx(std::string_view bytes) {
  const Package package(bytes);
  const Styles styles = word_styles(package);
  Layout layout(Layout::Unit::Paragraph);
  for (const std::string part : {"word/document.xml", "word/footnotes.xml", "word/endnotes.xml"}) {
    if (part.ends_with("notes.xml") && !package.has(part)) continue;
    Xml xml(package, part);
    xml.walk([&] { return word_element(xml, styles, layout); }, &layout);
  }
  return std::move(layout).finish();
}

Reading read_odt(std::string_view bytes) {
  const Package package(bytes);
  Styles styles;
  std::string style;
  Layout layout(Layout::Unit::Paragraph);
  for (const std::string part : {"styles.xml", "content.xml"}) {
    if (part == "styles.xml" && !package.has(part)) continue;
    Xml xml(package, part);
    xml.walk([&] { return odt_element(xml, styles, style); }, &layout);
  }
  return std::move(layout).finish();
}

Reading read_epub(std::string_view bytes) {
  const Package package(bytes);
  std::filesystem::path contents;
  Xml container(package, "META-INF/container.xml");
  container.walk([&] {
    if (container.tag() == "rootfile" && contents.empty())
      contents = container.attribute("full-path");
    return Element();
  });

  Layout layout(Layout::Unit::Paragraph);
  Layout cover(Layout::Unit::Paragraph);
  std::map<std::string, std::string> files;
  std::vector<std::string> chapters;
  Xml xml(package, contents);
  xml.walk(
      [&] {
        if (xml.tag() == "item" && xml.attribute("media-type").find("html") != std::string::npos) {
          const auto file = contents.parent_path() / without_percent_escapes(xml.attribute("href"));
          files[xml.attribute("id")] = file.lexically_normal();
        }
        if (xml.tag() == "itemref") chapters.push_back(xml.attribute("idref"));
        return Element{xml.tag() == "title" ? Role::Title : Role::Inline};
      },
      &cover);

  std::set<std::string> seen;
  for (const std::string& id : chapters) {
    if (!files.contains(id) || !seen.insert(files.at(id)).second) continue;
    const std::string& page = package.at(files.at(id));
    if (looks_binary(page)) fail(ErrorKind::InvalidInput, "it is encrypted (DRM)");
    lay_out_html(decode_text(page), layout);
  }
  Reading reading = std::move(layout).finish();
  if (std::string title = std::move(cover).finish().title; !title.empty()) reading.title = title;
  return reading;
}

}  // namespace kvgraft::knowledge::documents
