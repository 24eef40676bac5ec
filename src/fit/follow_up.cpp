#include "fit/follow_up.h"

#include "fit/call.h"
#include "library/terms.h"
#include "values/languages.h"

namespace kvgraft::knowledge {
namespace {

bool has_only_values(const Question& message, const Reading& reading, const Template& wording) {
  std::vector<Edit> values;
  for (const std::optional<Option>& option : reading) {
    const Span span = option ? Span{option->mention.span.begin, option->mention.end} : Span();
    if (option && option->mention.is_misspelled) return false;
    if (std::ranges::count(values, span, &Edit::span) == 0) values.push_back({span, " "});
  }
  const std::vector<std::string> known = search_words(wording.text);
  return std::ranges::all_of(
      search_words(edited(message.text(), values)), [&](const std::string& word) {
        return is_a_conjunction(fold(word)) || std::ranges::count(known, word) > 0;
      });
}

}  // namespace

bool may_follow_up(std::string_view message) {
  constexpr size_t kMostBytes = 200;
  constexpr size_t kMostWords = 12;
  return message.size() <= kMostBytes && search_words(message).size() <= kMostWords;
}

std::optional<Fit> follow_up(const Fit& last, Question& message, const Judge* judge) {
  Candidate candidate{last.deposit, last.signature, last.signature.question};
  // Free text stays as it was, and no value is taken for granted.
  std::erase_if(candidate.wording.holes, [&](const Hole& hole) {
    return last.signature.parameters[hole.parameter].is_free_text();
  });
  std::vector<Mention> names;
  for (const Parameter& parameter : last.signature.parameters)
    std::ranges::move(message.names(last.deposit, parameter), std::back_inserter(names));
  Grounding grounding(candidate, message, names, last.missing());
  if (!grounding.objection().empty()) return std::nullopt;
  std::optional<Reading> reading =
      call_on(candidate, grounding, message, judge != nullptr ? judge->reader : nullptr);
  if (!reading) return std::nullopt;
  for (std::optional<Option>& option : *reading) {
    if (option && option->mention.span.end == 0) option.reset();
  }
  if (std::ranges::none_of(*reading, [](const auto& option) { return option.has_value(); }))
    return std::nullopt;

  candidate.wording = last.signature.question;
  Fit fit = fit_of(candidate, *reading, message, Basis::Adapted, last.arguments);
  if (has_only_values(message, *reading, candidate.wording) ||
      (judge != nullptr && judge->finds_a_follow_up(last.restated, message.text(), fit.restated)))
    return fit;
  return std::nullopt;
}

}  // namespace kvgraft::knowledge
