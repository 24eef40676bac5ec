#include "deposits/body.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <ranges>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "library/words.h"
#include "tables/dataset.h"
#include "tables/rows.h"
#include "values/answers.h"
#include "values/numbers.h"
#include "values/numerals.h"
#include "values/units.h"

namespace kvgraft::knowledge {
namespace {

Cell cell_for(const Json& value) {
  if (value.is_number_integer()) return value.get<int64_t>();
  if (value.is_number()) return value.get<double>();
  return value.is_string() ? value.get<std::string>() : dump_json(value);
}

/// JSON's escapes are Python's too, so no value can end its string.
std::string literal_for(const Place& place, const std::string& text) {
  if (place.syntax == Place::Syntax::String) return dump_json(place.before + text + place.after);
  if (text.starts_with('[')) return text;
  if (text.find('e') != text.npos) return text;
  std::vector<std::string> numbers;
  for (const Numeral& numeral : find_digits(text)) numbers.push_back(numeral.text);
  if (place.syntax == Place::Syntax::DateParts) return fmt::format("{}", fmt::join(numbers, ", "));
  return text.starts_with('-') ? "(-" + numbers.at(0) + ")" : numbers.at(0);
}

Cell cell_for(const Place& place, const std::string& text) {
  if (place.syntax == Place::Syntax::String) return place.before + text + place.after;
  const double number = parse_number(text).value_or(0);
  const bool is_whole = place.syntax != Place::Syntax::Real && number == std::floor(number);
  const Json exact = Json::parse(text, nullptr, false);
  if (is_whole && exact.is_number_integer()) return exact.get<int64_t>();
  return is_whole && std::abs(number) < 1e15 ? Cell(static_cast<int64_t>(number)) : Cell(number);
}

Result failure(Result::Failure kind, const Deposit& deposit, std::string_view why) {
  return {.failure = kind, .explanation = fmt::format("{} gives no answer: {}.", deposit.id, why)};
}

std::string listed(const Signature& signature, const Arguments& arguments) {
  std::string text;
  for (size_t i = 0; i < arguments.size(); ++i) {
    text += fmt::format("{} {} = {}", i == 0 ? " with" : ",", signature.parameters[i].name,
                        excerpt(arguments[i]));
  }
  return text;
}

/// 130 children do not need 3.25 buses, though 120 needed 120 / 40.
bool spoils_a_count(const Deposit& deposit, std::string_view answer) {
  const auto is_a_count = [](std::optional<double> x) {
    return x && *x >= 0 && *x == std::floor(*x);
  };
  const std::string question = fold(deposit.question);
  const size_t at = question.rfind("how many");
  if (at == question.npos || !is_a_count(parse_number(deposit.answer)) ||
      is_a_count(parse_number(answer)))
    return false;
  constexpr size_t kNounWords = 5;
  const std::vector<std::string_view> words = split_words(std::string_view(question).substr(at));
  return std::ranges::none_of(words | std::views::take(kNounWords), [](std::string_view word) {
    return word == "times" || (word != "in" && unit_called(word) != nullptr);
  });
}

/// With 9:00 to 5:00, a program may add twelve hours that 9:00 to 11:00 must not get.
bool reorders_times(const Signature& signature, const Arguments& arguments) {
  std::optional<size_t> last;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Parameter& time = signature.parameters[i];
    if (time.type != Parameter::Type::Time || time.places.empty()) continue;
    if (last &&
        (signature.parameters[*last].example < time.example) != (arguments[*last] < arguments[i]))
      return true;
    last = i;
  }
  return false;
}

Result run_query(const Deposit& deposit, const Bound& bound, const Limits& limits) {
  Dataset::Result result = Dataset(deposit.path, limits).query(bound.code, bound.values);
  if (!result.error.empty()) {
    return failure(Result::Failure::Refusal, deposit,
                   fmt::format("its query fails on {}: {}", deposit.file, result.error));
  }
  return {.answer = text_of(result.rows),
          .code = deposit.body.code,
          .rows = std::move(result.rows),
          .columns = std::move(result.names),
          .notes = std::move(result.notes),
          .is_retyped = result.is_retyped};
}

Result run_program(const Deposit& deposit, const Signature& signature, const Arguments& arguments,
                   const Limits& limits) {
  using enum Result::Failure;
  Python python(limits);
  const std::string code = bound_body(deposit, signature, arguments).code;
  const Outcome outcome = python.run(code);
  if (!outcome.ok()) return failure(Refusal, deposit, outcome.error);
  const std::string answer = printed_answer(outcome.output, deposit.answer_lines());
  if (answer.empty()) return failure(Refusal, deposit, "its program prints nothing");
  if (answer.find("e+") != answer.npos && std::ranges::all_of(deposit.answer, is_digit))
    return failure(Doubt, deposit, "its program's floats lose digits on numbers this large");
  if (deposit.declared || deposit.verifier.by_person) return {.answer = answer, .code = code};

  if (spoils_a_count(deposit, answer))
    return failure(Doubt, deposit, fmt::format("its program gives {}, which is no count", answer));
  if (reorders_times(signature, arguments))
    return failure(Doubt, deposit, "its arithmetic may not hold for times in another order");
  for (const std::vector<Edit>& slips : signature.rivals) {
    const Outcome other = python.run(bound_body(deposit, signature, arguments, slips).code);
    if (same_answer(answer, printed_answer(other.output, deposit.answer_lines()))) continue;
    return failure(Doubt, deposit,
                   slips.front().text.empty()
                       ? "its program rounds where the verified numbers needed no rounding"
                       : fmt::format("its program would also have passed with {} in place of a {}",
                                     slips.front().text, slips.front().span.in(deposit.body.code)));
  }
  return {.answer = answer, .code = code};
}

}  // namespace

