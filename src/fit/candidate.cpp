#include "fit/candidate.h"

#include <fmt/format.h>

#include "base/text.h"

namespace kvgraft::knowledge {

std::vector<std::string> Fit::missing() const {
  std::vector<std::string> names;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i].empty()) names.push_back(signature.parameters[i].name);
  }
  return names;
}

void take_argument(Fit& fit, size_t parameter, const Option& option, std::string_view question) {
  const Mention& mention = option.mention;
  fit.arguments[parameter] = option.is_ambiguous ? "" : option.value;
  fit.depends_on_today |= mention.is_relative;
  const std::string written = excerpt(
      Span{mention.span.begin, option.is_converted ? mention.end : mention.span.end}.in(question));
  if (option.is_ambiguous) {
    fit.ambiguous.push_back(
        fmt::format("Does {} mean {} or {}?", written, mention.value, mention.rival));
  } else if (option.is_converted || mention.is_relative || mention.is_misspelled) {
    const std::string unit =
        option.is_converted ? " " + fit.signature.parameters[parameter].unit : "";
    fit.notes.push_back(fmt::format("Read {} as {}{}.", written, excerpt(option.value), unit));
  }
}

Fit fit_of(const Candidate& candidate, const Reading& reading, const Question& question,
           Basis basis, const Arguments& defaults) {
  const Signature& signature = candidate.signature;
  Fit fit{candidate.deposit, signature, defaults, basis};
  fit.arguments.resize(signature.parameters.size());
  std::vector<Edit> own_values;
  for (size_t i = 0; i < reading.size(); ++i) {
    const Hole* own = signature.question.hole_of(i);
    if (own == nullptr) fit.arguments[i] = signature.parameters[i].example;
    if (!reading[i] || own == nullptr) continue;
    const Option& option = *reading[i];
    const Mention& mention = option.mention;
    take_argument(fit, i, option, question.text());
    const Span with_unit{mention.span.begin, option.is_converted ? mention.end : mention.span.end};
    const Span own_span{own->span.begin, option.is_converted ? own->end : own->span.end};
    const auto is_taken = [&](const Edit& edit) { return edit.span.overlaps(with_unit); };
    if (with_unit.end > with_unit.begin && std::ranges::none_of(own_values, is_taken))
      own_values.push_back({with_unit, std::string(own_span.in(signature.question.text))});
  }
  fit.restated = signature.restated(candidate.wording, fit.arguments);
  if (defaults.empty()) fit.pattern = edited(question.text(), std::move(own_values));
  return fit;
}

}  // namespace kvgraft::knowledge
