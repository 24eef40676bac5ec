#include "solutions/rebind.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>
#include <set>

#include "base/text.h"
#include "sandbox/variation.h"
#include "solutions/answers.h"
#include "solutions/constants.h"
#include "solutions/parameters.h"
#include "solutions/verifier.h"

namespace kvgraft::knowledge {
namespace {

constexpr size_t kMaxNumerals = 64;
constexpr double kMaxAssignments = 200'000;
constexpr size_t kMaxBindings = 720;

/// Why the answer cannot be trusted. It never leaves this file.
struct Doubt {
  std::string reason;
  Applied::Failure failure = Applied::Failure::Doubt;
};

template <class... Args>
[[noreturn]] void doubt(fmt::format_string<Args...> format, Args&&... args) {
  throw Doubt{fmt::format(format, std::forward<Args>(args)...)};
}

[[noreturn]] void refute(std::string reason) {
  throw Doubt{std::move(reason), Applied::Failure::Refuted};
}
[[noreturn]] void decline(std::string reason) {
  throw Doubt{std::move(reason), Applied::Failure::Misfit};
}

template <class Range, class T>
bool contains(const Range& range, const T& value) {
  return std::ranges::find(range, value) != std::end(range);
}

/// What one step of arithmetic makes of a question's number, alone or with another of them.
std::vector<double> derived_from(const Change& change, const std::vector<Change>& changes) {
  const double a = change.old.value;
  std::vector<double> results = {a + 1, a - 1, 2 * a, a / 2, a * a};
  if (change.old.hundredths) results = {100 + a, 100 - a, 1 + a / 100, 1 - a / 100};
  for (const double factor : conversion_factors()) results.push_back(a * factor);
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

/// For each parameter its change, if their orders allow no other.
std::optional<std::vector<Change>> partners_in_order(const std::vector<Parameter>& parameters,
                                                     const std::vector<Change>& changes) {
  const auto walk = [](auto&& ours, auto&& theirs) {
    std::vector<Change> partners;
    auto next = theirs.begin();
    for (const Parameter& parameter : ours) {
      next = std::find_if(next, theirs.end(), [&](const Change& change) {
        return change.value_for(parameter).has_value();
      });
      if (next == theirs.end()) break;
      partners.push_back(*next++);
    }
    return partners;
  };
  const std::vector<Change> earliest = walk(parameters, changes);
  const std::vector<Change> latest =
      walk(std::views::reverse(parameters), std::views::reverse(changes));
  const bool is_unique = earliest.size() == parameters.size() &&
                         std::ranges::equal(earliest, std::views::reverse(latest));
  return is_unique ? std::optional(earliest) : std::nullopt;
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

Rebinding::Rebinding(const Solution& solution, Pairing pairing, const Limits& limits)
    : solution_(solution),
      pairing_(std::move(pairing)),
      lines_(solution.answer_lines()),
      varies_(!solution.file.empty() || may_vary(solution.task.program)),
      python_(limits),
      analysis_(python_.analyse(solution.task.program)),
      old_answer_(printed_answer(python_.run(solution.task.program).output, lines_)),
      effective_(analysis_.parameters.size()) {
  for (const TextConstant& text : analysis_.texts) {
    const auto is_it = [&](const Replacement& value) {
      return value.old.text == text.value || value.old.written == text.value;
    };
    if (std::ranges::none_of(pairing_.values, is_it)) analysis_.literals.push_back(text.value);
  }
  for (const std::string& literal : analysis_.literals) {
    for (Numeral& numeral : find_digits(literal)) literals_.push_back(std::move(numeral));
  }
}

Applied Rebinding::run() try {
  if (!solution_.prints_answer()) doubt("its program is checked by tests, and prints no answer");
  if (changes_.size() > kMaxNumerals) doubt("it has more than {} numbers", kMaxNumerals);
  if (!varies_ && !same_answer(solution_.answer, old_answer_)) {
    doubt("its program no longer gives its answer");
  }
  rule_out_times_and_versions();
  const bool has_new_numbers = std::ranges::any_of(changes_, &Change::changed);
  if (pairing_.changes_telling_zeros()) {
    doubt("the zeros around a number may be what the question is about");
  }
  bind_texts();
  promote_operands();
  drop_idle_changes();
  const std::vector<Binding> bindings = likely_bindings();
  rule_out_hidden_numbers();
  Binding chosen = bindings.front();
  std::string answer = evaluate(chosen);
  for (const Binding& binding : std::span(bindings).subspan(1)) {
    const std::string other = evaluate(binding);
    if (same_answer(answer, other)) continue;
    const std::optional<Binding> in_order = binding_in_order();
    if (!in_order)
      doubt("equal numbers can be bound in ways that give {} and {}", excerpt(answer),
            excerpt(other));
    inferred_ = true;
    chosen = *in_order;
    answer = evaluate(chosen);
    break;
  }
  if (has_new_numbers) {
    rule_out_rivals(chosen, answer);
    rule_out_odd_count(answer);
    rule_out_constants(chosen);
  }
  const std::string explanation =
      fmt::format("Ran the program of {}{}.", solution_.id, describe(chosen));
  chosen.insert(chosen.end(), texts_.begin(), texts_.end());
  return {.answer = answer,
          .program = edited(solution_.task.program, chosen),
          .explanation = explanation,
          .inferred = inferred_};
} catch (const Doubt& doubt) {
  const bool fails_as_it_is = varies_ && old_answer_.empty();
  return {.explanation = fmt::format("Did not rebind {}: {}.", solution_.id, doubt.reason),
          .failure = fails_as_it_is ? Applied::Failure::NoData : doubt.failure};
}

void Rebinding::bind_texts() {
  for (const Replacement& value : pairing_.values) {
    if (!value.changed()) continue;
    const size_t before = texts_.size();
    for (const TextConstant& constant : analysis_.texts) {
      if (const auto text = value.value_for(constant.value)) {
        std::ranges::move(edits_for(constant, *text), std::back_inserter(texts_));
      }
    }
    if (texts_.size() == before)
      decline(fmt::format("it cannot take '{}'", excerpt(value.now.written)));
    std::vector<std::string> constants = analysis_.literals;
    for (const Parameter& parameter : analysis_.parameters) {
      if (std::ranges::none_of(changes_, [&](const Change& change) {
            return change.value_for(parameter).has_value();
          })) {
        constants.push_back(parameter.text);
      }
    }
    // A dictionary's key is there to be looked up.
    std::erase(constants, value.old.text);
    for (const std::string& constant : constants) {
      if (may_derive_from(constant, value.old)) {
        decline(fmt::format("its '{}' may have been worked out from {}", excerpt(constant),
                            excerpt(value.old.written)));
      }
    }
  }
}

/// A person may leave one of the question's numbers in the formula. If it is there once, and is no
/// common constant, that is where a new value goes.
void Rebinding::promote_operands() {
  for (const Change& change : changes_) {
    const double value = change.old.value;
    if (!change.changed() || !is_trusted() || is_a_common_constant(value) ||
        !those_for({change}, analysis_.parameters).empty() ||
        std::ranges::count(literals_, value, &Numeral::value) != 1)
      continue;
    const auto operand = std::ranges::find(analysis_.operands, value, &Parameter::value);
    if (operand == analysis_.operands.end()) continue;
    analysis_.parameters.push_back({"an operand", operand->text, value, operand->span});
    effective_.emplace_back();
    std::erase_if(literals_, [&](const Numeral& literal) { return literal.value == value; });
    inferred_ = true;
  }
}

/// A story may have a number that plays no part, like the length of a race whose winner is asked
/// for. If a person's program shows no trace of it, it may change freely.
void Rebinding::drop_idle_changes() {
  if (!is_trusted() || !solution_.file.empty() || !find_values(pairing_.known).empty()) return;
  std::vector<double> constants;
  constants.reserve(literals_.size() + analysis_.parameters.size());
  for (const Numeral& literal : literals_) constants.push_back(literal.value);
  for (const Parameter& parameter : analysis_.parameters) {
    if (those_for(changes_, {parameter}).empty()) constants.push_back(parameter.value);
  }
  for (Change& change : changes_) {
    // A formula may rest on 1 or 2 without showing it, as n + n does.
    if (!change.changed() || change.old.value <= 3 || change.old.hundredths ||
        in_literals(change.old) || !those_for({change}, analysis_.parameters).empty() ||
        analysis_.parameters.size() < 2)
      continue;
    const auto is_a_constant = [&](double derived) {
      return std::ranges::any_of(constants, [&](double constant) {
        return std::abs(derived - constant) <= 1e-9 * constant;
      });
    };
    if (std::ranges::any_of(derived_from(change, changes_), is_a_constant)) continue;
    change.now = change.old;
    inferred_ = true;
  }
}

/// A number that has changed may have a twin that has not, for which its parameter could stand as
/// well. Their order then decides.
std::vector<Rebinding::Binding> Rebinding::likely_bindings() try {
  return all_bindings();
} catch (const Doubt&) {
  const std::optional<Binding> in_order = binding_in_order();
  if (!in_order) throw;
  inferred_ = true;
  return {*in_order};
}

/// People name a question's numbers in the order in which it gives them, and those in digits sooner
/// than "one" or "twice". This is that binding, if the program's values follow that order in just
/// one way, and are not all equal.
std::optional<Rebinding::Binding> Rebinding::binding_in_order() {
  const std::vector<Parameter> parameters = those_for(changes_, analysis_.parameters);
  const auto values_differ = std::ranges::adjacent_find(parameters, std::not_equal_to(),
                                                        &Parameter::value) != parameters.end();
  if (!is_trusted() || !values_differ) return std::nullopt;
  std::vector<Change> plain = changes_;
  std::erase_if(plain, [](const Change& change) {
    return change.old.form != Numeral::Form::Digits && !change.changed();
  });
  std::optional<std::vector<Change>> partners = partners_in_order(parameters, plain);
  if (!partners) partners = partners_in_order(parameters, changes_);
  const auto is_left_out = [&](const Change& change) {
    return change.changed() && !contains(*partners, change);
  };
  if (!partners || std::ranges::any_of(changes_, is_left_out)) return std::nullopt;

  Binding binding;
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (!(*partners)[i].changed()) continue;
    const auto is_it = [&](const Parameter& one) {
      return one.span.begin == parameters[i].span.begin;
    };
    const auto place = std::ranges::find_if(analysis_.parameters, is_it);
    if (is_a_conversion(*place) || !is_effective(place - analysis_.parameters.begin())) {
      return std::nullopt;
    }
    binding.push_back({place->span, *(*partners)[i].value_for(*place)});
  }
  return binding;
}

/// Times and versions look like numbers, and do not count like them: 5:00 may come after 9:00, and
/// 3.10 comes after 3.9.
void Rebinding::rule_out_times_and_versions() const {
  for (const Change& change : changes_) {
    if (change.changed() &&
        (is_a_version(pairing_.known, change.old) || is_a_version(pairing_.asked, change.now))) {
      decline(fmt::format("{} may be a version, which is no number", change.old.text));
    }
  }
  const auto times_in = [&](std::string_view text, Value Replacement::* side) {
    std::vector<Value> times = find_values(text);
    std::erase_if(times, [&](const Value& time) {
      return time.type != Value::Type::Time ||
             std::ranges::any_of(pairing_.values, [&](const Replacement& value) {
               return (value.*side).overlaps(time);
             });
    });
    return times;
  };
  const std::vector<Value> old = times_in(pairing_.known, &Replacement::old);
  const std::vector<Value> now = times_in(pairing_.asked, &Replacement::now);
  if (std::ranges::equal(old, now, {}, &Value::text, &Value::text)) return;
  const bool knows_clocks = solution_.task.program.find("datetime") != std::string::npos;
  if (!keeps_clock_arithmetic(old, now) || (!knows_clocks && !parse_number(old_answer_))) {
    decline("its arithmetic may not hold for other times of day");
  }
}

/// `sides = 4` is no parameter, even if the question mentions 4 gates.
void Rebinding::rule_out_constants(const Binding& binding) const {
  for (const Parameter& parameter : analysis_.parameters) {
    if (std::ranges::none_of(
            binding, [&](const Edit& edit) { return edit.span.begin == parameter.span.begin; }))
      continue;
    Naming best = Naming::Constant;
    for (const Change& change : changes_) {
      if (!change.changed() || !change.value_for(parameter)) continue;
      best =
          std::min(best, naming_of(parameter, solution_.task.program, pairing_.known, change.old));
    }
    const std::string reason = fmt::format(
        "{} may be a constant that only happens to equal a number of the question", parameter.name);
    if (best == Naming::Constant) decline(reason);
    if (best == Naming::Unclear) doubt("{}", reason);
  }
}

Outcome Rebinding::run_with(Binding binding) {
  binding.insert(binding.end(), texts_.begin(), texts_.end());
  return python_.run(edited(solution_.task.program, std::move(binding)));
}

bool Rebinding::lacks_parameters(const Group& group) {
  // A model may name a number and then not use the name.
  const auto counts = [&](size_t parameter) { return is_trusted() || is_effective(parameter); };
  return std::ranges::count_if(group.parameters, counts) <
         std::ranges::count_if(
             group.changes, [&](size_t change) { return changes_[change].changed(); });
}

Choices Rebinding::choices() {
  if (!solution_.prints_answer() || changes_.size() > kMaxNumerals) return {};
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
  for (const Replacement& value : pairing_.values) {
    if (value.changed())
      text += fmt::format("{}'{}'", text.empty() ? " with " : ", ", excerpt(value.now.text));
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
      return change.value_for({.value = value}).has_value();
    });
    // Like the 7 others that each of 8 people greets. Prices are not counted off so.
    const bool is_one_off = std::ranges::any_of(changes_, [&](const Change& change) {
      return change.changed() && !change.old.is_price && std::abs(value - change.old.value) == 1;
    });
    const bool commonplace = value <= 2 ? value == std::floor(value)
                                        : trusted && !is_one_off &&
                                              ((value <= 12 && value == std::floor(value)) ||
                                               contains(conversion_factors(), value));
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
      const auto is_alike = [&](size_t other) { return changes_[other] == changes_[change]; };
      if (changes_[change].changed() && std::ranges::none_of(bound, is_alike)) {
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
  const Outcome outcome = run_with(binding);
  if (!outcome.ok()) doubt("its program fails on these values ({})", outcome.error);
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
  Binding bound = binding;
  bound.insert(bound.end(), texts_.begin(), texts_.end());
  const auto is_rival = [&](const Binding& slips) {
    return gives({}, slips, old_answer_) && !gives(bound, slips, answer);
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
  if (asks_for_a_count(pairing_.asked) && is_a_count(parse_number(old_answer_)) &&
      !is_a_count(parse_number(answer))) {
    refute(fmt::format("its program gives {}, which is no count", answer));
  }
}

}  // namespace kvgraft::knowledge
