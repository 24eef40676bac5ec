// The text of a web page, from libxml2's events. No tree is built, so memory stays near its size.

#include <libxml/HTMLparser.h>
#include <libxml/SAX2.h>

#include <memory>
#include <new>

#include "base/error.h"
#include "base/text.h"
#include "documents/reading.h"
#include "library/words.h"

namespace kvgraft::knowledge::documents {
namespace {

constexpr size_t kMaxDepth = 2048;

/// A soft hyphen would part a word, and a pilcrow is the link to a heading.
constexpr std::u32string_view kUnspoken = U"\u00AD¶";
constexpr std::string_view kUnseen = "script style template svg nav iframe noscript";
constexpr std::string_view kBlocks =
    "address article aside blockquote details dl fieldset figure footer form h1 h2 h3 h4 h5 h6 "
    "header hr main ol p pre section table ul";
constexpr std::string_view kLines = "br caption dd div dt figcaption li option summary tr";

/// What must stand before the next word. A wider gap replaces a narrower one.
enum class Gap { None, Space, Cell, Line, Paragraph };

std::string_view view(const xmlChar* text) { return reinterpret_cast<const char*>(text); }

int heading_level(std::string_view tag) {
  return tag.size() == 2 && tag[0] == 'h' && tag[1] >= '1' && tag[1] <= '6' ? tag[1] - '0' : 0;
}

Gap gap_around(std::string_view tag) {
  if (is_one_of(tag, kBlocks)) return Gap::Paragraph;
  if (is_one_of(tag, kLines)) return Gap::Line;
  return tag == "td" || tag == "th" ? Gap::Cell : Gap::None;
}

/// Lays words out in lines, and notes from which lines of the file each came.
class Layout {
 public:
  explicit Layout(Reading& reading) : reading_(reading) {}

  void leave(Gap gap) { gap_ = std::max(gap_, gap); }

  void put(char32_t character, size_t line) {
    const Gap gap = std::exchange(gap_, Gap::None);
    if (reading_.origins.empty()) {
      reading_.origins.push_back({line, line});
    } else if (gap == Gap::Space || gap == Gap::Cell) {
      reading_.text += gap == Gap::Space ? " " : " | ";
    } else if (gap != Gap::None) {
      if (gap == Gap::Paragraph) start_line(line);
      start_line(line);
    }
    if (character == '\n') return start_line(line + 1);
    append_character(reading_.text, character);
    reading_.origins.back().last = line;
  }

 private:
  void start_line(size_t line) {
    reading_.text += '\n';
    reading_.origins.push_back({line, line});
  }

  Reading& reading_;
  Gap gap_ = Gap::None;
};

class Page {
 public:
  Reading read(std::string_view html) && {
    const htmlSAXHandler handler = events();
    const std::unique_ptr<htmlParserCtxt, void (*)(htmlParserCtxt*)> parser(
        htmlNewSAXParserCtxt(&handler, this), htmlFreeParserCtxt);
    if (!parser) throw std::bad_alloc();
    parser_ = parser.get();
    htmlCtxtReadMemory(parser_, html.data(), static_cast<int>(html.size()), nullptr, "UTF-8",
                       int{HTML_PARSE_IGNORE_ENC} | HTML_PARSE_NOERROR | HTML_PARSE_NOWARNING |
                           HTML_PARSE_NONET | int{XML_PARSE_HUGE});
    if (too_deep_) fail(ErrorKind::InvalidInput, "its tags nest more than {} deep", kMaxDepth);
    const xmlError* error = xmlCtxtGetLastError(parser_);
    if (error != nullptr && error->level == XML_ERR_FATAL) {
      reading_.unread = fmt::format("the HTML after line {} could not be parsed", line_);
    }
    reading_.title = collapse_spaces(title_);
    if (reading_.title.empty() && !reading_.headings.empty()) {
      reading_.title = reading_.headings.front().text;
    }
    return std::move(reading_);
  }

 private:
  static htmlSAXHandler events() {
    static constexpr auto kSelf = [](void* page) -> Page& { return *static_cast<Page*>(page); };
    htmlSAXHandler handler{};
    handler.startElement = [](void* page, const xmlChar* tag, const xmlChar** attributes) {
      kSelf(page).open(view(tag), attributes);
    };
    handler.endElement = [](void* page, const xmlChar* tag) { kSelf(page).close(view(tag)); };
    handler.comment = [](void* page, const xmlChar*) { kSelf(page).catch_up(); };
    handler.characters = [](void* page, const xmlChar* text, int size) {
      kSelf(page).write({reinterpret_cast<const char*>(text), static_cast<size_t>(size)});
    };
    handler.ignorableWhitespace = handler.characters;
    return handler;
  }

  void catch_up() { line_ = xmlSAX2GetLineNumber(parser_); }

  void open(std::string_view tag, const xmlChar** attributes) {
    catch_up();
    if (++depth_ > kMaxDepth) {
      too_deep_ = true;
      return xmlStopParser(parser_);
    }
    if (unseen_ > 0 || is_one_of(tag, kUnseen)) {
      ++unseen_;
      return;
    }
    layout_.leave(gap_around(tag));
    if (heading_level(tag) > 0) heading_begin_ = reading_.text.size();
    if (tag == "title") in_title_ = true;
    if (tag == "pre") ++preformatted_;
    for (; tag == "img" && attributes != nullptr && attributes[0] != nullptr; attributes += 2) {
      if (view(attributes[0]) != "alt" || attributes[1] == nullptr) continue;
      write(fmt::format(" {} ", collapse_spaces(view(attributes[1]))));
    }
  }

  void close(std::string_view tag) {
    catch_up();
    if (depth_ > 0) --depth_;
    if (unseen_ > 0) {
      --unseen_;
      return;
    }
    layout_.leave(gap_around(tag));
    if (const int level = heading_level(tag); level > 0) end_heading(level);
    if (tag == "title") in_title_ = false;
    if (tag == "pre" && preformatted_ > 0) --preformatted_;
  }

  void end_heading(int level) {
    const size_t end = reading_.text.size();
    const size_t begin = std::exchange(heading_begin_, end);
    const std::string_view text = std::string_view(reading_.text).substr(begin);
    if (has_words(text)) reading_.headings.push_back({begin, end, level, collapse_spaces(text)});
  }

  void write(std::string_view text) {
    if (unseen_ > 0) return;
    if (in_title_) return void(title_ += text);
    for (size_t at = 0; at < text.size();) {
      const char32_t character = next_character(text, at);
      if (is_space(character) && preformatted_ == 0) {
        layout_.leave(Gap::Space);
      } else if (kUnspoken.find(character) == kUnspoken.npos) {
        layout_.put(character, line_);
      }
      line_ += character == '\n';
    }
  }

  Reading reading_;
  Layout layout_{reading_};
  htmlParserCtxt* parser_ = nullptr;
  std::string title_;
  size_t line_ = 1;
  size_t heading_begin_ = 0;
  size_t depth_ = 0;
  size_t unseen_ = 0;  ///< Open elements from the outermost unseen one on.
  size_t preformatted_ = 0;
  bool in_title_ = false;
  bool too_deep_ = false;
};

}  // namespace

Reading read_html(std::string_view text) { return Page().read(text); }

}  // namespace kvgraft::knowledge::documents
