#include "values/answers.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <span>

#include "base/text.h"
#include "library/words.h"
#include "values/numbers.h"
#include "values/numerals.h"
#include "values/units.h"

namespace kvgraft::knowledge {
namespace {

constexpr int kDeepestList = 32;
constexpr size_t kMostBoxes = 16;

std::string plain_text(std::string_view text) {
  const std::string plain = collapse_spaces(normalize_unicode(text));
  const std::string folded = fold_case(plain);
  return is_one_of(folded, "yes no true false") ? folded : plain;
}

/// What each `command{...}` in `text` holds, as views into it.
std::vector<std::string_view> arguments_of(std::string_view command, std::string_view text) {
  std::vector<std::string_view> arguments;
  for (size_t at = 0; (at = text.find(command, at)) != text.npos;) {
    const size_t open = at =
        std::min(text.find_first_not_of(' ', at + command.size()), text.size());
    for (int depth = 0; at < text.size() && text[open] == '{'; ++at) {
      depth += (text[at] == '{') - (text[at] == '}');
      if (depth > 0) continue;
      arguments.push_back(text.substr(open + 1, at - open - 1));
      break;
    }
  }
  return arguments;
}

/// `answer` without the LaTeX that only sets how it looks.
std::string without_typesetting(std::string_view answer) {
  std::string text(trim(answer));
  for (const std::string_view command :
       {"\\boxed", "\\textbf", "\\text", "\\mathbf", "\\mathrm", "\\mbox"}) {
    std::string bare;
    size_t done = 0;
    for (const std::string_view argument : arguments_of(command, text)) {
      const size_t begin = argument.data() - text.data();
      bare += text.substr(done, text.rfind(command, begin) - done) + ' ' + std::string(argument);
      done = begin + argument.size() + 1;
    }
    text.replace(0, done, bare);
  }
  while (text.size() > 2 && text.starts_with('$') && text.ends_with('$'))
    text = text.substr(1, text.size() - 2);
  constexpr std::pair<std::string_view, std::string_view> kMarks[] = {
      {"\\%", "%"}, {"\\$", "$"}, {"{,}", ","},     {"\\ ", " "},      {"\\,", ""},
      {"\\!", ""},  {"\\(", ""},  {"\\)", ""},      {"\\left", ""},    {"\\right", ""},
      {"\\{", "{"}, {"\\}", "}"}, {"^\\circ", "°"}, {"^{\\circ}", "°"}};
  for (const auto& [mark, plain] : kMarks) {
    for (size_t at = 0; (at = text.find(mark, at)) != std::string::npos;) {
      const bool is_a_longer_name = is_lower(mark.back()) && is_lower(text[at + mark.size()]);
      if (is_a_longer_name) {
        ++at;
      } else {
        text.replace(at, mark.size(), plain);
      }
    }
  }
  return collapse_spaces(text);
}

/// "15 cm", "$6" or "18 eggs". Its label is empty if it has none, and may well be no unit.
struct Quantity {
  std::string value;
  std::string label;

