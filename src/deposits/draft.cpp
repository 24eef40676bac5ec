#include "deposits/draft.h"

#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/text.h"
#include "deposits/body.h"
#include "deposits/sql.h"
#include "library/words.h"
#include "values/answers.h"
#include "values/mentions.h"
#include "values/numbers.h"
#include "values/numerals.h"

namespace kvgraft::knowledge {
namespace {

/// The words of a variable or of an expression, as the name of a parameter.
std::string name_after(std::string_view code, bool is_query) {
  std::vector<std::string_view> words = split_words(code);
  // Of `lower(name)` that is the last, and of `first || last` both.
  if (is_query && words.size() > 1 && code.find('|') == code.npos)
    words.erase(words.begin(), words.end() - 1);
  std::string name = fmt::format("{}", fmt::join(words, "_"));
  if (is_query) name = fold_case(name);
  return name.empty() || is_digit(name[0]) ? "" : name;
}

}  // namespace

SignatureDraft::SignatureDraft(const Deposit& of, const Limits& limits)
    : deposit(of),
      question(of.question),
      mentions(find_mentions(question, today_or(""))),
      python_(limits) {
  std::erase_if(mentions, [](const Mention& mention) { return mention.is_relative; });
  signature.question.text = deposit.question;
  if (is_query()) {
    analysis.literals = literals_of_query(deposit.body.code);
  } else {
    analysis = python_.analyse(deposit.body.code);
    usual_output = output({}, {});
  }
}

std::optional<Place> SignatureDraft::place_of(const Literal& literal, std::string_view value,
                                              Place::Spelling spelling) const {
  const std::optional<std::string> text = spelled(value, spelling);
  if (!text) return std::nullopt;
  Place place{literal.span, spelling};
  if (literal.kind == Literal::Kind::Number) {
    if (literal.text.find('.') != std::string::npos) place.syntax = Place::Syntax::Real;
    const bool is_equal = parse_number(*text) && parse_number(*text) == parse_number(literal.text);
    return is_equal ? std::optional(place) : std::nullopt;
  }
  if (literal.kind != Literal::Kind::String) {
    if (literal.kind == Literal::Kind::Date) place.syntax = Place::Syntax::DateParts;
    return literal.text == *text ? std::optional(place) : std::nullopt;
  }
  const size_t at = literal.text.find(*text);
  if (at == std::string::npos) return std::nullopt;
  place.syntax = Place::Syntax::String;
  place.before = literal.text.substr(0, at);
  place.after = literal.text.substr(at + text->size());
  // A query may hold it as in '-30 days' or '2025%', and any code a date with a time after it.
  const bool has_a_time =
      parse_day(*text) && place.before.empty() && place.after.find_first_of(" T") == 0;
  const bool stands_apart = is_query() && !has_words(place.before) &&
                            place.after.find_first_of(" %-") == 0 &&
                            std::ranges::none_of(place.after, is_digit);
  return literal.text == *text || has_a_time || stands_apart ? std::optional(place) : std::nullopt;
}

std::vector<Place> SignatureDraft::places_of(std::string_view value,
                                             Place::Spelling spelling) const {
  std::vector<Place> places;
  for (const Literal& literal : analysis.literals) {
    if (auto place = place_of(literal, value, spelling)) places.push_back(std::move(*place));
  }
  return places;
}

bool SignatureDraft::is_free(Span span) const {
  return std::ranges::none_of(signature.question.holes,
                              [&](const Hole& hole) { return hole.span.overlaps(span); });
}

void SignatureDraft::add(Parameter parameter, std::span<const Mention> holes) {
  for (const Place& place : parameter.places) {
    const auto literal = std::ranges::find(analysis.literals, place.span, &Literal::span);
    const bool is_whole = parameter.type == Parameter::Type::Number || parameter.places.size() == 1;
    if (literal != analysis.literals.end() && (is_query() ? parameter.name.empty() : is_whole) &&
        !name_after(literal->name, is_query()).empty()) {
      parameter.name = name_after(literal->name, is_query());
    }
    std::erase_if(analysis.literals,
                  [&](const Literal& other) { return other.span.overlaps(place.span); });
  }
  if (parameter.name == "name" && !parameter.columns.empty())
    parameter.name = name_after(parameter.columns[0].table, true);
  const std::string stem = parameter.name.empty() ? "value" : parameter.name;
  parameter.name = stem;
  for (int count = 2;
       std::ranges::count(signature.parameters, parameter.name, &Parameter::name) > 0; ++count)
    parameter.name = fmt::format("{}_{}", stem, count);
  for (const Mention& hole : holes)
    signature.question.holes.push_back({signature.parameters.size(), hole.span, hole.end});
  signature.parameters.push_back(std::move(parameter));
}

void SignatureDraft::doubt(const Mention& mention, std::string_view why) {
  signature.doubts.push_back(
      fmt::format("{} is no parameter, since {}", excerpt(mention.span.in(deposit.question)), why));
}

std::optional<std::string> SignatureDraft::output(std::vector<Parameter> parameters,
                                                  const Arguments& values,
                                                  std::vector<Edit> edits) {
  const Signature trial{std::move(parameters)};
  const Outcome outcome = python_.run(bound_body(deposit, trial, values, std::move(edits)).code);
  has_timed_out = outcome.timed_out;
  if (!outcome.ok()) return std::nullopt;
  return printed_answer(outcome.output, deposit.answer_lines());
}

}  // namespace kvgraft::knowledge
