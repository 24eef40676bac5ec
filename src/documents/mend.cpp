#include "documents/mend.h"

#include "base/archive.h"
#include "base/error.h"
#include "base/text.h"
#include "base/xml.h"
#include "documents/numbering.h"
#include "documents/reading.h"
#include "documents/rtf.h"
#include "documents/symbol.h"
#include "library/words.h"

namespace kvgraft::knowledge::documents {
namespace {

/// A tree takes about ten times the bytes of its XML.
constexpr uint64_t kMaxMarkupBytes = kMaxFileBytes / 4;

class Package {
 public:
  explicit Package(std::string_view bytes)
      : members_(unzip(bytes, kMaxMarkupBytes, [](std::string_view name) {
          return is_one_of(fold_case(name.substr(name.rfind('.') + 1)),
                           "xml rels opf ncx xhtml html htm");
        })) {
    for (const auto& [name, content] : members_) mended_.parts.push_back(name);
  }

  Mended mend(std::string_view format) && {
    if (format == "odt") mend_writer();
    for (const std::string& name : mended_.parts) {
      if (name.starts_with("ppt/slides/slide")) mend_slide(name);
      if (is_one_of(name, "word/document.xml word/footnotes.xml word/endnotes.xml"))
        mend_word(name);
      if (name.ends_with("html") && looks_binary(members_[name]))
        fail(ErrorKind::InvalidInput, "it is encrypted (DRM)");
    }
    members_.erase("word/numbering.xml");  // Or pandoc would number the paragraphs once more.
    mended_.bytes = zip(members_);
    return std::move(mended_);
  }

 private:
  /// A part that is not there reads as an empty one.
  Xml part(const std::string& name) const {
    return {members_.contains(name) ? members_.at(name) : "<none/>", name};
  }

  void keep(const std::string& name, const Xml& xml, const std::string& texts) {
    for (Xml::Node node : xml.all(texts)) mended_.texts.push_back(xml.text(".", node));
    members_[name] = xml.bytes();
  }

  /// Appends what `path` finds in `other` to the element `body`, each text once.
  void append(Xml& xml, const std::string& body, const Xml& other, const std::string& path) {
    for (Xml::Node end : xml.all(body)) {
      for (Xml::Node node : other.all(path)) {
        if (appended_.insert(other.text(".", node)).second) xml.append_copy(end, node);
      }
    }
  }

  void mend_word(const std::string& name) {
    Xml xml = part(name);
    for (const std::string& other : mended_.parts) {
      if (other.starts_with("word/header") || other.starts_with("word/footer"))
        append(xml, "w:body", part(other), "*[not(starts-with(normalize-space(), 'PAGE'))]");
    }
    for (Xml::Node field : xml.all("//w:fldSimple")) xml.rename(field, "w", "smartTag");
    for (Xml::Node run : xml.all("//w:r[w:rPr/w:vanish[not(@w:val = 0 or @w:val = 'false')]]"))
      xml.remove(run);
    for (Xml::Node run : xml.all("//w:r[.//w:ffData/w:checkBox]")) {
      const std::string state = xml.text("(.//w:default | .//w:checked)[last()]/@w:val", run);
      const bool is_bare = !xml.all(".//w:checked[not(@w:val)]", run).empty();
      write_run(xml, run, is_bare || is_one_of(state, "1 true on") ? "☒" : "☐");
    }
    for (Xml::Node run : xml.all("//w:r[.//w:ffData/w:ddList]")) {
      const int chosen = xml.number(".//w:result/@w:val", run, 0);
      write_run(xml, run, xml.text(fmt::format(".//w:listEntry[{} + 1]/@w:val", chosen), run));
    }
    write_numbers(xml, part("word/numbering.xml"), part("word/styles.xml"));
    if (!xml.all("//w:commentReference").empty()) mended_.left_out.emplace("comments");
    keep(name, xml, "//w:t[not(ancestor::w:moveFrom or ../w:rPr/w:rFonts/@w:ascii = 'Symbol')]");
  }

