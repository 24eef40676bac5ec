// The text of a web page, from libxml2's events. No tree is built, so memory stays near its size.

#include "documents/html.h"

#include <libxml/HTMLparser.h>
#include <libxml/SAX2.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <exception>
#include <memory>
#include <new>
#include <optional>
#include <ranges>

#include "base/text.h"
#include "documents/numbering.h"
#include "library/words.h"

namespace kvgraft::knowledge::documents {
namespace {

int item_number(const std::string& text) {
  return static_cast<int16_t>(std::strtol(text.c_str(), nullptr, 10));
}

constexpr size_t kDeclarationBytes = 8192;

constexpr std::pair<Role, std::string_view> kHtmlRoles[] = {
    {Role::Block,
     "p address article aside blockquote details dl fieldset figure footer form header hr main ol "
     "section ul"},
    {Role::Line, "br caption dd div dt figcaption li summary"},
    {Role::Cell, "td th"},
    {Role::Row, "tr"},
    {Role::Table, "table"},
    {Role::Heading, "h1 h2 h3 h4 h5 h6"},
    {Role::Preformatted, "pre"},
    {Role::Spaced, "button img input label math mtd mtr option textarea"},
    {Role::Raised, "sup"},
    {Role::Lowered, "sub"},
    {Role::Struck, "del s strike"},
    {Role::Title, "title"},
    {Role::Unseen,
     "annotation annotation-xml datalist iframe nav noscript rp rt script style svg template"},
};

/// A piece of MathML as TeX: what stands before each of its first three children, and at its end.
struct Notation {
  std::string_view tags;
  std::array<std::string_view, 4> signs;
};
constexpr Notation kNotations[] = {
    {"mfrac", {"\\frac{", "}{", "", "}"}}, {"msqrt", {"\\sqrt{", "", "", "}"}},
    {"mroot", {"{", "}^{1/", "", "}"}},    {"msup mover", {"", "^{", "", "}"}},
    {"msub munder", {"", "_{", "", "}"}},  {"msubsup munderover", {"", "_{", "}^{", "}"}},
    {"mfenced", {"(", ", ", ", ", ")"}}};

/// A short block with two links of these names only leads to other pages.
constexpr std::string_view kSteps = "prev previous next up home p n u";
constexpr size_t kMaxBarBytes = 400;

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
  if (is_one_of(attribute_of(attributes, "role").value_or(""), "navigation doc-backlink") ||
      (tag == "option" && !attribute_of(attributes, "selected")))
    return {Role::Unseen};
  if (element.role != Role::Inline) return element;

  // A hidden block is mostly a tab that a script shows. Hidden words are mostly a key to sort by.
  std::string style = attribute_of(attributes, "style").value_or("");
  std::erase(style, ' ');
  const auto has = [&](std::string_view rule) { return style.find(rule) != style.npos; };
  if (has("display:none") || attribute_of(attributes, "hidden") ||
      attribute_of(attributes, "aria-hidden") == "true")
    return {Role::Unseen};
  if (has("vertical-align:super")) return {Role::Raised};
  if (has("vertical-align:sub")) return {Role::Lowered};
  return {has("line-through") ? Role::Struck : Role::Inline};
}

class Page {
 public:
  explicit Page(Layout::Unit unit) : layout_(unit) {}

  Reading read(std::string_view html) && {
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
    return std::move(layout_).finish();
  }

 private:
  struct Parent {
    std::string tag;
    std::string mark;
    std::array<std::string_view, 4> signs;  // As in Notation.
    size_t children = 0;
    int item = 0;  // The number of the next one, in a list.
    char style = '1';
    bool is_a_step = false;
    size_t steps = 0;  // Among the links within it.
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
        const std::string_view words(reinterpret_cast<const char*>(text), size);
        page.note_step(words);
        page.layout_.write(words);
      });
    };
    handler.ignorableWhitespace = handler.characters;
    return handler;
  }

  void catch_up() { layout_.at_line(xmlSAX2GetLineNumber(parser_)); }

  void note_step(std::string_view name) {
    const std::vector<std::string_view> words = split_words(name.substr(0, kSteps.size()));
    parents_.back().is_a_step |=
        parents_.back().tag == "a" && words.size() == 1 && is_one_of(fold_case(words[0]), kSteps);
  }

  void open(std::string_view tag, const xmlChar** attributes) {
    const auto given = [&](std::string_view name, const std::string& otherwise = "") {
      return attribute_of(attributes, name).value_or(otherwise);
    };
    catch_up();
    Parent& parent = parents_.back();
    if (parent.children < 3) layout_.write(parent.signs[parent.children++]);
    Element element = html_element(tag, attributes);
    if (tag == "li" && parent.tag == "ol") {
      parent.item = item_number(given("value", std::to_string(parent.item)));
      // Without its indent, the first item within the second is "2.1.".
      const auto outer = std::ranges::find(std::views::reverse(parents_), "li", &Parent::tag);
      if (outer != parents_.rend() && parent.style == '1') element.mark = trim(outer->mark);
      element.mark += list_number(parent.item++, parent.style) + ". ";
    }
    layout_.open(element);
    Parent& now = parents_.emplace_back(Parent{.tag = std::string(tag), .mark = element.mark});
    for (const auto& [tags, signs] : kNotations) {
      if (tag.starts_with('m') && is_one_of(tag, tags)) now.signs = signs;
    }
    if (tag == "ol") {
      now.item = item_number(given("start", "1"));
      now.style = given("type", "1")[0];
      if (attribute_of(attributes, "reversed"))
        now.tag = "ul";  // Its first number is not known yet.
    }
    note_step(given("rel", given("accesskey")));
    if (tag == "img") layout_.write(collapse_spaces(given("alt")));
    if (const std::string type = fold_case(given("type"));
        tag == "input" && !is_one_of(type, "hidden password")) {
      layout_.write(!is_one_of(type, "checkbox radio")    ? given("value")
                    : attribute_of(attributes, "checked") ? "☒"
                                                          : "☐");
    }
  }

  void close() {
    catch_up();
    if (parents_.size() == 1) return;
    const Parent last = std::move(parents_.back());
    parents_.pop_back();
    layout_.write(last.signs[3]);
    const bool is_a_bar =
        last.steps >= 2 && is_one_of(last.tag, "center div footer header p table ul");
    if (is_a_bar) layout_.retract(kMaxBarBytes);
    parents_.back().steps += is_a_bar ? 0 : last.steps + last.is_a_step;
    layout_.close();
  }

  Layout layout_;
  htmlParserCtxt* parser_ = nullptr;
  std::vector<Parent> parents_{1};
  std::exception_ptr failure_;
};

}  // namespace

Reading read_html(std::string_view html, Layout::Unit unit) { return Page(unit).read(html); }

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
