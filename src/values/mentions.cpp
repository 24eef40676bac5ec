#include "values/mentions.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unicode/rbnf.h>

#include <ranges>

#include "base/text.h"
#include "library/words.h"
#include "values/languages.h"
#include "values/numbers.h"
#include "values/numerals.h"

namespace kvgraft::knowledge {
namespace {

using Standing = Mention::Standing;

/// The quotation whose opening mark is at `at`.
std::optional<Mention> quotation_at(const Folded& folded, size_t at) {
  constexpr std::pair<std::string_view, std::string_view> kMarks[] = {
      {"\"", "\""}, {"'", "'"}, {"`", "`"}, {"“", "”"}, {"‘", "’"}, {"„", "“"}, {"«", "»"}};
  constexpr size_t kMaxBytes = 4096;
  const std::string_view text = folded.original().substr(0, at + kMaxBytes);
  const auto is_a_letter = [&](size_t i) {
    return i < text.size() && (is_lower(text[i]) || is_upper(text[i]) || is_digit(text[i]));
  };
  for (const auto& [open, close] : kMarks) {
    if (is_a_letter(at - 1) || !text.substr(at).starts_with(open)) continue;
    const size_t begin = at + open.size();
    for (size_t end = begin; (end = text.find(close, end + 1)) != std::string_view::npos;) {
      if (is_a_letter(end + close.size())) continue;  // An apostrophe.
      const Span span{begin, end};
      return Mention{Mention::Type::Quotation, span, std::string(span.in(text)),
                     Standing::Possible};
    }
  }
  return std::nullopt;
}

std::optional<Mention> identifier_at(std::string_view text, size_t at) {
  constexpr size_t kMaxBytes = 256;
  const auto belongs = [](char byte) {
    return is_lower(byte) || is_upper(byte) || is_digit(byte) ||
           std::string_view("-_.@").find(byte) != std::string_view::npos;
  };
  std::string_view word = text.substr(at, kMaxBytes);
  word = word.substr(0, std::ranges::find_if_not(word, belongs) - word.begin());
  word = word.substr(0, word.find_last_not_of("-_.@") + 1);
  if (word.size() < 2 || !has_words(word.substr(0, 1))) return std::nullopt;
  const bool has_digit = std::ranges::any_of(word, is_digit);
  const bool is_arithmetic = is_lower(word[0]) && word[1] == '-';  // As in "x-3".
  const bool is_a_name =
      word.find('@') != word.npos ||
      (is_digit(word[0]) ? std::ranges::count(word, '.') > 1 && !with_decimal_point(word)
                         : word.find('_') != word.npos || (has_digit && !is_arithmetic));
  if (!is_a_name) return std::nullopt;
  return Mention{Mention::Type::Identifier, {at, at + word.size()}, std::string(word)};
}

/// The numbers up to 100 in the other languages.
const Lexicon<int>& foreign_numbers() {
  static const Lexicon<int> kNumbers = [] {
    Lexicon<int> numbers;
    for (const char* language : std::span(kLanguages).subspan(2)) {
      UErrorCode status = U_ZERO_ERROR;
      const icu::RuleBasedNumberFormat speller(icu::URBNF_SPELLOUT, icu::Locale(language), status);
      for (int number = 0; number <= 100 && U_SUCCESS(status); ++number) {
        icu::UnicodeString word;
        std::string utf8;
        numbers.add(speller.format(number, word).toUTF8String(utf8), number);
      }
    }
    return numbers;
  }();
  return kNumbers;
}

std::optional<double> scale_of(std::string_view word) {
  constexpr std::pair<std::string_view, double> kScales[] = {
      {"dozen", 12}, {"hundred", 100}, {"thousand", 1e3}, {"million", 1e6}, {"billion", 1e9}};
  const auto* found =
      std::ranges::find(kScales, word, [](const auto& scale) { return scale.first; });
  return found == std::end(kScales) ? std::nullopt : std::optional(found->second);
}

class MentionScanner {
 public:
  MentionScanner(const Folded& folded, Day today)
      : folded_(folded), text_(folded.original()), today_(today) {}

  std::vector<Mention> scan() && {
    for (const Numeral& numeral : find_numerals(text_)) add_numeral(numeral);
    for (size_t at = 0, done = 0; at < text_.size(); next_character(text_, at)) {
      if (auto quotation = quotation_at(folded_, at)) found_.push_back(std::move(*quotation));
      if (at < done || !folded_.is_boundary(at) || text_[at] == ' ') continue;
      std::optional<Mention> whole = moment_at(folded_, at, today_);
      if (!whole) whole = identifier_at(text_, at);
      if (!whole) whole = compound_number_at(at);
      if (!whole) continue;
      done = whole->span.end;
      add_whole(std::move(*whole));
    }
    std::ranges::stable_sort(found_, {}, [](const Mention& one) { return one.span.begin; });
    std::vector<Mention*> numbers;
    for (Mention& one : found_) {
      if (one.type != Mention::Type::Number || one.is_relative) continue;
      add_sign_and_unit(one);
      if (one.standing != Standing::Part) numbers.push_back(&one);
    }
    share_units(numbers);
    share_years();
    std::ranges::move(lists_of(numbers), std::back_inserter(found_));
    return std::move(found_);
  }

