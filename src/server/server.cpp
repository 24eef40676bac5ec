#include "server/server.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <optional>

#include "base/http.h"
#include "base/log.h"
#include "base/size.h"
#include "base/text.h"
#include "kvgraft/hub.h"
#include "library/entry.h"
#include "runtime/recommended.h"
#include "server/access.h"
#include "server/listener.h"
#include "server/routes.h"

namespace kvgraft::server {
namespace {

/// Connections beyond the queue's, so that a full server can still refuse and report.
constexpr size_t kSpareConnections = 112;

enum class Gate {
  Open,    ///< Needs no key.
  Keyed,   ///< Needs a key, if any is configured.
  Queued,  ///< Also needs a place in the queue.
  // As the last two, for a curator alone.
  Curated,
  CuratedQueued,
};

struct Endpoint {
  std::string_view method;
  std::string_view pattern;  ///< A path, which may end in `{id}`.
  Gate gate;
  HttpReply (*handle)(const Visit&);
  HttpReply (*explain)(const std::exception&) = error_reply;

  /// What `path` has for `{id}`, or nothing if it is not this route's.
  std::optional<std::string_view> match(std::string_view path) const {
    const size_t fixed = pattern.find('{');
    if (fixed == pattern.npos) return path == pattern ? std::optional("") : std::nullopt;
    if (path.size() <= fixed || !path.starts_with(pattern.substr(0, fixed))) return std::nullopt;
    return path.substr(fixed);
  }
};

HttpReply health(const Visit& /*visit*/) { return {.body = R"({"status":"ok"})"}; }

HttpReply show_metrics(const Visit& visit) {
  return {.content_type = "text/plain; version=0.0.4", .body = visit.service.metrics.render()};
}

constexpr auto kEndpoints = std::to_array<Endpoint>({
    {"POST", "/v1/chat/completions", Gate::Queued, complete_chat},
    {"POST", "/v1/completions", Gate::Queued, complete_text},
    {"POST", "/v1/responses", Gate::Queued, create_response},
    {"POST", "/v1/embeddings", Gate::Queued, embed},
    {"POST", "/v1/rerank", Gate::Queued, rerank},
    {"POST", "/v1/reranking", Gate::Queued, rerank},
    {"POST", "/v1/messages", Gate::Queued, create_message, anthropic_error_reply},
    {"POST", "/v1/messages/count_tokens", Gate::Queued, count_message_tokens,
     anthropic_error_reply},
    {"GET", "/v1/models", Gate::Keyed, list_models},
    {"GET", "/v1/models/{id}", Gate::Keyed, show_model},
    {"POST", "/tokenize", Gate::Queued, tokenize},
    {"POST", "/detokenize", Gate::Queued, detokenize},
    {"POST", "/v1/learn", Gate::CuratedQueued, learn},
    {"POST", "/v1/add", Gate::CuratedQueued, add},
    {"POST", "/v1/ask", Gate::Queued, ask},
    {"POST", "/v1/call", Gate::Queued, call_deposit},
    {"POST", "/v1/eval", Gate::Queued, evaluate},
    {"POST", "/v1/search", Gate::Queued, search},
    {"POST", "/v1/confirm", Gate::Queued, confirm},
    {"POST", "/v1/reject", Gate::CuratedQueued, reject},
    {"GET", "/v1/review", Gate::Curated, review},
    {"POST", "/v1/review", Gate::CuratedQueued, review},
    {"GET", "/v1/history", Gate::Keyed, list_history},
    {"GET", "/v1/history/{id}", Gate::Keyed, list_history},
    {"POST", "/v1/history", Gate::Keyed, list_history},
    {"POST", "/v1/undo", Gate::Curated, undo},
    {"GET", "/v1/knowledge", Gate::Keyed, list_entries},
    {"GET", "/v1/knowledge/{id}", Gate::Keyed, show_entry},
    {"DELETE", "/v1/knowledge/{id}", Gate::Curated, remove_entry},
    {"GET", "/v1/status", Gate::Keyed, show_status},
    {"GET", "/health", Gate::Open, health},
    {"GET", "/metrics", Gate::Keyed, show_metrics},
    {"GET", "/", Gate::Open, static_file},
    {"GET", "/page.css", Gate::Open, static_file},
    {"GET", "/page.js", Gate::Open, static_file},
    {"GET", "/page/{id}", Gate::Open, static_file},
    {"GET", "/openapi.yaml", Gate::Open, static_file},
    // For a client whose base URL lacks the "/v1", or has it where none belongs.
    {"POST", "/chat/completions", Gate::Queued, complete_chat},
    {"POST", "/completions", Gate::Queued, complete_text},
    {"POST", "/responses", Gate::Queued, create_response},
    {"POST", "/embeddings", Gate::Queued, embed},
    {"POST", "/rerank", Gate::Queued, rerank},
    {"POST", "/reranking", Gate::Queued, rerank},
    {"GET", "/models", Gate::Keyed, list_models},
    {"GET", "/models/{id}", Gate::Keyed, show_model},
    {"GET", "/v1/health", Gate::Open, health},
});

const Endpoint* find_endpoint(const HttpRequest& request) {
  const auto* found = std::ranges::find_if(kEndpoints, [&](const Endpoint& endpoint) {
    return endpoint.method == request.method && endpoint.match(request.path);
  });
  return found == kEndpoints.end() ? nullptr : found;
}

HttpError no_endpoint(const HttpRequest& request) {
  const std::string path = excerpt(repair_utf8(request.path));
  for (const Endpoint& endpoint : kEndpoints) {
    if (!endpoint.match(request.path)) continue;
    return {405, "method_not_allowed", fmt::format("{} takes {}", path, endpoint.method)};
  }
  return {404, "not_found", fmt::format("there is no route {}; see /openapi.yaml", path)};
}

/// A place among the requests that run or wait.
class Place {
 public:
  Place(std::atomic<size_t>& taken, size_t places) : taken_(taken) {
    if (++taken_ <= places) return;
    --taken_;
    throw HttpError(429, "queue_full",
                    fmt::format("{} requests are running or waiting already; try again", places));
  }
  Place(const Place&) = delete;
  Place& operator=(const Place&) = delete;
  ~Place() { --taken_; }

