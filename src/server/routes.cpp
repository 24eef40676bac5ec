#include "server/routes.h"

#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/log.h"
#include "store/block.h"

namespace kvgraft::server {

Json Visit::json() const { return parse_json(http.body, "the request's body"); }

void Visit::throw_if_cancelled() const {
  if (!http.cancel.stop_requested()) return;
  throw HttpError(503, "cancelled", "the server is stopping, or the client left");
}

void Visit::account(const Completion& completion) const {
  service.metrics.count_completion(completion);
  const Usage& usage = completion.usage;
  const bool cancelled = completion.finish == Finish::Cancelled;
  log::info(
      "{}: grafted {}, computed {}, decoded {}{}{}", http.path, usage.grafted_tokens,
      usage.computed_tokens, usage.decoded_tokens,
      completion.diverged_at ? fmt::format("; diverged at token {}", *completion.diverged_at) : "",
      cancelled ? "; cancelled" : "");
  if (cancelled) throw_if_cancelled();
  // Once a client has its reply, a kill must lose no more than a block of it.
  if (usage.computed_tokens + usage.decoded_tokens > store::kBlockTokens) service.runtime.flush();
}

}  // namespace kvgraft::server
