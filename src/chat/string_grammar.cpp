#include "chat/string_grammar.h"

#include <fmt/format.h>
#include <unicode/uniset.h>

#include <algorithm>
#include <charconv>
#include <map>

#include "base/json.h"
#include "base/text.h"
#include "chat/schema.h"

namespace kvgraft::chat {
namespace {

/// Each allows only valid values, though not every valid one.
std::map<std::string, std::string> format_patterns() {
  const std::string date =
      R"(([1-9]\d{3}-((0[13578]|1[02])-(0[1-9]|[12]\d|3[01])|(0[469]|11)-(0[1-9]|[12]\d|30)|)"
      R"(02-(0[1-9]|1\d|2[0-8]))|([1-9]\d(0[48]|[2468][048]|[13579][26])|2000)-02-29))";
  const std::string time =
      R"(([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,6})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d))";
  const std::string hours = R"(T(\d{1,4}H(\d{1,4}M(\d{1,4}S)?)?|\d{1,4}M(\d{1,4}S)?|\d{1,6}S))";
  const std::string days = R"((\d{1,4}Y(\d{1,4}M(\d{1,4}D)?)?|\d{1,4}M(\d{1,4}D)?|\d{1,4}D))";
  const std::string label = R"([a-zA-Z0-9]{1,24}(-[a-zA-Z0-9]{1,16}){0,2})";
  const std::string domain = "(" + label + R"(\.){1,3}[a-zA-Z]{2,12})";
  const std::string octet = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
  const std::string ipv4 = "(" + octet + R"(\.){3})" + octet;
  const std::string hex = "[0-9a-fA-F]";
  const std::string group = hex + "{1,4}";
  const std::string path = R"(([-\w.~!$&'()*+,;=:@/?]|%)" + hex + "{2})";
  const std::string uri = "https?://(" + domain + "|" + ipv4 + R"(|localhost)(:[1-5]?\d{1,4})?)" +
                          "([/?]" + path + "{0,400})?(#" + path + "{0,100})?";
  const std::string uuid = hex + "{8}-(" + hex + "{4}-){3}" + hex + "{12}";
  return {
      {"date", date},
      {"time", time},
      {"date-time", date + "T" + time},
      {"duration", "P(" + days + "(" + hours + ")?|" + hours + R"(|\d{1,4}W))"},
      {"email", R"([-\w+]{1,20}(\.[-\w+]{1,20}){0,2}@)" + domain},
      {"hostname", label + R"((\.)" + label + "){0,3}"},
      {"ipv4", ipv4},
      {"ipv6", fmt::format("({0}:){{7}}{0}|({0}(:{0}){{0,3}})?::({0}(:{0}){{0,2}})?", group)},
      {"uri", uri},
      {"url", uri},
      {"uuid", uuid},
      {"uuid4", fmt::format("{0}{{8}}-{0}{{4}}-4{0}{{3}}-[89ab]{0}{{3}}-{0}{{12}}", hex)},
  };
}

/// Translates the regular expressions of JSON Schema, which are JavaScript's.
class RegexTranslator {
 public:
  RegexTranslator(Gbnf& rules, std::string_view regex, bool is_json)
      : rules_(rules), regex_(regex), is_json_(is_json) {}

  std::string run(Count length) {
    std::vector<std::string> choices;
    do {
      // A pattern may match anywhere, unless it is anchored. What precedes it must end some time.
      constexpr size_t kLongestLead = 256;
      const Term anything{
          characters(icu::UnicodeSet(0, kLastCharacter)), 1, true, {0, std::nullopt}};
      has_start_ = has_end_ = false;
      std::vector<Term> terms = sequence(0);
      if (!has_start_)
        terms.insert(terms.begin(), {anything.expression, 1, true, {0, kLongestLead}});
      if (!has_end_) terms.push_back(anything);
      fit(terms, length);
      choices.push_back(concatenate(terms).expression);
    } while (accept("|"));
    if (!regex_.empty()) malformed();
    return any_of(choices);
  }

 private:
  static constexpr UChar32 kLastCharacter = 0x10FFFF;

  struct Term {
    std::string expression;
    size_t shortest = 0;   ///< In characters, for one repetition.
    bool is_fixed = true;  ///< Whether it is always that long.
    Count count{1, 1};
  };

