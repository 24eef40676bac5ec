#include "engine/grammar.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <optional>

#include "base/error.h"
#include "base/text.h"

namespace kvgraft::engine {
namespace {

/// Jumps are relative, so a piece of code can be copied anywhere.
class GrammarParser {
 public:
  GrammarParser(std::string_view source, const std::function<Token(std::string_view)>& token_of)
      : source_(source), token_of_(token_of) {}

  Grammar run() {
    rule_named("root");
    for (skip_space(true); !at_end(); skip_space(true)) define_rule();
    for (const auto& [name, rule] : rule_numbers_) {
      if (grammar_.rules[rule] < 0) refuse(fmt::format("the rule `{}` is missing", excerpt(name)));
    }
    eliminate_tail_calls();
    return std::move(grammar_);
  }

 private:
  using Op = Grammar::Op;
  using Code = std::vector<Grammar::Instruction>;

  static constexpr size_t kMaxInstructions = size_t{1} << 21;
  static constexpr int kMaxGroupDepth = 256;
  static constexpr char32_t kLastCharacter = 0x10FFFF;

  void define_rule() {
    const int32_t rule = rule_named(name());
    skip_space(false);
    expect("::=");
    const Code body = alternatives(0);
    if (!at_end() && !accept("\n") && !accept("\r")) refuse_here("expected the rule's end");
    grammar_.rules[rule] = static_cast<int32_t>(grammar_.code.size());
    append(grammar_.code, body);
    grammar_.code.push_back({Op::Return});
  }

  Code alternatives(int depth) {
    if (depth > kMaxGroupDepth) refuse(fmt::format("groups nest over {} deep", kMaxGroupDepth));
    Code code;
    std::vector<size_t> exits;
    while (true) {
      skip_space(true);
      const Code choice = sequence(depth);
      const bool is_last = !accept("|");
      if (!is_last) code.push_back({Op::Split, length(choice) + 2});
      append(code, choice);
      if (is_last) break;
      exits.push_back(code.size());
      code.push_back({Op::Jump});
    }
    for (const size_t exit : exits) code[exit].argument = static_cast<int32_t>(code.size() - exit);
    return code;
  }

  Code sequence(int depth) {
    Code code;
    while (std::optional<Code> item = term(depth)) {
      do skip_space(depth > 0);
      while (repeat(*item));
      append(code, *item);
    }
    return code;
  }

  std::optional<Code> term(int depth) {
    if (accept("\"")) {
      Code code;
      while (!accept("\"")) code.push_back({Op::Literal, static_cast<int32_t>(character())});
      return code;
    }
    if (accept("(")) {
      Code code = alternatives(depth + 1);
      expect(")");
      return code;
    }
    if (accept("[")) return character_class(ranges());
    if (accept(".")) return character_class({{0, kLastCharacter}});
    if (accept("!")) return Code{{Op::NotToken, token()}};
    if (rest().starts_with('<')) return Code{{Op::Token, token()}};
    if (at_end() || !is_in_name(rest()[0])) return std::nullopt;
    return Code{{Op::Call, rule_named(name())}};
  }

  /// Applies the repetition that follows `item`, if one does.
  bool repeat(Code& item) {
    size_t least = 0;
    std::optional<size_t> most;
    if (accept("+")) {
      least = 1;
    } else if (accept("?")) {
      most = 1;
    } else if (accept("{")) {
      most = count();
      if (!most) refuse_here("expected a count");
      least = *most;
      if (accept(",")) most = count();
      expect("}");
      if (most && *most < least) refuse_here("a repetition's counts descend");
    } else if (!accept("*")) {
      return false;
    }
    const Code once = std::exchange(item, {});
    spend(std::min(most.value_or(least), kMaxInstructions));
    for (size_t i = 0; i < least; ++i) append(item, once);
    for (size_t left = most ? *most - least : 0; left > 0; --left) {
      item.push_back({Op::Split, static_cast<int32_t>(left * (once.size() + 1))});
      append(item, once);
    }
    if (most) return true;
    item.push_back({Op::Split, length(once) + 2});
    append(item, once);
    item.push_back({Op::Jump, -length(once) - 1});
    return true;
  }

  std::optional<size_t> count() {
    skip_space(false);
    size_t value = 0;
    const auto [end, error] = std::from_chars(rest().begin(), rest().end(), value);
    if (error != std::errc()) return std::nullopt;
    offset_ = end - source_.begin();
    skip_space(false);
    return value;
  }

  std::vector<Grammar::Range> ranges() {
    const bool is_negated = accept("^");
    std::vector<Grammar::Range> listed;
    while (!accept("]")) {
      const char32_t first = character();
      listed.push_back({first, !rest().starts_with("-]") && accept("-") ? character() : first});
    }
    if (!is_negated) return listed;
    std::ranges::sort(listed, {}, &Grammar::Range::first);
    std::vector<Grammar::Range> others;
    char32_t next = 0;
    for (const auto [first, last] : listed) {
      if (first > next) others.push_back({next, first - 1});
      next = std::max<char32_t>(next, last + 1);
    }
    others.push_back({next, kLastCharacter});
    return others;
  }

