#include "chat/jinja/lexer.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/text.h"

namespace kvgraft::chat::jinja {
namespace {

using Kind = Lexeme::Kind;

constexpr std::string_view kSpace = " \t\n\f\v";
constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kNameCharacters =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";

bool is_in(std::string_view set, char c) { return set.find(c) != std::string_view::npos; }

/// Jinja reads every line ending as "\n", and drops the last.
std::string normalize_newlines(std::string_view source) {
  std::string result(source);
  unify_line_ends(result);
  if (result.ends_with('\n')) result.pop_back();
  return result;
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : rest_(source) {}

  std::vector<Lexeme> run() {
    while (!rest_.empty()) {
      read_data();
      if (!rest_.empty()) read_tag();
    }
    emit(Kind::End, "the end");
    return std::move(lexemes_);
  }

 private:
  void read_data() {
    size_t end = rest_.find('{');
    while (end != rest_.npos && !is_in("{%#", peek(end + 1))) end = rest_.find('{', end + 1);
    std::string_view data = take(end);
    if (peek(2) == '-') {
      data = data.substr(0, data.find_last_not_of(kSpace) + 1);
    } else if (!rest_.empty() && peek(1) != '{' && peek(2) != '+') {
      const size_t line = data.rfind('\n') + 1;
      const bool indent_only = data.find_first_not_of(kSpace, line) == data.npos;
      if (indent_only && (line > 0 || at_line_start_)) data = data.substr(0, line);
    }
    if (!data.empty()) emit(Kind::Data, data);
  }

  void read_tag() {
    const char type = take(2)[1];
    if (is_in("-+", peek())) take(1);
    if (type == '#') return skip_comment();
    emit(type == '{' ? Kind::OpenOutput : Kind::OpenStatement, type == '{' ? "{{" : "{%");
    const std::string_view closer = type == '{' ? "}}" : "%}";
    open_brackets_ = 0;
    for (take_while(kSpace); open_brackets_ > 0 || !close_tag(closer); take_while(kSpace)) {
      if (rest_.empty()) error("a tag is not closed");
      read_lexeme();
    }
    emit(Kind::Close, closer);
  }

  void skip_comment() {
    const size_t end = rest_.find("#}");
    if (end == rest_.npos) error("a comment is not closed");
    take(end > 0 && is_in("-+", rest_[end - 1]) ? end - 1 : end);
    close_tag("#}");
  }

  /// Consumes the end of a tag if it comes next, and the white space that it removes.
  bool close_tag(std::string_view closer) {
    const size_t sign_size = is_in("-+", peek()) ? 1 : 0;
    if (!rest_.substr(sign_size).starts_with(closer)) return false;
    const char sign = take(sign_size + closer.size())[0];
    at_line_start_ = false;
    if (sign == '-') {
      take_while(kSpace);
    } else if (sign != '+' && closer != "}}" && peek() == '\n') {
      take(1);
      at_line_start_ = true;
    }
    return true;
  }

  void read_lexeme() {
    if (is_in(kDigits, peek())) return read_number();
    if (is_in(kNameCharacters, peek())) return emit(Kind::Name, take_while(kNameCharacters));
    if (is_in("'\"", peek())) return read_string();
    for (const std::string_view pair : {"==", "!=", "<=", ">=", "//", "**"}) {
      if (rest_.starts_with(pair)) return emit(Kind::Symbol, take(2));
    }
    if (!is_in("+-*/%~<>=()[]{}.,:|", peek())) error("unexpected character");
    if (is_in("([{", peek())) ++open_brackets_;
    if (is_in(")]}", peek())) --open_brackets_;
    emit(Kind::Symbol, take(1));
  }

  void read_number() {
    const bool is_index = lexemes_.back().text == ".";  // As in `rows.0.1`.
    std::string number(take_while(kDigits));
    if (!is_index && peek() == '.' && is_in(kDigits, peek(1))) {
      number += take(1);
      number += take_while(kDigits);
    }
    const size_t exponent = is_in("+-", peek(1)) ? 2 : 1;
    if (is_in("eE", peek()) && is_in(kDigits, peek(exponent))) {
      number += take(exponent);
      number += take_while(kDigits);
    }
    emit(Kind::Number, number);
  }

  void read_string() {
    const char quote = take(1)[0];
    std::string text;
    while (peek() != quote) {
      if (rest_.empty()) error("a string is not closed");
      text += peek() == '\\' && rest_.size() > 1 ? read_escape() : std::string(take(1));
    }
    take(1);
    emit(Kind::String, text);
  }

  std::string read_escape() {
    constexpr std::string_view kLetters = "abfnrtv0\\'\"";
    constexpr std::string_view kMeanings("\a\b\f\n\r\t\v\0\\'\"", kLetters.size());
    const std::string_view escape = take(2);
    if (is_in(kLetters, escape[1])) return {kMeanings[kLetters.find(escape[1])]};
    if (escape[1] == '\n') return {};
    if (!is_in("xuU", escape[1])) return std::string(escape);
    const size_t size = size_t{2} << std::string_view("xuU").find(escape[1]);
    const std::string_view digits = take(size);
    unsigned code = 0;
    const char* end = std::from_chars(digits.begin(), digits.end(), code, 16).ptr;
    if (digits.size() != size || end != digits.end() || code > 0x10ffff) error("bad escape");
    std::string character;
    append_character(character, code);
    return character;
  }

  char peek(size_t offset = 0) const { return offset < rest_.size() ? rest_[offset] : '\0'; }

  std::string_view take(size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    line_ += static_cast<int>(std::ranges::count(taken, '\n'));
    return taken;
  }

  std::string_view take_while(std::string_view set) { return take(rest_.find_first_not_of(set)); }

  void emit(Kind kind, std::string_view text) {
    lexemes_.push_back({kind, std::string(text), line_});
  }

  [[noreturn]] void error(std::string_view what) const {
    fail(ErrorKind::InvalidInput, "{} at line {}", what, line_);
  }

  std::string_view rest_;
  std::vector<Lexeme> lexemes_;
  int line_ = 1;
  int open_brackets_ = 0;
  bool at_line_start_ = true;
};

}  // namespace

std::vector<Lexeme> lex(std::string_view source) {
  const std::string normalized = normalize_newlines(source);
  return Lexer(normalized).run();
}

}  // namespace kvgraft::chat::jinja
