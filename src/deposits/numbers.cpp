#include "deposits/numbers.h"

#include <array>
#include <cmath>
#include <ranges>

#include "base/text.h"
#include "library/words.h"
#include "values/mentions.h"
#include "values/numbers.h"
#include "values/numerals.h"

namespace kvgraft::knowledge {
namespace {

using Spelling = Place::Spelling;

constexpr size_t kMostNumbers = 64;
constexpr size_t kMostDigitsTried = 14;

double number_in(std::string_view text) { return parse_number(text).value_or(0); }

/// Whether a formula may have this number for reasons of its own.
bool is_common(double value) {
  constexpr std::array kConversions = {24.0, 30.0, 52.0, 60.0, 100.0, 365.0, 1000.0, 3600.0};
  return (std::abs(value) <= 12 && value == std::floor(value)) ||
         std::ranges::count(kConversions, value) > 0;
}

bool is_a_year(const Mention& number) {
  return number.span.end - number.span.begin == 4 && number.unit == nullptr &&
         looks_like_a_year(number.value);
}

bool is_a_percentage(const Mention& number) {
  return number.unit != nullptr && (number.unit->name == "percent" || number.unit->name == "cent");
}

bool is_held_as_text(const Parameter& number) {
  return std::ranges::count(number.places, Place::Syntax::String, &Place::syntax) > 0;
}

/// Limits a whole number to those with as many digits as its example.
void keep_its_length(Parameter& number) {
  const double next = std::pow(10, number.example.size());
  number.minimum = next > 10 ? next / 10 : 0;
  number.maximum = next - 1;
  number.is_whole = true;
}

/// What one step of arithmetic makes of a question's number, alone or with another of them.
std::vector<double> derived_from(const Mention& number, std::span<const Mention> all) {
  const double a = number_in(number.value);
  std::vector<double> results = {a + 1, a - 1, 2 * a, a / 2, a * a};
  if (is_a_percentage(number)) results = {100 + a, 100 - a, 1 + a / 100, 1 - a / 100};
  results.push_back(-a);
  for (const Mention& other : all) {
    const double b = number_in(other.value);
    if (other.span != number.span)
      results.insert(results.end(), {a + b, std::abs(a - b), a * b, a / b, b / a});
  }
  return results;
}

class NumberInference {
 public:
  explicit NumberInference(SignatureDraft& draft) : draft_(draft) {
    for (const Mention& one : draft.mentions) {
      if (one.type == Mention::Type::Number && draft.is_free(one.span)) numbers_.push_back(one);
    }
    for (const Numeral& word : find_numerals(draft.deposit.question)) {
      const auto same = std::ranges::find(numbers_, Span{word.begin, word.end}, &Mention::span);
      if (word.form != Numeral::Form::Implied || same == numbers_.end()) continue;
      implied_.push_back(same->span);
      same->value = word.text;
    }
    // Of "3/4", the code takes either the whole or its parts.
    const std::vector<Mention> all = numbers_;
    std::erase_if(numbers_, [&](const Mention& one) {
      return std::ranges::any_of(all, [&](const Mention& other) {
        if (other.span == one.span || !other.span.overlaps(one.span)) return false;
        return one.span.contains(other.span) ? !is_in_code(one) : is_in_code(other);
      });
    });
  }

  void run() {
    if (numbers_.size() > kMostNumbers) return;
    for (const Literal& literal : draft_.analysis.literals) {
      const bool is_named = literal.role == Literal::Role::Named ||
                            (draft_.is_query() && literal.kind == Literal::Kind::String);
      if (is_named &&
          std::ranges::any_of(numbers_, [&](const Mention& one) { return takes(literal, one); }))
        named_.push_back(literal);
    }
    std::vector<Pairing> pairings;
    for (const Mention& number : numbers_) {
      const auto first = std::ranges::find(numbers_, number.value, &Mention::value);
      if (&*first == &number) std::ranges::move(pairings_for(number), std::back_inserter(pairings));
    }
    for (const Pairing& pairing : pairings) consider(pairing, pairings);
  }

 private:
  /// Numbers of one value, and the literals that stand for them.
  struct Pairing {
    std::vector<Mention> numbers;
    std::vector<Literal> literals;
  };

