#include "solutions/constants.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/text.h"
#include "library/words.h"
#include "solutions/english.h"
#include "solutions/terms.h"

namespace kvgraft::knowledge {
namespace {

struct Conversion {
  std::string_view small;
  std::string_view large;
  double factor;
};

constexpr std::array<Conversion, 14> kConversions = {{{"sec", "min", 60},
                                                      {"min", "hour", 60},
                                                      {"sec", "hour", 3600},
                                                      {"hour", "day", 24},
                                                      {"day", "week", 7},
                                                      {"day", "month", 30},
                                                      {"day", "year", 365},
                                                      {"week", "year", 52},
                                                      {"month", "year", 12},
                                                      {"inch", "f", 12},
                                                      {"cent", "dollar", 100},
                                                      {"cm", "per_m", 100},
                                                      {"ml", "per_l", 1000},
                                                      {"", "per_k", 1000}}};

/// Names that suit a number whatever it counts.
constexpr std::string_view kGeneralNames =
    "amount arg base cost count divisor exponent factor first fourth given group groups initial "
    "input item items length limit modulus num number operand param people person persons price "
    "qty "
    "quantity rate second size start step third times total units val value var width";
/// Names of what comes in a fixed number.
constexpr std::string_view kConstantNames =
    "angles corners days dozen edges eyes faces feet fingers hands hours legs minutes months paws "
    "quarters seasons seconds sides suits tires toes tyres vertices walls weeks wheels wings";

}  // namespace

const std::vector<double>& conversion_factors() {
  static const std::vector<double> factors = [] {
    std::vector<double> all;
    all.reserve(kConversions.size());
    for (const Conversion& conversion : kConversions) all.push_back(conversion.factor);
    return all;
  }();
  return factors;
}

bool is_a_common_constant(double value) {
  return (value <= 12 && value == std::floor(value)) ||
         std::ranges::count(conversion_factors(), value) > 0;
}

bool is_a_conversion(const Parameter& parameter) {
  const std::string name = fold_case(parameter.name);
  return std::ranges::any_of(kConversions, [&](const Conversion& conversion) {
    return parameter.value == conversion.factor && name.find(conversion.small) != name.npos &&
           name.find(conversion.large) != name.npos;
  });
}

Naming naming_of(const Parameter& parameter, std::string_view program, std::string_view question,
                 const Numeral& numeral) {
  if (!is_a_common_constant(parameter.value)) return Naming::Fits;
  const std::vector<Term> terms = Question(question, {}, false).terms;
  const size_t at = std::ranges::find(terms, numeral.begin, &Term::begin) - terms.begin();
  const bool counts_something = at + 1 < terms.size() &&
                                terms[at + 1].kind == Term::Kind::Content &&
                                terms[at + 1].begin == terms[at].end + 1;
  if (!counts_something) return Naming::Fits;

  std::string name = fold_case(parameter.name);
  std::erase_if(name, is_digit);
  std::vector<std::string_view> words = split_words(name);
  std::erase_if(words, [](std::string_view word) {
    return word.size() < 3 || english::is_filler(word) || is_one_of(word, kGeneralNames);
  });
  // What the number counts is in the words that follow it, and its owner in the two before.
  const auto is_named = [&](const Term& term) {
    return term.sentence == terms[at].sentence &&
           std::ranges::any_of(words, [&](std::string_view word) {
             return english::stem(word) == english::stem(term.word);
           });
  };
  constexpr size_t kReach = 3;
  for (size_t i = at + 1;
       i < std::min(at + 1 + kReach, terms.size()) && terms[i].kind != Term::Kind::Number; ++i) {
    if (is_named(terms[i])) return Naming::Fits;
  }
  if (std::ranges::any_of(words,
                          [](std::string_view word) { return is_one_of(word, kConstantNames); })) {
    return Naming::Constant;
  }
  const bool has_an_owner =
      std::ranges::any_of(std::span(terms).first(at).last(std::min(at, kReach)), is_named);
  const size_t line = program.rfind('\n', parameter.span.begin) + 1;
  const std::string statement = fold_case(program.substr(line, program.find('\n', line) - line));
  const bool has_a_comment = statement.find(terms[at + 1].key) != std::string::npos;
  if (words.empty() || has_an_owner || has_a_comment) return Naming::Fits;
  return std::ranges::none_of(parameter.name, is_lower) ? Naming::Constant : Naming::Unclear;
}

bool is_a_version(std::string_view question, const Numeral& numeral) {
  const std::string_view written = question.substr(numeral.begin, numeral.end - numeral.begin);
  if (written.find('.') == std::string_view::npos) return false;
  const std::string_view before = question.substr(0, numeral.begin);
  const auto words = split_words(before);
  const bool follows_a_name = words.size() > 1 && is_upper(words.back()[0]) &&
                              before.ends_with(std::string(words.back()) + " ");
  return (follows_a_name && written.ends_with('0')) ||
         mentions_any(question, "downgrade newer newest release releases upgrade version versions");
}

bool keeps_clock_arithmetic(std::span<const Value> old, std::span<const Value> now) {
  if (old.size() != now.size()) return false;
  const auto is_at_twelve = [](const Value& time) { return time.written.starts_with("12"); };
  for (size_t i = 0; i < old.size(); ++i) {
    const bool has_half_days = std::ranges::any_of(fold_case(old[i].written), is_lower);
    if (has_half_days && is_at_twelve(old[i]) != is_at_twelve(now[i])) return false;
    if (i > 0 && (old[i - 1].text < old[i].text) != (now[i - 1].text < now[i].text)) return false;
  }
  return true;
}

}  // namespace kvgraft::knowledge