 private:
  std::atomic<size_t>& taken_;
};

class Api : public Site {
 public:
  Api(const Service& service, const Access& access, size_t places)
      : service_(service), access_(access), places_(places) {}

  bool needs_user() const override { return access_.goes_by_user(); }

  void screen(const HttpRequest& request) override {
    access_.check_source(request);
    if (is_preflight(request)) return;
    const Endpoint* endpoint = find_endpoint(request);
    if (endpoint == nullptr) throw no_endpoint(request);
    if (endpoint->gate == Gate::Open) return;
    if (!access_.caller_of(request).curates && endpoint->gate >= Gate::Curated) {
      throw HttpError(403, "role_not_allowed",
                      "this takes a curator's key; an asker may ask, and propose by /v1/confirm");
    }
  }

  HttpReply answer(const HttpRequest& request) override {
    if (is_preflight(request)) return {.status = 204};
    const Endpoint& endpoint = *find_endpoint(request);
    std::optional<Place> place;
    if (endpoint.gate == Gate::Queued || endpoint.gate == Gate::CuratedQueued)
      place.emplace(service_.metrics.in_progress(), places_);
    const Caller anyone;
    return endpoint.handle(
        {.service = service_,
         .http = request,
         .caller = endpoint.gate == Gate::Open ? anyone : access_.caller_of(request),
         .id = *endpoint.match(request.path)});
  }

  HttpReply explain(const HttpRequest& request, const std::exception& error) override {
    const Endpoint* endpoint = find_endpoint(request);
    return endpoint != nullptr ? endpoint->explain(error) : error_reply(error);
  }

  Headers send_off(const HttpRequest& request, int status) override {
    const Endpoint* endpoint = find_endpoint(request);
    service_.metrics.count_request(endpoint != nullptr ? endpoint->pattern : "other", status);
    return access_.reply_headers(request);
  }

 private:
  static bool is_preflight(const HttpRequest& request) { return request.method == "OPTIONS"; }

  const Service& service_;
  const Access& access_;
  size_t places_;
};

/// Loads the default model, so that whatever is wrong with it or its sampling shows at the start.
void try_out(Host& host, const ServerOptions& server, const std::stop_token& stop) {
  const std::shared_ptr<Runtime> runtime = host.model({}, stop);
  runtime->open_store();
  runtime->generate(
      {.prompt = {{0}}, .max_tokens = 0, .sampling = server.sampling, .use_cache = false});

  const ModelInfo& model = runtime->model();
  const int parallel = host.options().model.parallel;
  log::info("{} requests of {} tokens at once take up to {} (see --parallel and -c)", parallel,
            model.context, format_size(parallel * model.slot_bytes));
  if (model.exactness == Exactness::Pinned) {
    log::info("requests share no batch at the pinned level: {}", model.pinned_reason);
  }
  if (!server.samples_as_recommended) runtime::warn_if_greedy(server.sampling, model);
}

}  // namespace

void serve(const Options& options, const ServerOptions& server, const std::stop_token& stop,
           const std::function<void(const std::string&)>& on_ready) {
  // Whatever is wrong with the flags shows now, not at the first request.
  const Access access(server, {options.tenant, knowledge::author_called(options.by)});
  Listener listener(server.host, server.port);
  if (!server.teacher.empty() && !http::is_url(server.teacher)) {
    pull_model(server.teacher, {.cancel = stop});
  }
  Host host(options);
  try_out(host, server, stop);
  const Models models(host, server);
  Knowledge knowledge(host);
  Metrics metrics;
  const Service service{.options = options,
                        .settings = server,
                        .host = host,
                        .models = models,
                        .knowledge = knowledge,
                        .metrics = metrics};
  const auto places = static_cast<size_t>(options.model.parallel) + server.queue;
  Api api(service, access, places);

  const bool is_v6 = server.host.find(':') != std::string::npos;
  const std::string url =
      fmt::format("http://{}:{}", is_v6 ? "[" + server.host + "]" : server.host, listener.port());
  listener.run(api, places + kSpareConnections, stop, [&] { on_ready(url); });
}

}  // namespace kvgraft::server