  std::optional<Place> place_for(const Literal& literal, const Mention& number) const {
    std::vector<Spelling> spellings = {Spelling::Plain};
    if (is_a_percentage(number)) spellings.push_back(Spelling::Hundredths);
    if (number.unit != nullptr && number.unit->dimension == "money" && number_in(number.value) < 1)
      spellings.push_back(Spelling::Hundredfold);
    if (draft_.is_query() && is_a_year(number)) {
      spellings.insert(spellings.end(),
                       {Spelling::FirstDay, Spelling::LastDay, Spelling::DayAfter});
      if (std::ranges::none_of(numbers_, [&](const Mention& other) {
            return other.value == spelled(number.value, Spelling::NextYear);
          })) {
        spellings.push_back(Spelling::NextYear);
      }
    }
    for (const Spelling spelling : spellings) {
      if (auto place = draft_.place_of(literal, number.value, spelling)) return place;
    }
    return std::nullopt;
  }
  bool takes(const Literal& literal, const Mention& number) const {
    return place_for(literal, number).has_value();
  }
  bool is_in_code(const Mention& number) const {
    return std::ranges::any_of(draft_.analysis.literals,
                               [&](const Literal& literal) { return takes(literal, number); });
  }
  bool is_implied(const Mention& number) const {
    return std::ranges::count(implied_, number.span) > 0;
  }

  std::vector<Literal> taking(std::vector<Literal> literals, const Mention& number) const {
    std::erase_if(literals, [&](const Literal& literal) { return !takes(literal, number); });
    return literals;
  }

  std::vector<Pairing> pairings_for(const Mention& first) {
    Pairing all{numbers_, taking(named_, first)};
    std::erase_if(all.numbers, [&](const Mention& one) { return one.value != first.value; });
    const std::vector<Literal> everywhere = taking(draft_.analysis.literals, first);
    if (all.literals.empty()) {
      // A person may leave one of the question's numbers inside the formula.
      const bool is_telling = draft_.is_ready() && !is_common(number_in(first.value));
      if (!is_telling || everywhere.size() != 1) return {};
      return {{all.numbers, everywhere}};
    }
    // People name the numbers in digits sooner than "one", and write the 2 of "twice" in a formula.
    if (std::cmp_greater_equal(std::ranges::count(all.numbers, false, &Mention::is_in_words),
                               all.literals.size())) {
      std::erase_if(all.numbers, [&](const Mention& one) {
        return one.is_in_words && (!is_implied(one) || everywhere.size() > all.literals.size());
      });
    }
    // A question may repeat a number, and a program may use one name for two that are equal.
    const bool has_one_place =
        everywhere.size() == 1 && std::ranges::count(all.numbers, true, &Mention::is_in_words) == 0;
    if (all.literals.size() == 1 && (all.numbers.size() == 1 || has_one_place)) return {all};
    if (draft_.is_query() &&
        (number_in(first.value) > 12 || all.numbers.size() == all.literals.size()))
      return {all};
    if (std::vector<Pairing> ordered = in_order(all); !ordered.empty()) return ordered;
    // All that is known is what the code gives when they change alike.
    if (all.literals.size() <= all.numbers.size()) return {all};
    draft_.doubt(first, "the code has it more often than the question");
    return {};
  }

  /// People name a question's numbers in its order. That tells equal ones apart, if the program
  /// follows the order in just one way and has other numbers too. So does a formula that is the
  /// same either way.
  std::vector<Pairing> in_order(const Pairing& equal) {
    if (draft_.is_query()) return {};
    std::vector<Mention> numbers = numbers_;
    std::erase_if(numbers, [&](const Mention& one) {
      return one.value == equal.numbers[0].value &&
             std::ranges::count(equal.numbers, one.span, &Mention::span) == 0;
    });
    const auto walk = [&](auto&& literals, auto&& in_turn) {
      std::map<size_t, const Mention*> partners;  // By where each literal begins.
      auto next = in_turn.begin();
      for (const Literal& literal : literals) {
        next = std::find_if(next, in_turn.end(),
                            [&](const Mention& one) { return takes(literal, one); });
        if (next == in_turn.end()) return std::map<size_t, const Mention*>();
        partners[literal.span.begin] = &*next++;
      }
      return partners;
    };
    const bool has_order = draft_.is_ready() && named_.size() > equal.literals.size();
    auto earliest = walk(named_, numbers);
    auto latest = walk(std::views::reverse(named_), std::views::reverse(numbers));
    std::vector<Pairing> pairings;
    for (const Literal& literal : equal.literals) {
      const Mention* partner = earliest[literal.span.begin];
      if (has_order && partner != nullptr && partner == latest[literal.span.begin])
        pairings.push_back({{*partner}, {literal}});
    }
    if (pairings.size() == equal.literals.size()) return pairings;
    if (equal.literals.size() != 2 || equal.numbers.size() != 2) return {};
    pairings = {{{equal.numbers[0]}, {equal.literals[0]}},
                {{equal.numbers[1]}, {equal.literals[1]}}};
    const std::vector<Parameter> both = {parameter_of(pairings[0]), parameter_of(pairings[1])};
    const std::string larger = scaled(equal.numbers[0].value, 3);
    const std::string largest = scaled(equal.numbers[0].value, 7);
    const std::optional<std::string> one_way = draft_.output(both, {larger, largest});
    const bool is_symmetric = one_way && one_way != draft_.usual_output &&
                              one_way == draft_.output(both, {largest, larger});
    return is_symmetric ? pairings : std::vector<Pairing>();
  }

