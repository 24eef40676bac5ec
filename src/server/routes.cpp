#include "server/routes.h"

#include <nlohmann/json.hpp>

#include "base/cancel.h"
#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"

namespace kvgraft::server {

Json Visit::json() const { return parse_json(http.body, "the request's body"); }

Json Visit::query() const {
  Json query = Json::object();
  for (const auto& [key, text] : http.query) {
    if (!is_utf8(key) || !is_utf8(text)) fail(ErrorKind::InvalidInput, "the query is not UTF-8");
    const bool is_scalar = key != "name" && key != "id" && text.find_first_of("[{\"") == text.npos;
    query[key] = is_scalar && Json::accept(text) ? Json::parse(text) : Json(text);
  }
  return query;
}

void Visit::hide_prompts(Json& changes) const {
  for (Json& change : changes) {
    if (!caller.curates && (change["before"] == "rejected" || change["after"] == "rejected"))
      change["question"] = nullptr;
  }
}

Model Visit::plain_model(Fields& fields) const {
  const std::string name = fields.string("model").value_or("");
  if (name.ends_with(kKnowledgeSuffix))
    fields.refuse("model", "answers from knowledge at /v1/chat/completions only");
  return service.models.get(name, http.cancel);
}

void Visit::account(const Completion& completion, Runtime* runtime) const {
  service.metrics.count_completion(completion);
  const Usage& usage = completion.usage;
  const bool cancelled = completion.finish == Finish::Cancelled;
  log::info(
      "{}: grafted {}, computed {}, decoded {}{}{}", http.path, usage.grafted_tokens,
      usage.computed_tokens, usage.decoded_tokens,
      completion.diverged_at ? fmt::format("; diverged at token {}", *completion.diverged_at) : "",
      cancelled ? "; cancelled" : "");
  if (cancelled) throw_if_cancelled(http.cancel);
  if (runtime != nullptr) return runtime->secure(completion);
  if (completion.exactness) default_model().runtime->secure(completion);
}

}  // namespace kvgraft::server
