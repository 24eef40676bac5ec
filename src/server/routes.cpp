#include "server/routes.h"

#include <nlohmann/json.hpp>

#include "base/cancel.h"
#include "base/json.h"
#include "base/log.h"

namespace kvgraft::server {

Json Visit::json() const { return parse_json(http.body, "the request's body"); }

void Visit::account(const Completion& completion) const {
  service.metrics.count_completion(completion);
  const Usage& usage = completion.usage;
  const bool cancelled = completion.finish == Finish::Cancelled;
  log::info(
      "{}: grafted {}, computed {}, decoded {}{}{}", http.path, usage.grafted_tokens,
      usage.computed_tokens, usage.decoded_tokens,
      completion.diverged_at ? fmt::format("; diverged at token {}", *completion.diverged_at) : "",
      cancelled ? "; cancelled" : "");
  if (cancelled) throw_if_cancelled(http.cancel);
  service.runtime.secure(completion);
}

}  // namespace kvgraft::server