  explicit Quantity(std::string_view text) : value(trim(text)) {
    if (value.ends_with('.')) value.pop_back();
    const size_t digit = std::min(value.find_first_of("0123456789"), value.size());
    for (const std::string_view sign : kCurrencySigns) {
      if (const size_t at = value.find(sign); at < digit) {
        value.erase(at, sign.size());
        label = sign;
        return;
      }
    }
    for (size_t at = digit + 1; at < value.size(); ++at) {
      const std::string_view rest = std::string_view(value).substr(at);
      const bool is_a_letter = is_lower(rest[0]) || is_upper(rest[0]);
      const bool is_an_exponent = rest.size() > 1 && (rest[0] == 'e' || rest[0] == 'E') &&
                                  (is_digit(rest[1]) || rest[1] == '-' || rest[1] == '+');
      // In "3m" the letter is as likely a million, or a factor.
      const bool stands_apart =
          value[at - 1] == ' ' || (is_digit(value[at - 1]) && (!is_a_letter || rest.size() > 1));
      const bool is_an_operator = std::ranges::any_of(
          std::array{"√", "π", "×", "·"}, [&](const char* sign) { return rest.starts_with(sign); });
      if (stands_apart && !is_an_exponent && !is_an_operator &&
          (is_a_letter || rest[0] == '%' || rest[0] == '$' || (rest[0] & 0x80) != 0)) {
        label = rest;
        if (label.ends_with("^2") || label.ends_with("^3"))
          label.replace(label.size() - 2, 2, label.back() == '2' ? "²" : "³");
        value = std::string(trim(std::string_view(value).substr(0, at)));
        return;
      }
    }
  }
};

/// The words that say what the question counts, as in "how many red eggs" and "in knots".
std::vector<std::string> counted_words(std::string_view question) {
  const std::string folded = fold_case(question);
  const std::vector<std::string_view> words = split_words(folded);
  std::vector<std::string> counted;
  for (size_t i = 1, reach = 0; i < words.size(); ++i) {
    const std::string lead = fmt::format("{} {}", i > 1 ? words[i - 2] : "", words[i - 1]);
    if (words[i - 1] == "in") reach = std::max<size_t>(reach, 1);
    if (lead == "how many" || lead == "number of") reach = 3;
    if (is_digit(words[i][0])) reach = 0;
    if (reach > 0) counted.emplace_back(words[i]);
    reach -= reach > 0 ? 1 : 0;
  }
  return counted;
}

/// Whether an answer to the question means the same without this label.
bool is_implied(std::string_view label, std::string_view question, bool is_the_expected) {
  const std::vector<std::string> counted = counted_words(question);
  const auto is_counted = [&](std::string_view word) {
    return word.size() > 2 && std::ranges::any_of(counted, [&](const std::string& noun) {
             return noun.starts_with(word) && noun.size() <= word.size() + 2;
           });
  };
  const std::string folded = fold_case(label);
  if (has_words(folded) && std::ranges::all_of(split_words(folded), is_counted)) return true;
  if (!names_a_unit(label)) return false;
  if (is_the_expected || question.empty()) return true;
  // A solver's own unit must not contradict the one that is asked for.
  if (label == "%") return mentions_any(question, "percent percentage");
  const Unit* unit = unit_called(label);
  const auto asked = std::ranges::find_if(counted, [](const std::string& word) {
    return word.size() > 2 && unit_called(word) != nullptr;
  });
  return asked == counted.end() || unit_called(*asked) == unit;
}

bool is_mathematics(std::string_view text) {
  const auto has = [&](const char* mark) { return text.find(mark) != text.npos; };
  return std::ranges::any_of(std::array{"\\", "^", "**", "sqrt(", "√", "π"}, has) ||
         ((has("+") || has("*")) && !parse_number(text) &&
          std::ranges::any_of(text, [](char byte) { return is_lower(byte) || is_upper(byte); }));
}

bool same_value(std::string_view wanted, std::string_view got, const Comparison& how) {
  if (parse_number(wanted) && parse_number(got)) return same_number(wanted, got);
  return same_number(wanted, got) ||
         (how.equal && (is_mathematics(wanted) || is_mathematics(got)) && how.equal(wanted, got));
}

bool same_quantity(std::string_view expected, std::string_view actual, const Comparison& how) {
  const Quantity wanted(expected);
  const Quantity got(actual);
  if (wanted.label == got.label) return same_value(wanted.value, got.value, how);
  if (wanted.label.empty() || got.label.empty()) {
    const std::string label = wanted.label + got.label;
    return same_value(wanted.value, got.value, how) &&
           is_implied(label, how.question, got.label.empty());
  }
  const Unit* wanted_unit = names_a_unit(wanted.label) ? unit_called(wanted.label) : nullptr;
  const Unit* got_unit = names_a_unit(got.label) ? unit_called(got.label) : nullptr;
  if (wanted_unit == nullptr || got_unit == nullptr) return false;
  if (wanted_unit == got_unit) return same_value(wanted.value, got.value, how);
  return parse_number(got.value) && got_unit->converts_to(*wanted_unit) &&
         same_number(wanted.value, converted(got.value, *got_unit, *wanted_unit));
}

/// The brackets of a tuple or a list, such as "(3, 3.5)", and then its items. Empty if it is none.
std::vector<std::string_view> items_of(std::string_view text) {
  const auto is_in = [](char byte, std::string_view set) { return set.find(byte) != set.npos; };
  const bool is_enclosed =
      text.size() > 2 && is_in(text.front(), "([{") && is_in(text.back(), ")]}");
  std::vector items = {text.substr(0, is_enclosed), text.substr(text.size() - is_enclosed)};
  text = text.substr(is_enclosed, text.size() - 2 * size_t{is_enclosed});
  // Where a comma has a space behind it, or the whole is a number, the others group digits.
  const bool may_group = !is_enclosed && (text.find(", ") != text.npos || parse_number(text));
  size_t begin = 0;
  int depth = 0;
  for (size_t at = 0; at < text.size() && depth >= 0; ++at) {
    depth += int{is_in(text[at], "([{")} - int{is_in(text[at], ")]}")};
    if (depth != 0 || !text.substr(at).starts_with(may_group ? ", " : ",")) continue;
    items.push_back(trim(text.substr(begin, at - begin)));
    begin = at + 1;
  }
  items.push_back(trim(text.substr(begin)));
  return depth == 0 && (is_enclosed || items.size() > 3) ? items : std::vector<std::string_view>();
}

bool same_item(std::string_view wanted, std::string_view got, const Comparison& how,
               int depth = 0) {
  if (plain_text(wanted) == plain_text(got)) return true;
  const std::vector<std::string_view> items = items_of(wanted);
  const auto same = [&](auto one, auto other) { return same_item(one, other, how, depth + 1); };
  if (!items.empty() && depth < kDeepestList && std::ranges::equal(items, items_of(got), same))
    return true;
  if (same_quantity(wanted, got, how)) return true;
  // What looked like a label may be a part of the expression.
  return how.equal && (is_mathematics(wanted) || is_mathematics(got)) && items.size() <= 3 &&
         !(Quantity(wanted).label + Quantity(got).label).empty() && how.equal(wanted, got);
}

}  // namespace

bool same_answer(std::string_view expected, std::string_view actual, const Comparison& how) {
  if (plain_text(expected) == plain_text(actual)) return true;
  const std::string wanted = without_typesetting(expected);
  // Only numbers are read loosely: a text answer may be about its backslashes.
  const bool has_a_value = std::ranges::any_of(wanted, is_digit) || is_mathematics(wanted) ||
                           trim(expected).starts_with("\\text");
  return has_a_value && same_item(wanted, without_typesetting(actual), how);
}

std::optional<std::string> boxed_answer(std::string_view text) {
  std::vector<std::string> answers;
  for (const std::string_view box : arguments_of("\\boxed", text)) {
    const auto is_the_same = [&](const std::string& other) { return same_answer(other, box); };
    if (!trim(box).empty() && answers.size() < kMostBoxes &&
        std::ranges::none_of(answers, is_the_same))
      answers.emplace_back(trim(box));
  }
  // Mathematics has no decimal comma, so "1,2" in a box is a list.
  if (const auto items = items_of(answers.empty() ? std::string_view() : answers[0]);
      answers.size() == 1 && items.size() > 3 && items[0].empty() && with_decimal_point(answers[0]))
    return fmt::format("{}", fmt::join(std::span(items).subspan(2), ", "));
  if (answers.empty()) return std::nullopt;
  return fmt::format("{}", fmt::join(answers, ", "));
}

std::string expected_answer(std::string_view field) {
  const size_t mark = field.rfind("####");
  if (mark != std::string_view::npos) return std::string(trim(field.substr(mark + 4)));
  return boxed_answer(field).value_or(std::string(trim(field)));
}

std::string printed_answer(std::string_view output, size_t lines) {
  output = trim(output);
  const auto all = split_lines(output);
  if (all.size() > lines)
    output = trim(output.substr(all[all.size() - lines].data() - output.data()));

  double value = 0;
  const auto [end, error] = std::from_chars(output.begin(), output.end(), value);
  const bool is_float =
      error == std::errc() && end == output.end() && output.find('.') != std::string_view::npos;
  if (!is_float) return std::string(output);
  if (output.ends_with(".0")) return value == 0 ? "0" : std::string(output.begin(), end - 2);
  // Only a float printed in full has noise; "3.50" was meant that way.
  if (output.size() < 16 || output.size() > 24 || std::abs(value) >= 1e15)
    return std::string(output);
  return fmt::format("{:.{}g}", value, std::abs(value) < 1e9 ? 12 : 15);
}

bool asks_for_a_number(std::string_view question) {
  const std::string text = fold_case(question);
  const std::vector<Numeral> given = find_digits(text);
  if (given.empty()) return false;
  if (text.find("how m") != std::string::npos) return true;
  const size_t last_sentence = std::min(text.rfind(". ") + 1, text.size());
  // The first question word decides: "what is left when ..." asks for no time.
  for (const std::string_view word : split_words(std::string_view(text).substr(last_sentence))) {
    if (is_one_of(word, "calculate compute find how what")) break;
    if (is_one_of(word, "describe explain list name when where which who whom whose why"))
      return false;
  }
  const auto may_be_a_year = [](const Numeral& n) {
    return n.end - n.begin == 4 && n.value >= 1000;
  };
  return given.size() >= 2 &&
         (!std::ranges::all_of(given, may_be_a_year) ||
          text.find_first_of("+*/") != std::string::npos ||
          mentions_any(text, "difference divided minus plus product sum times"));
}

std::string plain_answer(std::string_view box) {
  std::string text = without_typesetting(box);
  const std::vector<Numeral> numerals = find_digits(text);
  const std::optional<double> value = parse_number(text);
  if (numerals.size() != 1 || !value || text.find_first_of("%eE") != text.npos) return text;
  return (*value < 0 ? "-" : "") + numerals[0].text;
}

std::optional<std::string> stated_answer(std::string_view question, std::string_view reply) {
  const std::optional<std::string> boxed = boxed_answer(reply);
  const std::string text = boxed ? plain_answer(*boxed) : std::string(trim(reply));
  if (!boxed && asks_for_a_number(question)) {
    if (const std::vector<Numeral> numerals = find_digits(text); !numerals.empty())
      return (numerals.back().negative ? "-" : "") + numerals.back().text;
  }
  return text.empty() ? std::nullopt : std::optional(text);
}

}  // namespace kvgraft::knowledge
