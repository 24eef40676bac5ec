#include "cli/provenance.h"

#include <fmt/format.h>

namespace kvgraft::cli {

std::string citation(const std::optional<Source>& source) {
  if (!source) return "-";
  return source->location.empty() ? source->name : source->name + ", " + source->location;
}

std::string provenance(const Answer& answer, Via via) {
  const Completion& completion = answer.completion;
  std::string line(to_string(answer.basis));
  if (answer.route.source) line += " from " + citation(answer.route.source);
  if (!answer.route.source && via != Via::Bare) {
    line += answer.route.nearest ? ", as the nearest deposit, " + citation(answer.route.nearest) +
                                       ", does not answer it"
                                 : ", as nothing in the library is relevant";
  }
  line += answer.checked_by ? fmt::format("; verified by {}", to_string(*answer.checked_by))
                            : "; not verified";
  if (completion.finish == Finish::Length) line += "; cut off (see -n)";
  if (!completion.logits_sha256) return line + "; no model ran";
  const Usage& usage = completion.usage;
  return line + fmt::format("; {} tokens grafted, {} computed, {} decoded", usage.grafted_tokens,
                            usage.computed_tokens, usage.decoded_tokens);
}

}  // namespace kvgraft::cli
