// The text of a web page, from libxml2's events. No tree is built, so memory stays near its size.

#include "documents/html.h"

#include <libxml/HTMLparser.h>
#include <libxml/SAX2.h>

#include <algorithm>
#include <cstdlib>
#include <exception>
#include <memory>
#include <new>
#include <optional>

#include "base/text.h"
#include "library/words.h"

namespace kvgraft::knowledge::documents {
namespace {

constexpr size_t kDeclarationBytes = 8192;

constexpr std::pair<Role, std::string_view> kHtmlRoles[] = {
    {Role::Block,
     "p address article aside blockquote details dl fieldset figure footer form header hr main ol "
     "section ul"},
    {Role::Line, "br caption dd div dt figcaption li option summary"},
    {Role::Cell, "td th"},
    {Role::Row, "tr"},
    {Role::Table, "table"},
    {Role::Heading, "h1 h2 h3 h4 h5 h6"},
    {Role::Preformatted, "pre"},
    {Role::Spaced, "button img input label math mn mtd rt textarea"},
    {Role::Raised, "sup"},
    {Role::Lowered, "sub"},
    {Role::Struck, "del s strike"},
    {Role::Title, "title"},
    {Role::Unseen, "annotation iframe nav noscript script style svg template"},
};

std::string_view view(const xmlChar* text) {
  return text == nullptr ? "" : reinterpret_cast<const char*>(text);
}

std::optional<std::string> attribute_of(const xmlChar** attributes, std::string_view name) {
  for (; attributes != nullptr && attributes[0] != nullptr; attributes += 2) {
    if (view(attributes[0]) == name) return std::string(view(attributes[1]));
  }
  return std::nullopt;
}

Element html_element(std::string_view tag, const xmlChar** attributes) {
  const auto* known = std::ranges::find_if(
      kHtmlRoles, [&](const auto& role) { return is_one_of(tag, role.second); });
  Element element{known == std::end(kHtmlRoles) ? Role::Inline : known->first};
  const auto span = [&](std::string_view name) {
    return std::max(1UL,
                    std::strtoul(attribute_of(attributes, name).value_or("").c_str(), nullptr, 10));
  };
  if (element.role == Role::Heading) element.level = tag[1] - '0';
  if (element.role == Role::Cell) {
    element = {Role::Cell, 1, span("colspan"), span("rowspan"), tag == "th"};
  }
  if (element.role != Role::Inline) return element;

  // A hidden block is mostly a tab that a script shows. Hidden words are mostly a key to sort by.
  std::string style = attribute_of(attributes, "style").value_or("");
  std::erase(style, ' ');
  const auto has = [&](std::string_view rule) { return style.find(rule) != style.npos; };
  if (has("display:none") || attribute_of(attributes, "hidden")) return {Role::Unseen};
  if (has("vertical-align:super")) return {Role::Raised};
  if (has("vertical-align:sub")) return {Role::Lowered};
  return {has("line-through") ? Role::Struck : Role::Inline};
}

class Page {
 public:
  explicit Page(Layout& layout) : layout_(layout) {}

  void read(std::string_view html) {
    const htmlSAXHandler handler = events();
    const std::unique_ptr<htmlParserCtxt, void (*)(htmlParserCtxt*)> parser(
        htmlNewSAXParserCtxt(&handler, this), htmlFreeParserCtxt);
    if (!parser) throw std::bad_alloc();
    parser_ = parser.get();
    htmlCtxtReadMemory(parser_, html.data(), static_cast<int>(html.size()), nullptr, "UTF-8",
                       int{HTML_PARSE_IGNORE_ENC} | HTML_PARSE_NOERROR | HTML_PARSE_NOWARNING |
                           HTML_PARSE_NONET | int{XML_PARSE_HUGE});
    if (failure_) std::rethrow_exception(failure_);
    const xmlError* error = xmlCtxtGetLastError(parser_);
    if (error != nullptr && error->level == XML_ERR_FATAL) {
      layout_.note_unread("the HTML could not be parsed");
    }
    layout_.close_all();
  }

 private:
  /// An open element. In a MathML fraction or power, `sign` stands between its children.
  struct Parent {
    std::string_view sign;
    bool has_child = false;
  };

  /// No exception may pass through libxml2.
  template <class Action>
  static void handle(void* context, const Action& action) {
    Page& page = *static_cast<Page*>(context);
    try {
      action(page);
    } catch (...) {
      page.failure_ = std::current_exception();
      xmlStopParser(page.parser_);
    }
  }

  static htmlSAXHandler events() {
    htmlSAXHandler handler{};
    handler.startElement = [](void* context, const xmlChar* tag, const xmlChar** attributes) {
      handle(context, [&](Page& page) { page.open(view(tag), attributes); });
    };
    handler.endElement = [](void* context, const xmlChar*) {
      handle(context, [](Page& page) { page.close(); });
    };
    handler.comment = [](void* context, const xmlChar*) {
      handle(context, [](Page& page) { page.catch_up(); });
    };
    handler.characters = [](void* context, const xmlChar* text, int size) {
      handle(context, [&](Page& page) {
        page.layout_.write({reinterpret_cast<const char*>(text), static_cast<size_t>(size)});
      });
    };
    handler.ignorableWhitespace = handler.characters;
    return handler;
  }

  void catch_up() { layout_.at_line(xmlSAX2GetLineNumber(parser_)); }

  void open(std::string_view tag, const xmlChar** attributes) {
    catch_up();
    if (std::exchange(parents_.back().has_child, true)) layout_.write(parents_.back().sign);
    parents_.push_back({tag == "mfrac" ? "/" : tag == "msup" ? "^" : tag == "msub" ? "_" : ""});
    layout_.open(html_element(tag, attributes));
    if (tag == "img") layout_.write(collapse_spaces(attribute_of(attributes, "alt").value_or("")));
  }

  void close() {
    catch_up();
    if (parents_.size() > 1) parents_.pop_back();
    layout_.close();
  }

  Layout& layout_;
  htmlParserCtxt* parser_ = nullptr;
  std::vector<Parent> parents_{1};
  std::exception_ptr failure_;
};

}  // namespace

void lay_out_html(std::string_view html, Layout& layout) { Page(layout).read(html); }

// An editor that saves a page as UTF-8 leaves the tag as it was, and one that saves it otherwise
// leaves "utf-8". Pages that say Latin-1 or ASCII are as often wrong.
std::string declared_encoding(std::string_view bytes) {
  constexpr std::string_view kKey = "charset=";
  if (is_utf8(bytes)) return "";
  const std::string head = fold_case(bytes.substr(0, kDeclarationBytes));
  const size_t key = head.find(kKey);
  const size_t begin = key == head.npos ? key : head.find_first_not_of("\"' ", key + kKey.size());
  if (begin == head.npos) return "";
  const std::string name = head.substr(begin, head.find_first_of("\"' ;/>", begin) - begin);
  return name.starts_with("utf") || is_one_of(name, "ascii iso-8859-1 latin1 us-ascii") ? "" : name;
}

}  // namespace kvgraft::knowledge::documents