  /// Narrows the repetitions to a length. That is exact where only one of them varies.
  static void fit(std::vector<Term>& terms, Count length) {
    const auto varies = [](const Term& term) {
      return !term.is_fixed || term.count.most != term.count.least;
    };
    const bool only_one_varies = std::ranges::count_if(terms, varies) == 1;
    const size_t shortest = concatenate(terms).shortest;
    for (Term& term : terms) {
      if (term.shortest == 0 || length.most.value_or(shortest) < shortest) continue;
      Count& count = term.count;
      const size_t most = count.most.value_or(SIZE_MAX);
      if (length.most)
        count.most = std::min(most, count.least + (*length.most - shortest) / term.shortest);
      if (only_one_varies && term.is_fixed && length.least > shortest) {
        const size_t lacking = (length.least - shortest + term.shortest - 1) / term.shortest;
        count.least = std::min(count.least + lacking, count.most.value_or(SIZE_MAX));
      }
    }
  }

  static Term concatenate(const std::vector<Term>& terms) {
    Term all{literal("")};
    for (const Term& term : terms) {
      all.expression += " " + term.count.of(term.expression);
      all.shortest += term.shortest * term.count.least;
      all.is_fixed = all.is_fixed && term.is_fixed && term.count.most == term.count.least;
    }
    return all;
  }

  std::vector<Term> sequence(size_t depth) {
    if (depth > kMaxJsonDepth) malformed();
    std::vector<Term> terms;
    while (!regex_.empty() && regex_[0] != '|' && regex_[0] != ')') {
      if (accept("^") || accept("\\A")) {
        has_start_ = true;
      } else if (accept("$") || accept("\\Z") || accept("\\z")) {
        has_end_ = true;
      } else if (accept("(?=") || accept("(?!") || accept("(?<=") || accept("(?<!")) {
        const auto anchors = std::pair(has_start_, has_end_);
        group(depth);
        std::tie(has_start_, has_end_) = anchors;
      } else if (!accept("\\b") && !accept("\\B") && !accept("(?i)")) {
        terms.push_back(atom(depth));
        terms.back().count = repetition();
      }
    }
    return terms;
  }

  Term atom(size_t depth) {
    if (accept("(?<") || accept("(?P<")) {
      take_through('>');
      return group(depth);
    }
    if (accept("(?:") || accept("(")) return group(depth);
    icu::UnicodeSet set;
    if (accept(".")) {
      set.add('\n').add('\r').add(0x0B, 0x0C).add(0x85).add(0x2028, 0x2029).complement();
    } else if (accept("[")) {
      set = bracketed();
    } else if (regex_.find_first_of("*+?") == 0) {
      malformed();
    } else {
      set = member();
    }
    return {characters(set), 1};
  }

  Term group(size_t depth) {
    Term all = concatenate(sequence(depth + 1));
    while (accept("|")) {
      const Term other = concatenate(sequence(depth + 1));
      all.expression += " | " + other.expression;
      all.is_fixed = all.is_fixed && other.is_fixed && all.shortest == other.shortest;
      all.shortest = std::min(all.shortest, other.shortest);
    }
    if (!accept(")")) malformed();
    all.expression = rules_.add(all.expression);
    return all;
  }

  Count repetition() {
    Count count{1, 1};
    if (accept("*")) {
      count = {0, std::nullopt};
    } else if (accept("+")) {
      count = {1, std::nullopt};
    } else if (accept("?")) {
      count = {0, 1};
    } else if (regex_.size() > 1 && regex_[0] == '{' && is_digit(regex_[1]) && accept("{")) {
      count.most = count.least = number(regex_.size(), 10).value_or(0);
      if (accept(",")) count.most = number(regex_.size(), 10);
      if (!accept("}") || count.most.value_or(count.least) < count.least) malformed();
    }
    accept("?");  // A lazy repetition allows the same texts.
    return count;
  }

  icu::UnicodeSet bracketed() {
    icu::UnicodeSet set;
    const bool is_negated = accept("^");
    while (!accept("]")) {
      const icu::UnicodeSet first = member();
      const bool is_range = first.size() == 1 && !regex_.starts_with("-]") && accept("-");
      const icu::UnicodeSet last = is_range ? member() : first;
      set.addAll(first).addAll(last);
      if (is_range && last.size() == 1) set.add(first.charAt(0), last.charAt(0));
    }
    return is_negated ? set.complement() : set;
  }

