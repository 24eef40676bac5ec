#include "solutions/rebind.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "base/text.h"
#include "solutions/answers.h"
#include "solutions/verifier.h"

namespace kvgraft::knowledge {
namespace {

constexpr size_t kMaxNumerals = 64;
constexpr double kMaxAssignments = 200'000;
constexpr size_t kMaxBindings = 720;

/// Why the answer cannot be trusted. It never leaves this file.
struct Doubt {
  std::string reason;
  bool refutes = false;  ///< The program's formula fails here, however it is bound.
};

template <class... Args>
[[noreturn]] void doubt(fmt::format_string<Args...> format, Args&&... args) {
  throw Doubt{fmt::format(format, std::forward<Args>(args)...)};
}

[[noreturn]] void refute(std::string reason) { throw Doubt{std::move(reason), true}; }

template <class Range, class T>
bool contains(const Range& range, const T& value) {
  return std::ranges::find(range, value) != std::end(range);
}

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

/// Like `days_per_week = 7`, which need not be the 7 of the question.
bool is_a_conversion(const Parameter& parameter) {
  const std::string name = fold_case(parameter.name);
  return std::ranges::any_of(kConversions, [&](const Conversion& conversion) {
    return parameter.value == conversion.factor && name.find(conversion.small) != name.npos &&
           name.find(conversion.large) != name.npos;
  });
}

/// What one step of arithmetic makes of a question's number, alone or with another of them.
std::vector<double> derived_from(const Change& change, const std::vector<Change>& changes) {
  const double a = change.old.value;
  std::vector<double> results = {a + 1, a - 1, 2 * a, a / 2, a * a};
  if (change.old.hundredths) results = {100 + a, 100 - a, 1 + a / 100, 1 - a / 100};
  for (const Conversion& conversion : kConversions) results.push_back(a * conversion.factor);
  for (const Change& other : changes) {
    const double b = other.old.value;
    if (&other != &change)
      results.insert(results.end(), {a + b, std::abs(a - b), a * b, a / b, b / a});
  }
  return results;
}

/// The parameters that may stand for one of the changes.
std::vector<Parameter> those_for(const std::vector<Change>& changes,
                                 std::vector<Parameter> parameters) {
  std::erase_if(parameters, [&](const Parameter& parameter) {
    return std::ranges::none_of(
        changes, [&](const Change& change) { return change.value_for(parameter).has_value(); });
  });
  return parameters;
}

/// Counts through every way to give each place one of `base` digits. False after the last.
bool advance(std::vector<size_t>& digits, size_t base) {
  for (size_t& digit : digits) {
    if (++digit < base) return true;
    digit = 0;
  }
  return false;
}

}  // namespace

Rebinding::Rebinding(const Solution& solution, std::string_view question, const Limits& limits)
    : solution_(solution),
      question_(question),
      lines_(std::max<size_t>(split_lines(solution.answer).size(), 1)),
      python_(limits),
      analysis_(python_.analyse(solution.task.program)),
      old_answer_(printed_answer(python_.run(solution.task.program).output, lines_)),
      effective_(analysis_.parameters.size()) {
  const std::vector<Numeral> old = find_numerals(canonical_question(solution.task.question));
  const std::vector<Numeral> now = find_numerals(canonical_question(question));
  if (old.size() == now.size() && old.size() <= kMaxNumerals) {
    for (size_t i = 0; i < old.size(); ++i) changes_.push_back({old[i], now[i]});
  }
  for (const std::string& literal : analysis_.literals) {
    for (Numeral& numeral : find_digits(literal)) literals_.push_back(std::move(numeral));
  }
}

Rebinding::Result Rebinding::run() {
  try {
    if (!solution_.prints_answer()) doubt("its program is checked by tests, and prints no answer");
    if (changes_.empty()) doubt("it has more than {} numbers", kMaxNumerals);
    if (!same_answer(solution_.answer, old_answer_)) {
      doubt("its program no longer gives its answer");
    }
    if (zeros_may_matter(question_) || zeros_may_matter(solution_.task.question)) {
      doubt("the zeros around a number may be what the question is about");
    }
    const std::vector<Binding> bindings = all_bindings();
    rule_out_hidden_numbers();
    const std::string answer = evaluate(bindings.front());
    for (const Binding& binding : bindings) {
      const std::string other = &binding == &bindings.front() ? answer : evaluate(binding);
      if (!same_answer(answer, other)) {
        doubt("equal numbers can be bound in ways that give {} and {}", excerpt(answer),
              excerpt(other));
      }
    }
    rule_out_rivals(bindings.front(), answer);
    rule_out_odd_count(answer);
    return {answer, edited(solution_.task.program, bindings.front()),
            fmt::format("Ran the program of {}{}.", solution_.id, describe(bindings.front()))};
  } catch (const Doubt& doubt) {
    return {.explanation = fmt::format("Did not rebind {}: {}.", solution_.id, doubt.reason),
            .refuted = doubt.refutes};
  }
}

bool Rebinding::lacks_parameters(const Group& group) {
  // A model may name a number and then not use the name.
  const auto counts = [&](size_t parameter) { return is_trusted() || is_effective(parameter); };
  return std::ranges::count_if(group.parameters, counts) <
         std::ranges::count_if(
             group.changes, [&](size_t change) { return changes_[change].changed(); });
}

Choices Rebinding::choices() {
  if (!solution_.prints_answer()) return {};
  Choices choices;
  std::vector<Change> in_operands;
  for (size_t index = 0; index < changes_.size(); ++index) {
    const Change& change = changes_[index];
    const Group group = group_of(index);
    const bool is_an_operand = !those_for({change}, analysis_.operands).empty();
    const bool too_few = lacks_parameters(group);
    // "Twice" is listed only where the model must tell its 2 from another.
    if (change.changed() || change.old.form == Numeral::Form::Digits ||
        (too_few && is_an_operand)) {
      choices.changes.push_back(change);
    }
    if (!change.changed()) continue;
    if (too_few && !is_an_operand && in_literals(change.old)) return {};
    if (too_few) in_operands.push_back(change);
    // One of the parameters is then likely a constant that happens to equal the number.
    if (group.parameters.size() > group.changes.size())
      choices.changes.push_back({change.old, change.old});
  }
  choices.parameters = those_for(choices.changes, analysis_.parameters);
  std::ranges::copy(those_for(in_operands, analysis_.operands),
                    std::back_inserter(choices.parameters));
  std::ranges::sort(choices.parameters, {},
                    [](const Parameter& parameter) { return parameter.span.begin; });
  const auto has_a_parameter = [&](const Change& change) {
    return !change.changed() || !those_for({change}, choices.parameters).empty();
  };
  return std::ranges::all_of(choices.changes, has_a_parameter) ? choices : Choices{};
}

std::optional<std::string> Rebinding::value_for(size_t parameter, size_t change) const {
  return changes_[change].value_for(analysis_.parameters[parameter]);
}

std::string Rebinding::describe(const Binding& binding) const {
  std::string text;
  for (const Parameter& parameter : analysis_.parameters) {
    for (const Edit& edit : binding) {
      if (edit.span.begin != parameter.span.begin) continue;
      text += fmt::format("{}{} = {}", text.empty() ? " with " : ", ", parameter.name, edit.text);
    }
  }
  return text;
}

bool Rebinding::in_literals(const Numeral& numeral) const {
  return std::ranges::any_of(literals_, [&](const Numeral& literal) {
    return literal.value == numeral.value ||
           (numeral.hundredths && literal.value == numeral.scaled_value());
  });
}

Rebinding::Group Rebinding::group_of(size_t change) const {
  Group group;
  for (size_t other = 0; other < changes_.size(); ++other) {
    if (changes_[other].old.value == changes_[change].old.value) group.changes.push_back(other);
  }
  for (size_t next = 0; next < group.changes.size(); ++next) {
    for (size_t parameter = 0; parameter < analysis_.parameters.size(); ++parameter) {
      if (!value_for(parameter, group.changes[next]) || contains(group.parameters, parameter)) {
        continue;
      }
      group.parameters.push_back(parameter);
      for (size_t other = 0; other < changes_.size(); ++other) {
        if (value_for(parameter, other) && !contains(group.changes, other)) {
          group.changes.push_back(other);
        }
      }
    }
  }
  return group;
}

bool Rebinding::is_effective(size_t parameter) {
  std::optional<bool>& known = effective_[parameter];
  if (!known) {
    known = affects_output(python_, solution_.task.program, analysis_.parameters[parameter],
                           old_answer_, lines_);
  }
  return *known;
}

/// A changed number may also sit in the program a second time, as it is or already worked into
/// another. A person who names a number and then writes 2 or 100 means the formula's own 2 or 100;
/// a small model gets no such credit.
void Rebinding::rule_out_hidden_numbers() const {
  const bool trusted = is_trusted();
  std::vector<double> constants;
  constants.reserve(literals_.size() + analysis_.parameters.size());
  for (const Numeral& literal : literals_) constants.push_back(literal.value);
  for (const Parameter& parameter : analysis_.parameters) constants.push_back(parameter.value);
  std::erase_if(constants, [&](double value) {
    const bool given = std::ranges::any_of(changes_, [&](const Change& change) {
      return value == change.old.value ||
             (change.old.hundredths && value == change.old.scaled_value());
    });
    // Like the 7 others that each of 8 people greets.
    const bool is_one_off = std::ranges::any_of(changes_, [&](const Change& change) {
      return change.changed() && std::abs(value - change.old.value) == 1;
    });
    const bool commonplace =
        value <= 2 ? value == std::floor(value)
                   : trusted && !is_one_off &&
                         ((value <= 12 && value == std::floor(value)) ||
                          std::ranges::count(kConversions, value, &Conversion::factor) > 0);
    return given || commonplace;
  });

  for (const Change& change : changes_) {
    if (!change.changed()) continue;
    const Numeral& old = change.old;
    const bool formulaic = contains(std::array{0.0, 1.0, 2.0, 100.0}, old.value);
    if (in_literals(old) && !(trusted && formulaic)) {
      doubt("its program also has {} inside an expression", old.text);
    }
    if (old.hundredths && old.value == 0) doubt("its 0 may stand for hundredths or for wholes");
    for (const double derived : derived_from(change, changes_)) {
      for (const double constant : constants) {
        if (std::abs(derived - constant) <= 1e-9 * constant) {
          doubt("the {} in its program may have been worked out from {}", constant, old.text);
        }
      }
    }
  }
}

/// Each parameter stands for one change of its value, or is a constant. The bindings that count are
/// those which account for the most changes, and the order of assignments favours none of them.
std::vector<Rebinding::Binding> Rebinding::bindings_of(const Group& group) {
  const size_t constant = group.changes.size();
  const std::string& number = changes_[group.changes.front()].old.text;
  if (std::pow(constant + 1, group.parameters.size()) > kMaxAssignments) {
    doubt("{} occurs too often to tell apart", number);
  }
  std::vector<std::vector<size_t>> fullest;
  size_t most = 0;
  std::vector<size_t> picks(group.parameters.size());
  do {
    std::set<size_t> taken;
    bool possible = true;
    for (size_t i = 0; i < picks.size() && possible; ++i) {
      if (picks[i] == constant) continue;
      possible = value_for(group.parameters[i], group.changes[picks[i]]).has_value();
      taken.insert(picks[i]);
    }
    if (!possible || taken.size() < most) continue;
    if (std::exchange(most, taken.size()) < taken.size()) fullest.clear();
    fullest.push_back(picks);
  } while (advance(picks, constant + 1));

  std::vector<Binding> bindings;
  std::set<std::vector<std::string>> seen;
  for (const std::vector<size_t>& assignment : fullest) {
    Binding binding;
    std::vector<std::string> values(assignment.size());
    std::set<size_t> bound;
    for (size_t i = 0; i < assignment.size(); ++i) {
      if (assignment[i] == constant || !changes_[group.changes[assignment[i]]].changed()) continue;
      const size_t change = group.changes[assignment[i]];
      const Parameter& parameter = analysis_.parameters[group.parameters[i]];
      if (is_a_conversion(parameter)) doubt("{} may be a constant", parameter.name);
      if (is_effective(group.parameters[i])) bound.insert(change);
      values[i] = *value_for(group.parameters[i], change);
      binding.push_back({parameter.span, values[i]});
    }
    for (const size_t change : group.changes) {
      if (changes_[change].changed() && !bound.contains(change)) {
        doubt("{} changed, and no parameter that affects the output is sure to stand for it",
              changes_[change].old.text);
      }
    }
    if (seen.insert(values).second) bindings.push_back(std::move(binding));
  }
  return bindings;
}

std::vector<Rebinding::Binding> Rebinding::all_bindings() {
  std::vector<Binding> bindings(1);
  std::set<size_t> done;
  for (size_t change = 0; change < changes_.size(); ++change) {
    if (!changes_[change].changed() || done.contains(change)) continue;
    const Group group = group_of(change);
    done.insert(group.changes.begin(), group.changes.end());
    std::vector<Binding> longer;
    for (const Binding& part : bindings_of(group)) {
      for (Binding binding : bindings) {
        binding.insert(binding.end(), part.begin(), part.end());
        longer.push_back(std::move(binding));
      }
      if (longer.size() > kMaxBindings) doubt("its equal numbers can be bound in too many ways");
    }
    bindings = std::move(longer);
  }
  return bindings;
}

std::string Rebinding::evaluate(const Binding& binding) {
  const Outcome outcome = python_.run(edited(solution_.task.program, binding));
  if (!outcome.ok()) doubt("its program fails on these numbers ({})", outcome.error);
  std::string answer = printed_answer(outcome.output, lines_);
  if (answer.empty() || (parse_number(old_answer_) && !parse_number(answer))) {
    doubt("its program prints no number for these");
  }
  if (answer.find("e+") != answer.npos && std::ranges::all_of(old_answer_, is_digit)) {
    doubt("its program's floats lose digits on numbers this large");
  }
  return answer;
}

/// A rival is a program one slip away that the verified numbers could not tell from this one.
/// 12 // 4 was verified to be 3, and so would 12 / 4 have been: that says nothing about 13 // 4.
/// A model is not even trusted to have chosen between 2 + 2 and 2 * 2.
void Rebinding::rule_out_rivals(const Binding& binding, const std::string& answer) {
  const auto gives = [&](Binding edits, const Binding& slips, std::string_view expected) {
    edits.insert(edits.end(), slips.begin(), slips.end());
    const Outcome outcome = python_.run(edited(solution_.task.program, std::move(edits)));
    return outcome.ok() && same_answer(expected, printed_answer(outcome.output, lines_));
  };
  const auto is_rival = [&](const Binding& slips) {
    return gives({}, slips, old_answer_) && !gives(binding, slips, answer);
  };
  // In int(b // a), each rounding covers for the other.
  const Binding& undoings = analysis_.undo_roundings;
  if (std::ranges::any_of(undoings, [&](const Edit& one) { return is_rival({one}); }) ||
      (undoings.size() > 1 && is_rival(undoings))) {
    doubt("its program rounds where the verified numbers needed no rounding");
  }
  if (is_trusted()) return;
  for (const Span place : analysis_.operators) {
    const std::string written = solution_.task.program.substr(place.begin, place.end - place.begin);
    for (const std::string other : {"+", "-", "*", "/"}) {
      if (other != written && is_rival({Edit{place, other}})) {
        doubt("its program would also have passed with {} in place of a {}", other, written);
      }
    }
  }
}

/// 130 children do not need 3.25 buses, though 120 needed 120 / 40.
void Rebinding::rule_out_odd_count(const std::string& answer) const {
  const auto is_a_count = [](std::optional<double> x) {
    return x && *x >= 0 && *x == std::floor(*x);
  };
  if (asks_for_a_count(question_) && is_a_count(parse_number(old_answer_)) &&
      !is_a_count(parse_number(answer))) {
    refute(fmt::format("its program gives {}, which is no count", answer));
  }
}

}  // namespace kvgraft::knowledge