  void mend_writer() {
    Xml xml = part("content.xml");
    append(xml, "//office:text", part("styles.xml"),
           "//style:master-page/*/*[normalize-space() != normalize-space(.//text:page-number)]");
    for (Xml::Node comment : xml.all("//office:annotation")) {
      xml.remove(comment);
      mended_.left_out.emplace("comments");
    }
    const auto styled = [&](std::string_view test) {
      std::set<std::string> names;
      for (Xml::Node style : xml.all(fmt::format("//style:style[style:text-properties[{}]]", test)))
        names.insert(xml.text("@style:name", style));
      std::vector<Xml::Node> spans = xml.all("//text:span");
      std::erase_if(spans, [&](Xml::Node span) {
        return !names.contains(xml.text("@text:style-name", span));
      });
      return spans;
    };
    for (Xml::Node span : styled("starts-with(@style:font-name, 'Symbol')"))
      xml.set_text(span, in_symbol_font(xml.text(".", span)));
    for (Xml::Node span : styled("@text:display = 'none'")) xml.remove(span);
    // pandoc passes over boxes and shapes, and over the fields that it does not know.
    for (Xml::Node outer : xml.all("//text:p[.//draw:*] | //text:h[.//draw:*]")) {
      for (Xml::Node inner : xml.all(".//draw:*/text:* | .//draw:*/table:table", outer))
        Xml::move_after(std::exchange(outer, inner), inner);
    }
    const std::string text =
        "//office:text//text()[normalize-space()][not(ancestor::text:tracked-changes or "
        "ancestor::draw:* or parent::text:note-citation or parent::text:ruby-text)]";
    for (Xml::Node field : xml.all(text + "/parent::*[not(self::text:p or self::text:h)]"))
      xml.rename(field, "text", "span");
    keep("content.xml", xml, text);
  }

  void mend_slide(const std::string& name) {
    Xml xml = part(name);
    const std::string notes =
        part("ppt/slides/_rels/" + name.substr(name.rfind('/') + 1) + ".rels")
            .text("substring-after(*[contains(@Type, '/notesSlide')]/@Target, 'notesSlides/')");
    appended_.clear();
    append(xml, "//p:spTree", part("ppt/notesSlides/" + notes), "//p:sp[.//p:ph/@type = 'body']");
    for (Xml::Node group : xml.all("//p:spTree/p:grpSp")) {
      for (Xml::Node shape : xml.all(".//p:sp | .//p:graphicFrame | .//p:pic", group))
        Xml::move_after(std::exchange(group, shape), shape);
    }
    // pandoc puts a space between any two runs, even within a number.
    for (Xml::Node paragraph : xml.all("//a:p[.//a:t]")) {
      std::string line;
      for (Xml::Node run : xml.all("a:r | a:fld | a:br", paragraph)) {
        std::string text = xml.all("a:t", run).empty() ? " " : xml.text("a:t", run);
        if (xml.text("a:rPr/a:latin/@typeface", run) == "Symbol") text = in_symbol_font(text);
        if (xml.number("a:rPr/@baseline", run, 0) > 0) text = fmt::format("^{} ", text);
        if (xml.text("a:rPr/@strike", run).ends_with("lStrike")) text = fmt::format("~~{}~~", text);
        line += text;
        xml.remove(run);
      }
      xml.set_text(xml.insert(paragraph, "<a:p><a:r><a:t/></a:r></a:p>"), line);
      xml.remove(paragraph);
    }
    keep(name, xml, "//a:t");
  }

  Members members_;
  Mended mended_;
  std::set<std::string> appended_;
};

}  // namespace

Mended mend(std::string_view format, std::string_view bytes) {
  if (is_one_of(format, "docx odt pptx epub")) return Package(bytes).mend(format);
  if (format != "rtf") return {std::string(bytes)};
  Mended mended{mend_rtf(bytes)};
  if (bytes.find("\\shptxt") != bytes.npos) mended.left_out.emplace("text boxes");
  if (bytes.find("\\annotation") != bytes.npos) mended.left_out.emplace("comments");
  return mended;
}

}  // namespace kvgraft::knowledge::documents