  /// One character, or the class that an escape stands for.
  icu::UnicodeSet member() {
    const bool is_escape = accept("\\");
    if (regex_.empty()) malformed();
    size_t length = 0;
    auto character = static_cast<UChar32>(next_character(regex_, length));
    regex_.remove_prefix(length);
    if (!is_escape || character > 'z') return {character, character};

    // Engines differ on whether "\D" allows other scripts' digits, so only ASCII is sure.
    static const std::map<UChar32, std::string> kClasses = {
        {'d', "[0-9]"},         {'D', "[^[:N:]]"},
        {'w', "[0-9A-Za-z_]"},  {'W', "[[ -~]-[0-9A-Za-z_]]"},
        {'s', R"([\ \t\r\n])"}, {'S', "[^[:Z:][:Cc:][:Cf:]]"},
        {'n', R"([\n])"},       {'r', R"([\r])"},
        {'t', R"([\t])"},       {'f', R"([\f])"},
        {'v', R"([\v])"},       {'0', R"([\x00])"}};
    std::string source = kClasses.contains(character) ? kClasses.at(character) : "";
    if (character == 'p' || character == 'P') {
      source = fmt::format("[\\{}{}]", static_cast<char>(character), take_through('}'));
    } else if (character == 'x' || character == 'u') {
      const bool is_braced = accept("{");
      const auto code = number(is_braced ? 6 : character == 'x' ? 2 : 4, 16);
      if (!code || (is_braced && !accept("}"))) malformed();
      character = static_cast<UChar32>(*code);
    } else if (source.empty() && is_word_character(character)) {
      refuse_keyword("pattern", fmt::format("has \\{}, which cannot be enforced",
                                            static_cast<char>(character)));
    }
    if (source.empty()) return {character, character};
    UErrorCode status = U_ZERO_ERROR;
    icu::UnicodeSet set(icu::UnicodeString::fromUTF8(source), status);
    if (U_FAILURE(status) != 0) malformed();
    return set;
  }

  std::string characters(icu::UnicodeSet set) {
    std::vector<std::string> choices;
    if (is_json_) {
      for (const char escaped : std::string_view("\"\\\n\r\t")) {
        if (set.contains(escaped) != 0)
          choices.push_back(literal(dump_json(std::string(1, escaped)).substr(1, 2)));
      }
      set.remove(0, 0x1F).remove('"').remove('\\');
    }
    std::string ranges;
    for (int32_t i = 0; i < set.getRangeCount(); ++i) {
      ranges += class_member(set.getRangeStart(i)) + "-" + class_member(set.getRangeEnd(i));
    }
    choices.push_back("[" + ranges + "]");
    return choices.size() == 1 && set.getRangeCount() == 1 ? choices[0]
                                                           : rules_.add(any_of(choices));
  }

  std::optional<size_t> number(size_t most_digits, int base) {
    const std::string_view digits = regex_.substr(0, most_digits);
    uint32_t value = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value, base);
    if (error != std::errc()) return std::nullopt;
    regex_.remove_prefix(end - digits.begin());
    return value;
  }

  std::string_view take_through(char last) {
    const std::string_view taken = regex_.substr(0, regex_.find(last) + 1);
    if (taken.empty()) malformed();
    regex_.remove_prefix(taken.size());
    return taken;
  }

  bool accept(std::string_view text) {
    if (!regex_.starts_with(text)) return false;
    regex_.remove_prefix(text.size());
    return true;
  }

  [[noreturn]] static void malformed() {
    refuse_keyword("pattern", "is no regular expression that we read");
  }

  Gbnf& rules_;
  std::string_view regex_;  ///< What is left of it.
  bool is_json_;
  bool has_start_ = false;
  bool has_end_ = false;
};

}  // namespace

std::optional<std::string> patterned_text(Gbnf& rules, const Json& flat, Count length,
                                          bool is_json) {
  static const auto kFormats = format_patterns();
  const auto format = kFormats.find(flat.value("format", ""));
  std::string regex = flat.value("pattern", "");
  const bool looks_ahead = regex.find("(?=") != regex.npos || regex.find("(?!") != regex.npos;
  if (format != kFormats.end() && (regex.empty() || looks_ahead)) {
    regex = "^(" + format->second + ")$";
  }
  if (regex.empty()) return std::nullopt;
  return RegexTranslator(rules, regex, is_json).run(length);
}

}  // namespace kvgraft::chat