 private:
  void add_numeral(const Numeral& numeral) {
    Mention number{Mention::Type::Number, {numeral.begin, numeral.end}, numeral.text};
    const std::string_view written = number.span.in(text_);
    number.is_in_words = numeral.form != Numeral::Form::Digits;
    if (numeral.form == Numeral::Form::Spelled) number.standing = Standing::Possible;
    // A program may halve with a 2, but a question that says "half" does not give one.
    if (fold(written).starts_with("hal")) number.value = "0.5";
    const size_t point = written.find('.');
    if (point <= 3 && point + 4 == written.size() && written[0] > '0')
      number.rival = with_decimal_point(written).value_or("");
    found_.push_back(std::move(number));
  }

  /// What a value is made of is then only its parts.
  void add_whole(Mention whole) {
    for (Mention& one : found_) {
      const bool is_inside = whole.span.overlaps(one.span) && one.type == Mention::Type::Number;
      if (is_inside && !whole.is_relative) one.standing = Standing::Part;
    }
    found_.push_back(std::move(whole));
  }

  /// "2,5", "1.250,50", "2 1/2", "40k", "1.5 million", "two hundred and five" or "fünf Minuten".
  std::optional<Mention> compound_number_at(size_t at) const {
    const std::string_view rest = folded_.from(at).substr(0, 80);
    const auto number = [&](size_t bytes, std::string value) {
      return Mention{Mention::Type::Number, {at, folded_.advance(at, bytes)}, std::move(value)};
    };
    if (rest.empty() || (at > 0 && std::string_view(".,/").find(text_[at - 1]) != rest.npos))
      return std::nullopt;
    if (auto phrase = phrase_value(rest)) {
      Mention found = number(phrase->first, fmt::format("{:.15g}", phrase->second));
      found.is_in_words = !is_digit(rest[0]);
      return found;
    }
    if (!is_digit(rest[0])) return foreign_number_at(at);
    const auto run = [&](std::string_view marks) {
      const std::string_view all = rest.substr(0, rest.find_first_not_of(marks));
      return all.substr(0, all.find_last_of("0123456789") + 1);
    };
    const std::string_view digits = run("0123456789.,'");
    if (const std::string_view fraction = run("0123456789/ "); fraction.find('/') != rest.npos) {
      const std::optional<double> value = parse_number(fraction);
      if (value) return number(fraction.size(), fmt::format("{}", *value));
    }
    if (rest.substr(digits.size()).starts_with('k') && parse_number(digits) &&
        folded_.is_boundary(folded_.advance(at, digits.size() + 1))) {
      return number(digits.size() + 1, scaled(digits, 1000));
    }
    const bool is_in_brackets = at > 0 && std::string_view("([{").find(text_[at - 1]) != rest.npos;
    const auto pointed = parse_number(digits) ? std::nullopt : with_decimal_point(digits);
    if (!pointed || is_in_brackets) return std::nullopt;
    return number(digits.size(), find_digits(*pointed).front().text);
  }

  /// The length and value of a number that has "hundred", "million" or the like in it.
  static std::optional<std::pair<size_t, double>> phrase_value(std::string_view rest) {
    std::optional<std::pair<size_t, double>> phrase;
    double total = 0;
    double group = 0;
    for (size_t at = 0, end = 0; at < rest.size(); at = end + 1) {
      end = std::min(rest.find_first_of(" -", at), rest.size());
      std::string_view word = rest.substr(at, end - at);
      word = word.substr(0, word.find_last_not_of(".,?!;:") + 1);
      const std::optional<double> scale = scale_of(word);
      if (scale && at > 0) {
        group *= *scale;
        if (*scale >= 1000) total += std::exchange(group, 0);
      } else if (const auto spelled = spelled_value(word)) {
        group += *spelled;
      } else if (at == 0 && (word == "a" || (is_digit(rest[0]) && parse_number(word)))) {
        group = parse_number(word).value_or(1);
      } else if (word == "and" && phrase) {
        continue;
      } else {
        break;
      }
      if (scale || phrase) phrase = {at + word.size(), total + group};
      if (at + word.size() < end) break;
    }
    return phrase;
  }