  Parameter parameter_of(const Pairing& pairing) const {
    const Mention& number = pairing.numbers.front();
    Parameter parameter{.example = number.value,
                        .is_a_part = number.standing == Mention::Standing::Part};
    for (const Literal& literal : pairing.literals)
      parameter.places.push_back(*place_for(literal, number));
    if (number.unit != nullptr) parameter.unit = number.unit->name;
    if (pairing.literals.front().name.empty()) parameter.name = parameter.unit;
    const bool may_be_negative = number.value.starts_with('-') ||
                                 (number.unit != nullptr && number.unit->dimension == "kelvin");
    if (!may_be_negative) parameter.minimum = 0;
    parameter.is_whole = parameter.name == "year" || pairing.literals.front().name == "limit";
    if (draft_.is_query() && is_a_year(number) && is_held_as_text(parameter)) {
      parameter.name = "year";
      keep_its_length(parameter);
    }
    return parameter;
  }

  void consider(const Pairing& pairing, std::span<const Pairing> all) {
    const Mention& number = pairing.numbers.front();
    const auto is_a_hole = [&](const Mention& one) { return !is_implied(one); };
    if (!std::ranges::all_of(pairing.numbers, is_a_hole) ||
        (draft_.is_query() && number.is_in_words && number.value == "1"))
      return;
    Parameter parameter = parameter_of(pairing);
    std::vector<Literal> constants = draft_.analysis.literals;
    std::erase_if(constants, [&](const Literal& literal) {
      return std::ranges::any_of(all, [&](const Pairing& other) {
        const auto count = std::ranges::count(other.literals, literal.span, &Literal::span);
        return count > 0;
      });
    });
    const auto is_shared = [&](const Pairing& other) {  // As 0.2 is by "20%" and "0.2".
      return &other != &pairing &&
             std::ranges::count(other.literals, pairing.literals[0].span, &Literal::span) > 0;
    };
    std::optional<std::string> doubt = draft_.is_query()
                                           ? doubt_in_query(number, constants)
                                           : doubt_in_program(pairing, parameter, constants);
    if (std::ranges::any_of(all, is_shared))
      doubt = "another number may have its place in the code";
    if (doubt) return draft_.doubt(number, *doubt);
    if (!draft_.is_query() && is_held_as_text(parameter) &&
        std::ranges::all_of(parameter.example, is_digit) && !reads_further_digits(parameter))
      keep_its_length(parameter);
    draft_.add(parameter, pairing.numbers);
  }

  /// Whether each digit of a longer number can change the output, as it cannot in `n[0] + n[-1]`.
  bool reads_further_digits(const Parameter& number) {
    // The length is even, since a palindrome's middle digit would change nothing.
    const std::string ones(std::min(number.example.size() / 2 * 2 + 2, kMostDigitsTried), '1');
    const std::optional<std::string> usual = draft_.output({number}, {ones});
    if (!usual) return false;
    for (size_t at = 0; at < ones.size(); ++at) {
      const auto changes_it = [&](char digit) {
        return draft_.output({number}, {std::string(ones).replace(at, 1, 1, digit)}) != usual;
      };
      if (std::ranges::none_of(std::string_view("023456789"), changes_it)) return false;
    }
    return true;
  }

  /// As in `year >= 2023 AND day < '2023-07-01'`.
  static std::optional<std::string> doubt_in_query(const Mention& number,
                                                   std::span<const Literal> constants) {
    for (const Literal& literal : constants) {
      for (const Numeral& part : find_digits(literal.text)) {
        const double distance = std::abs(part.value - number_in(number.value));
        const bool is_related = literal.kind == Literal::Kind::String
                                    ? distance <= 1 && is_a_year(number)
                                    : distance == 1 || (distance == 0 && !is_common(part.value));
        if (is_related && part.value > 2)
          return fmt::format("the query's {} may have been worked out from it",
                             excerpt(literal.text));
      }
    }
    return std::nullopt;
  }

