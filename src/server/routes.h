#pragma once

#include <string>
#include <string_view>

#include "base/fields.h"
#include "kvgraft/knowledge.h"
#include "kvgraft/options.h"
#include "kvgraft/runtime.h"
#include "server/access.h"
#include "server/exchange.h"
#include "server/metrics.h"
#include "server/models.h"
#include "server/options.h"

namespace kvgraft::server {

/// Appended to the model's id, it names the model that answers from knowledge.
inline constexpr std::string_view kKnowledgeSuffix = "+knowledge";

/// What all requests share. Each part is immutable or thread-safe.
struct Service {
  const Options& options;
  const ServerOptions& settings;
  Host& host;
  const Models& models;
  Knowledge& knowledge;
  Metrics& metrics;
};

/// A request that has been let in.
struct Visit {
  const Service& service;
  const HttpRequest& http;
  const Caller& caller;
  std::string_view id;  ///< What stands in the path for the route's `{id}`.

  /// The body as JSON. Throws InvalidInput.
  Json json() const;
  /// The query string as an object. Values are numbers or flags where they read so, but for names.
  Json query() const;

  Call call() const {
    return {.tenant = caller.tenant,
            .cancel = http.cancel,
            .by = caller.name,
            .keep_prompts = service.settings.use_cache};
  }

  /// Keeps from an asker the words of rejected questions in these changes, which others asked.
  void hide_prompts(Json& changes) const;

  /// The model that the field `model` names. Refuses the one that answers from knowledge.
  Model plain_model(Fields& fields) const;
  Model default_model() const { return service.models.get("", http.cancel); }

  /// Logs, counts and secures a completion of `runtime`, or else of the default model. Throws if it
  /// was cancelled: it is then no answer.
  void account(const Completion& completion, Runtime* runtime = nullptr) const;
};

// openai/
HttpReply complete_chat(const Visit& visit);
HttpReply complete_text(const Visit& visit);
HttpReply create_response(const Visit& visit);
HttpReply embed(const Visit& visit);
HttpReply list_models(const Visit& visit);
HttpReply show_model(const Visit& visit);
HttpReply tokenize(const Visit& visit);
HttpReply detokenize(const Visit& visit);

// anthropic/
HttpReply create_message(const Visit& visit);
HttpReply count_message_tokens(const Visit& visit);
HttpReply anthropic_error_reply(const std::exception& error);

// flywheel.cpp
HttpReply learn(const Visit& visit);
HttpReply add(const Visit& visit);
HttpReply ask(const Visit& visit);
HttpReply call_deposit(const Visit& visit);
HttpReply evaluate(const Visit& visit);
HttpReply list_entries(const Visit& visit);
HttpReply show_entry(const Visit& visit);
HttpReply remove_entry(const Visit& visit);
HttpReply show_status(const Visit& visit);

// feedback.cpp
HttpReply confirm(const Visit& visit);
HttpReply reject(const Visit& visit);
HttpReply review(const Visit& visit);
HttpReply list_history(const Visit& visit);
HttpReply undo(const Visit& visit);

// rerank.cpp
HttpReply rerank(const Visit& visit);

// search.cpp
HttpReply search(const Visit& visit);

// static_files.cpp
HttpReply static_file(const Visit& visit);

}  // namespace kvgraft::server
