#include "solutions/quantities.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include <set>
#include <vector>

#include "base/text.h"

#include "sandbox/python.h"
#include "solutions/values.h"

namespace kvgraft::knowledge {
namespace {

struct Quantity {
  Span span;
  double value = 0;
  std::string spelling;      ///< What joined its parts, or empty if it has one part.
  bool is_a_factor = false;  ///< As "half" and "3/4" are before "of".
};

/// Reads each run of numerals as one quantity, as far as that makes sense.
class QuantityReader {
 public:
  explicit QuantityReader(std::string_view text) : text_(text), numerals_(find_numerals(text)) {}

  std::vector<Quantity> read() && {
    std::vector<Quantity> quantities;
    while (next_ < numerals_.size()) quantities.push_back(product());
    return quantities;
  }

 private:
  /// Whether the next numeral follows `quantity` with just `joint` between them.
  bool follows(const Quantity& quantity, std::string_view joint) const {
    return next_ < numerals_.size() && numerals_[next_].begin >= quantity.span.end &&
           text_.substr(quantity.span.end, numerals_[next_].begin - quantity.span.end) == joint;
  }

  static void join(Quantity& quantity, const Quantity& more, double value, std::string_view how) {
    quantity = {{quantity.span.begin, more.span.end},
                value,
                fmt::format("{} {} {}", quantity.spelling, how, more.spelling)};
  }

  /// "twenty", "a dozen", "1.5 million"
  Quantity scaled() {
    const Numeral& numeral = numerals_[next_++];
    Quantity quantity{{numeral.begin, numeral.end}, numeral.value};
    const std::string word = fold_case(text_.substr(numeral.begin, numeral.end - numeral.begin));
    if (word == "half") return {quantity.span, 0.5, "", true};
    if (word == "dozen" && text_.substr(0, numeral.begin).ends_with(" a ")) {
      return {{numeral.begin - 2, numeral.end}, numeral.value, word};
    }
    constexpr std::pair<std::string_view, double> kScales[] = {{" dozen", 12},
                                                               {" hundred", 100},
                                                               {" thousand", 1e3},
                                                               {" million", 1e6},
                                                               {" billion", 1e9}};
    for (const auto& [name, factor] : kScales) {
      const std::string_view rest = text_.substr(quantity.span.end);
      if (!rest.starts_with(name) || (rest.size() > name.size() && is_lower(rest[name.size()])))
        continue;
      if (follows(quantity, " ")) ++next_;  // "Dozen" is a numeral too.
      quantity = {{quantity.span.begin, quantity.span.end + name.size()},
                  quantity.value * factor,
                  quantity.spelling + std::string(name)};
    }
    return quantity;
  }

  /// "two hundred and fifty", "twenty one", "3/4", "2 1/2", "two and a half"
  Quantity sum() {
    const bool is_spelled = numerals_[next_].form == Numeral::Form::Spelled;
    Quantity quantity = scaled();
    while (is_spelled &&
           (follows(quantity, " ") || (!quantity.spelling.empty() && follows(quantity, " and "))) &&
           numerals_[next_].form == Numeral::Form::Spelled && quantity.value >= 20 &&
           numerals_[next_].value < quantity.value) {
      const Quantity more = scaled();
      // In "two hundred fifty thousand", the last word scales them all.
      const double scale = more.value / std::max(numerals_[next_ - 1].value, 1.0);
      join(quantity, more, quantity.value * (more.value > quantity.value ? scale : 1) + more.value,
           "and");
    }
    if (follows(quantity, "/") && numerals_[next_].value != 0) {
      const Quantity bottom = scaled();
      join(quantity, bottom, quantity.value / bottom.value, "/");
      quantity.is_a_factor = true;
    } else if (follows(quantity, " and a ") &&
               text_.substr(numerals_[next_].begin).starts_with("half")) {
      join(quantity, scaled(), quantity.value + 0.5, "half");
    } else if (follows(quantity, " ") && next_ + 1 < numerals_.size() &&
               text_[numerals_[next_].end] == '/' &&
               numerals_[next_].value < numerals_[next_ + 1].value) {
      const Quantity fraction = sum();
      join(quantity, fraction, quantity.value + fraction.value, "");
    }
    return quantity;
  }

  /// "half of 8", "3/4 of ten", "1.2 times of ten"
  Quantity product() {
    Quantity quantity = sum();
    if ((quantity.is_a_factor && follows(quantity, " of ")) || follows(quantity, " times of ")) {
      const Quantity whole = sum();
      join(quantity, whole, quantity.value * whole.value, "of");
    }
    return quantity;
  }

  std::string_view text_;
  std::vector<Numeral> numerals_;
  size_t next_ = 0;
};

/// `question` with "1/4" for "a quarter of" and the like, if `known` does not use the word.
std::string with_fractions(std::string_view question, std::string_view known) {
  constexpr std::pair<std::string_view, std::string_view> kParts[] = {
      {"third", "3"}, {"quarter", "4"}, {"fourth", "4"}, {"fifth", "5"}, {"tenth", "10"}};
  constexpr std::pair<std::string_view, std::string_view> kCounts[] = {
      {"a", "1"}, {"one", "1"}, {"two", "2"}, {"three", "3"}, {"four", "4"}};
  std::vector<Edit> edits;
  const auto replace = [&](const std::string& phrase, const std::string& plain) {
    for (const Value& place : find_phrase(question, phrase))
      edits.push_back({{place.begin, place.end}, plain});
  };
  for (const auto& [part, bottom] : kParts) {
    if (question.find(part) == question.npos || known.find(part) != known.npos) continue;
    for (const auto& [count, top] : kCounts) {
      for (const char joint : {' ', '-'}) {
        replace(fmt::format("{}{}{}{} of", count, joint, part, top == "1" ? "" : "s"),
                fmt::format("{}/{} of", top, bottom));
      }
    }
  }
  if (known.find("decade") == known.npos) replace("a decade", "10 years");
  return edited(question, std::move(edits));
}

}  // namespace

std::string with_plain_numbers(std::string_view written, std::string_view known) {
  const std::string question = with_fractions(written, known);
  std::set<std::string> spellings;
  for (const Quantity& quantity : QuantityReader(known).read())
    spellings.insert(collapse_spaces(quantity.spelling));
  const std::vector<Value> values = find_values(question);
  std::vector<Edit> edits;
  for (const Quantity& quantity : QuantityReader(question).read()) {
    const std::string spelling = collapse_spaces(quantity.spelling);
    const auto holds_it = [&](const Value& value) {
      return value.overlaps({.begin = quantity.span.begin, .end = quantity.span.end});
    };
    if (spelling.empty() || spellings.contains(spelling) || quantity.value >= 1e15 ||
        quantity.value < 1e-4 || std::ranges::any_of(values, holds_it))
      continue;
    edits.push_back({quantity.span, fmt::format("{:.15g}", quantity.value)});
  }
  return edited(question, std::move(edits));
}

bool has_constants(std::string_view code, std::span<const Numeral> given) {
  std::multiset<double> unused;
  for (const Numeral& numeral : given) unused.insert(numeral.value);
  return std::ranges::any_of(find_digits(code), [&](const Numeral& number) {
    if (number.value == 0 || number.value == 1 || number.value == 100) return false;
    return !unused.extract(number.value) && !unused.extract(std::round(number.value * 100));
  });
}

}  // namespace kvgraft::knowledge
