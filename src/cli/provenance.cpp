#include "cli/provenance.h"

#include <fmt/format.h>

#include <iostream>

#include "base/text.h"

namespace kvgraft::cli {

std::string citation(const std::optional<Source>& source) {
  if (!source) return "-";
  return source->location.empty() ? source->name : source->name + ", " + source->location;
}

std::string attribution(const Attestation& attestation) {
  return std::string(
      trim(fmt::format("{} {}", to_string(attestation.attested_by), excerpt(attestation.by))));
}

void print_notes(const std::vector<std::string>& notes) {
  constexpr size_t kShownBytes = 4000;
  std::cout.flush();
  for (const std::string& note : notes) std::cerr << "  " << excerpt(note, kShownBytes) << '\n';
}

namespace {

std::string provenance(const Answer& answer, Via via) {
  const Completion& completion = answer.completion;
  std::string line(to_string(answer.basis));
  if (answer.route.source) line += " from " + citation(answer.route.source);
  const bool is_a_guess_alone = answer.rows && !answer.route.source && !answer.route.nearest;
  if (is_a_guess_alone) line += ", by a query";
  if (!answer.route.source && via != Via::Bare && !is_a_guess_alone) {
    line += !answer.route.nearest    ? ", as nothing in the library is relevant"
            : answer.missing.empty() ? ", as the nearest deposit, " +
                                           citation(answer.route.nearest) + ", does not answer it"
                                     : ", as " + citation(answer.route.nearest) + " needs more";
  }
  line += answer.checked_by ? fmt::format("; verified by {}", to_string(*answer.checked_by))
                            : "; not verified";
  if (completion.finish == Finish::Length) line += "; cut off (see -n)";
  const Usage& usage = completion.usage;
  if (!completion.logits_sha256)
    return line + (usage.prompt_tokens > 0 ? "; only the judge ran" : "; no model ran");
  return line + fmt::format("; {} tokens grafted, {} computed, {} decoded", usage.grafted_tokens,
                            usage.computed_tokens, usage.decoded_tokens);
}

}  // namespace

void print_provenance(const Answer& answer, Via via) {
  constexpr size_t kShownBytes = 2000;
  print_notes(answer.notes);
  if (answer.restated && answer.basis != Basis::Recalled)
    std::cerr << "This answers: " << excerpt(*answer.restated, kShownBytes) << '\n';
  for (const Source& source : answer.sources) {
    std::cerr << (answer.sources.size() == 1 ? "The passage" : citation(source)) << " says: \""
              << excerpt(source.quote, kShownBytes) << "\"\n";
  }
  if (!answer.caution.empty() && answer.caution != answer.completion.text)
    std::cerr << answer.caution << '\n';
  std::cerr << '[' << provenance(answer, via) << "]\n";
}

}  // namespace kvgraft::cli