Bound with_variables(const Body& body, const Json& arguments) {
  Bound bound{body.code};
  std::string assignments;
  for (const auto& [name, value] : arguments.items()) {
    if (body.kind == Body::Kind::Query) bound.values[name] = cell_for(value);
    assignments += fmt::format("{} = {}\n", name, dump_json(value));
  }
  if (body.kind == Body::Kind::Query) return bound;
  const size_t future = body.code.rfind("from __future__");  // Python wants that line first.
  bound.code.insert(future == std::string::npos ? 0 : body.code.find('\n', future) + 1,
                    assignments);
  return bound;
}

Bound bound_body(const Deposit& deposit, const Signature& signature, const Arguments& arguments,
                 std::vector<Edit> slips) {
  if (deposit.declared) return with_variables(deposit.body, signature.json_of(arguments));
  Bound bound;
  for (size_t i = 0; i < arguments.size(); ++i) {
    for (const Place& place : signature.parameters[i].places) {
      const std::string text = spelled(arguments[i], place.spelling).value();
      if (deposit.is(Body::Kind::Query)) {
        const auto earlier = std::ranges::count_if(
            signature.parameters[i].places,
            [&](const Place& other) { return other.span.begin < place.span.begin; });
        const std::string name = fmt::format("{}_{}", signature.parameters[i].name, earlier);
        bound.values[name] = cell_for(place, text);
        slips.push_back({place.span, ':' + name});
      } else if (arguments[i] != signature.parameters[i].example) {
        slips.push_back({place.span, literal_for(place, text)});
      }
    }
  }
  bound.code = edited(deposit.body.code, std::move(slips));
  return bound;
}

Result run(const Deposit& deposit, const Signature& signature, const Arguments& arguments,
           Limits limits, bool may_run) try {
  using enum Result::Failure;
  if (!deposit.runs_afresh() && arguments == signature.example())
    return {.answer = deposit.told(), .code = deposit.body.code};
  if (auto lack = deposit.lack_of_file()) return {.failure = Refusal, .explanation = *lack};
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (const auto objection = objection_to(signature.parameters[i], arguments[i]))
      return failure(Refusal, deposit, *objection);
  }
  const bool is_a_query = deposit.is(Body::Kind::Query);
  if (!is_a_query && !may_run) {
    return deposit.runs_afresh()
               ? failure(Refusal, deposit, "its answer can change, and no program may run here")
               : failure(Doubt, deposit, "no program may run here");
  }
  limits.file = deposit.path;
  limits.family += deposit.owner();
  Result result = is_a_query ? run_query(deposit, bound_body(deposit, signature, arguments), limits)
                             : run_program(deposit, signature, arguments, limits);
  if (!deposit.correction.empty() && arguments == signature.example() &&
      result.answer == deposit.corrected_result)
    return {.answer = deposit.correction, .code = deposit.body.code};
  if (result.answer) {
    result.explanation = fmt::format("Ran the {} of {}{}.", is_a_query ? "query" : "program",
                                     deposit.id, listed(signature, arguments));
  }
  return result;
} catch (const Error& error) {
  if (!error.is_bad_input()) throw;
  return failure(Result::Failure::Refusal, deposit, error.what());
}

}  // namespace kvgraft::knowledge