  Code character_class(std::vector<Grammar::Range> ranges) {
    grammar_.classes.push_back(std::move(ranges));
    return {{Op::Class, static_cast<int32_t>(grammar_.classes.size() - 1)}};
  }

  char32_t character() {
    if (at_end()) refuse("it ends within a string or a class");
    if (!accept("\\")) return next_character(source_, offset_);
    constexpr std::string_view kEscapes = R"(tnr\"[]-^)";
    constexpr std::string_view kMeanings = "\t\n\r\\\"[]-^";
    for (size_t i = 0; i < kEscapes.size(); ++i) {
      if (accept(kEscapes.substr(i, 1))) return kMeanings[i];
    }
    const size_t width = accept("x") ? 2 : accept("u") ? 4 : accept("U") ? 8 : 0;
    const std::string_view digits = rest().substr(0, width);
    uint32_t value = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value, 16);
    if (error != std::errc() || end != digits.begin() + width) refuse_here("a bad escape");
    offset_ += width;
    return std::min<char32_t>(value, kLastCharacter);
  }

  Token token() {
    const size_t close = rest().find('>');
    if (!rest().starts_with('<') || close == source_.npos) refuse_here("expected a token");
    const Token found = token_of_(rest().substr(0, close + 1));
    offset_ += close + 1;
    return found;
  }

  static bool is_in_name(char c) {
    return is_digit(c) || c == '-' || c == '_' || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
  }

  std::string_view name() {
    const std::string_view found(rest().begin(), std::ranges::find_if_not(rest(), is_in_name));
    if (found.empty()) refuse_here("expected a rule's name");
    offset_ += found.size();
    return found;
  }

  int32_t rule_named(std::string_view name) {
    const auto [entry, is_new] = rule_numbers_.emplace(name, grammar_.rules.size());
    if (is_new) grammar_.rules.push_back(-1);
    return entry->second;
  }

  /// A rule that ends in a call needs no frame for it, so right recursion costs as little as `*`.
  void eliminate_tail_calls() {
    Code& code = grammar_.code;
    std::vector<bool> returns(code.size());
    for (int32_t at = length(code) - 1; at >= 0; --at) {
      const auto [op, argument] = code[at];
      returns[at] = op == Op::Return || (op == Op::Jump && returns[at + argument]);
      if (op == Op::Call && returns[at + 1]) code[at] = {Op::Jump, grammar_.rules[argument] - at};
    }
  }

  static int32_t length(const Code& code) { return static_cast<int32_t>(code.size()); }

  void append(Code& code, const Code& more) {
    spend(more.size());
    code.insert(code.end(), more.begin(), more.end());
  }

  /// Counts every copy, since repetitions multiply when they nest.
  void spend(size_t instructions) {
    spent_ += instructions;
    if (spent_ < kMaxInstructions) return;
    fail(ErrorKind::InvalidInput,
         "the grammar is too large: its literals and repetitions take over {} steps to compile",
         kMaxInstructions);
  }

  void skip_space(bool across_lines) {
    while (accept(" ") || accept("\t") || (across_lines && (accept("\n") || accept("\r"))) ||
           rest().starts_with('#')) {
      if (!rest().starts_with('#')) continue;
      offset_ = std::min(source_.find_first_of("\r\n", offset_), source_.size());
    }
  }

  std::string_view rest() const { return source_.substr(offset_); }
  bool at_end() const { return offset_ == source_.size(); }

  bool accept(std::string_view text) {
    if (!rest().starts_with(text)) return false;
    offset_ += text.size();
    return true;
  }

  void expect(std::string_view text) {
    if (!accept(text)) refuse_here(fmt::format("expected `{}`", text));
  }

  [[noreturn]] void refuse_here(std::string_view problem) const {
    refuse(fmt::format("{} at '{}'", problem, excerpt(rest(), 24)));
  }

  [[noreturn]] static void refuse(std::string_view problem) {
    fail(ErrorKind::InvalidInput, "the grammar is not valid GBNF: {}", problem);
  }

  std::string_view source_;
  const std::function<Token(std::string_view)>& token_of_;
  size_t offset_ = 0;
  size_t spent_ = 0;
  std::map<std::string_view, int32_t> rule_numbers_;
  Grammar grammar_;
};

}  // namespace

Grammar Grammar::parse(std::string_view source,
                       const std::function<Token(std::string_view)>& token_of) {
  return GrammarParser(source, token_of).run();
}

}  // namespace kvgraft::engine