  std::optional<std::string> doubt_in_program(const Pairing& pairing, const Parameter& parameter,
                                              std::vector<Literal> constants) {
    const Mention& number = pairing.numbers.front();
    const double value = number_in(number.value);
    std::erase_if(constants,
                  [](const Literal& literal) { return literal.kind != Literal::Kind::Number; });
    if (is_a_percentage(number) && value == 0) return "0 may stand for hundredths or for wholes";
    if (!affects_output(draft_, parameter)) {
      // A story may have a number that plays no part, unless it is worked into a constant.
      const auto may_hide_it = [](const Literal& literal) {
        return literal.text != "0" && literal.text != "1";
      };
      const bool is_idle =
          draft_.is_ready() && value > 2 && std::ranges::none_of(constants, may_hide_it);
      return is_idle ? std::nullopt : std::optional("it does not change what the program prints");
    }
    if (draft_.deposit.verifier.by_person) return std::nullopt;
    if (may_be_a_constant(pairing.literals.front(), number))
      return fmt::format("{} may be a constant that happens to equal it",
                         pairing.literals.front().name);
    // Thresholds, the keys of tables and the digits to round to are the program's own.
    std::erase_if(constants,
                  [](const Literal& literal) { return literal.role == Literal::Role::Other; });
    const std::vector<double> derived = derived_from(number, numbers_);
    for (const Literal& literal : constants) {
      const double constant = number_in(literal.text);
      const auto is_it = [&](const Mention& one) { return takes(literal, one); };
      const bool is_in_words = std::ranges::any_of(
          numbers_, [&](const Mention& one) { return is_implied(one) && is_it(one); });
      const bool is_formulaic = constant == 0 || constant == 1 || constant == 2 || constant == 100;
      if (is_it(number) && !(draft_.is_ready() && (is_formulaic || is_in_words)))
        return "the program also has it inside an expression";
      // Each of 8 people greets 7, but no price is counted off so.
      const bool is_one_off = std::abs(constant - value) == 1 && number.unit == nullptr;
      if (is_formulaic || std::ranges::any_of(numbers_, is_it) ||
          (draft_.is_ready() && is_common(constant) && !is_one_off))
        continue;
      if (std::ranges::any_of(derived, [&](double one) {
            return std::abs(one - constant) <= 1e-9 * std::abs(constant);
          }))
        return fmt::format("the program's {} may have been worked out from it", literal.text);
    }
    return std::nullopt;
  }

  /// `sides = 4` does not stand for "4 gates", nor `CM_PER_M = 100` for any 100.
  bool may_be_a_constant(const Literal& literal, const Mention& number) const {
    const std::string name = fold(literal.name);
    const std::vector<std::string_view> words = split_words(name);
    if (words.size() == 3) {
      const Unit* small = unit_called(words[0]);
      const Unit* large = unit_called(words[2]);
      if (small != nullptr && large != nullptr && small->converts_to(*large))
        return converted("1", *large, *small) == number.value;
    }
    const std::vector<std::string_view> next =
        split_words(draft_.question.from(number.end).substr(0, 32));
    const auto is_a_plural = [](std::string_view word) {
      return word.size() > 3 && word.ends_with('s');
    };
    return words.size() == 1 && is_a_plural(name) && number.unit == nullptr && !next.empty() &&
           is_a_plural(next[0]) && number_in(number.value) <= 12 &&
           draft_.question.from(0).find(name.substr(0, name.size() - 2)) == name.npos;
  }

  SignatureDraft& draft_;
  std::vector<Mention> numbers_;
  std::vector<Span> implied_;  // Words like "twice": the code may take them, but they have no hole.
  std::vector<Literal> named_;  // That may stand for one of the numbers.
};

}  // namespace

void infer_numbers(SignatureDraft& draft) { NumberInference(draft).run(); }

bool affects_output(SignatureDraft& draft, const Parameter& number) {
  // Near and far, odd and even: one step is not enough for a program that rounds or answers "yes".
  const double value = number_in(number.example);
  for (const double other : {value + 1, value - 1, value * 2, std::floor(value / 2), value + 2,
                             value * 10 + 3, 7.0, 2.0, 0.0}) {
    if (other == value || (other < 0 && value >= 0) || !std::isfinite(other)) continue;
    const std::string text =
        other == std::floor(other) ? fmt::format("{:.0f}", other) : fmt::format("{}", other);
    const std::optional<std::string> output = draft.output({number}, {text});
    if (draft.has_timed_out) return false;
    if (output && output != draft.usual_output) return true;
  }
  return false;
}

}  // namespace kvgraft::knowledge