  /// Only before a unit, since "once" and "due" are numbers too.
  std::optional<Mention> foreign_number_at(size_t at) const {
    constexpr size_t kLongestWord = 32;
    bool precedes_a_unit = false;
    size_t next = at;
    for (next_character(text_, next); next < std::min(at + kLongestWord, text_.size());
         next_character(text_, next)) {
      if (folded_.is_boundary(next)) precedes_a_unit |= unit_at(folded_, next).unit != nullptr;
      if (text_[next] == ' ') break;
    }
    const auto [value, end] =
        precedes_a_unit ? foreign_numbers().at(folded_, at) : Lexicon<int>::Found();
    if (value == nullptr || unit_at(folded_, end).unit == nullptr) return std::nullopt;
    return Mention{.type = Mention::Type::Number,
                   .span = Span{at, end},
                   .value = std::to_string(*value),
                   .is_in_words = true};
  }

  void add_sign_and_unit(Mention& number) const {
    std::string_view before = text_.substr(0, number.span.begin);
    const auto [unit, end] = unit_at(folded_, number.span.end);
    number.unit = currency_before(before);
    // The dollar signs around a formula are no currency.
    const bool is_a_formula = text_.substr(number.span.end).starts_with('$');
    if (is_a_formula) number.unit = nullptr;
    if (unit != nullptr && number.unit == nullptr && !is_a_formula) {
      number.unit = unit;
      number.end = end;
    }
    if (unit != nullptr && unit->name == "percent") number.rival.clear();
    const size_t sign = before.ends_with('-') ? 1 : before.ends_with("−") ? 3 : 0;
    before.remove_suffix(sign);
    const bool is_an_operator = !trim(before).empty() && is_digit(trim(before).back());
    if (sign == 0 || is_an_operator ||
        !(before.empty() || before.find_last_of(" (=[{$") + 1 == before.size()))
      return;
    number.span.begin -= sign;
    number.value.insert(0, "-");
    if (!number.rival.empty()) number.rival.insert(0, "-");
  }

  std::string between(const Mention& first, const Mention& second) const {
    return first.end > second.span.begin
               ? "?"
               : collapse_spaces(fold(Span{first.end, second.span.begin}.in(text_)));
  }

  /// In "60 x 40 x 30 cm", all three are centimetres.
  void share_units(std::span<Mention* const> numbers) const {
    for (size_t i = numbers.size(); i-- > 1;) {
      Mention& earlier = *numbers[i - 1];
      if (earlier.unit == nullptr && is_one_of(between(earlier, *numbers[i]), "x × by"))
        earlier.unit = numbers[i]->unit;
    }
  }

  /// In "July 1 to September 30, 2026", both are in 2026.
  void share_years() {
    const Mention* later = nullptr;
    for (Mention& one : std::views::reverse(found_)) {
      if (one.type != Mention::Type::Date && one.type != Mention::Type::Month) continue;
      if (one.is_relative && !one.rival.empty() && later != nullptr && later->type == one.type) {
        Mention dated =
            *moment_at(folded_, one.span.begin, *parse_day(later->value.substr(0, 4) + "-01-01"));
        if (dated.value <= later->value && dated.span == one.span) {
          one = {
              .type = one.type, .span = one.span, .value = dated.value, .last_day = dated.last_day};
        }
      }
      if (!one.is_relative) later = &one;
    }
  }

  std::vector<Mention> lists_of(std::span<Mention* const> numbers) const {
    const auto parts_items = [](std::string_view gap) {
      return gap.empty() || gap == "," ||
             is_a_conjunction(gap.substr(gap.starts_with(", ") ? 2 : 0));
    };
    std::vector<Mention> lists;
    for (size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
      std::vector<std::string> items = {numbers[first]->value};
      while (last + 1 < numbers.size() && parts_items(between(*numbers[last], *numbers[last + 1])))
        items.push_back(numbers[++last]->value);
      if (last == first) continue;
      lists.push_back({Mention::Type::List,
                       {numbers[first]->span.begin, numbers[last]->span.end},
                       fmt::format("[{}]", fmt::join(items, ", ")),
                       Standing::Possible});
    }
    return lists;
  }

  const Folded& folded_;
  std::string_view text_;
  Day today_;
  std::vector<Mention> found_;
};

}  // namespace

std::vector<Mention> find_mentions(const Folded& text, Day today) {
  return MentionScanner(text, today).scan();
}

bool looks_like_a_year(std::string_view number) {
  return number.size() == 4 && number >= "1900" && number <= "2100";
}

std::string scaled(std::string_view number, double factor) {
  return fmt::format("{:.15g}", parse_number(number).value_or(0) * factor);
}

}  // namespace kvgraft::knowledge
