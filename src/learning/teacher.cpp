#include "learning/teacher.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <nlohmann/json.hpp>
#include <set>

#include "base/environment.h"
#include "base/error.h"
#include "base/http.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "learning/local_solver.h"
#include "learning/reply.h"
#include "values/answers.h"

namespace kvgraft::knowledge {
namespace {

constexpr const char* kOldLimit = "max_tokens";
constexpr const char* kNewLimit = "max_completion_tokens";
constexpr size_t kLeastLimit = 256;

/// What this process has learned of a server. No two take the same fields, and each names those
/// that it refuses.
struct Habits {
  std::string model;
  std::set<std::string> refused;
  bool has_answered = false;
};

/// The URL under which "/chat/completions" lies, from any of the ways that people write it.
std::string base_url(std::string url) {
  while (url.ends_with('/')) url.pop_back();
  for (const std::string_view route : {"/chat/completions", "/messages", "/responses"}) {
    if (url.ends_with(route)) return url.substr(0, url.size() - route.size());
  }
  return std::ranges::count(url, '/') == 2 ? url + "/v1" : url;
}

bool names_field(std::string_view complaint, std::string_view field) {
  for (size_t at = 0; (at = complaint.find(field, at)) != complaint.npos; ++at) {
    if (at == 0 || complaint[at - 1] != '_') return true;
  }
  return false;
}

/// The protocol cannot start a reply, so its opening becomes part of the request.
Json messages_of(const Dialogue& dialogue) {
  std::vector<Message> messages = dialogue.messages;
  if (const std::string code = opened_code(dialogue.opening); !trim(code).empty())
    messages.back().content += "\n" + fenced(code);
  messages.front().content += dialogue.advice;
  Json json = Json::array();
  for (const Message& message : messages)
    json.push_back({{"role", message.role}, {"content", message.content}});
  return json;
}

/// The fields that a request can do without. The switch for thoughts is OpenAI's and Gemini's, then
/// vLLM's and llama-server's, then Anthropic's.
Json wishes_of(const Order& order, size_t limit) {
  Json wishes = {{"seed", order.seed}};
  const bool reasons = order.reasoning == Reasoning::On;
  if (!reasons) wishes["temperature"] = sampling_for(order.seed).temperature;
  if (order.reasoning == Reasoning::Auto) return wishes;
  wishes["reasoning_effort"] = reasons ? "high" : "none";
  wishes["chat_template_kwargs"] = {{"enable_thinking", reasons}};
  constexpr size_t kLeastThoughts = 1024;
  if (reasons && limit > kLeastThoughts)
    wishes["thinking"] = {{"type", "enabled"},
                          {"budget_tokens", std::max(kLeastThoughts, limit * 3 / 4)}};
  return wishes;
}

Draft draft_of(const Json& reply, size_t limit) {
  const Json& choice = reply.at("choices").at(0);
  const Json content = choice.value("message", Json::object()).value("content", Json());
  std::string text = content.is_string() ? content.get<std::string>() : "";
  for (const Json& part : content.is_array() ? content : Json::array()) {
    if (part.value("type", "") == "text") text += part.at("text").get<std::string>();
  }
  Draft draft{.reply = std::string(without_thoughts(text))};

  const Json usage = reply.value("usage", Json());
  const auto count = [&](const char* key, size_t guess) -> size_t {
    return usage.contains(key) && usage[key].is_number_unsigned() ? usage[key].get<uint32_t>()
                                                                  : guess;
  };
  const size_t prompt = draft.usage.prompt_tokens = draft.usage.computed_tokens =
      count("prompt_tokens", 0);
  // Gemini counts thoughts in the total alone.
  draft.usage.decoded_tokens = std::max(count("completion_tokens", text.size() / 4),
                                        std::max(count("total_tokens", 0), prompt) - prompt);

  const Json finish = choice.value("finish_reason", Json());
  draft.ran_out = finish == "length";
  if (!draft.ran_out) draft.boxed = boxed_answer(draft.reply).value_or("");
  if (draft.ran_out) {
    const bool has_only_thoughts = trim(draft.reply).empty() || trim(draft.reply).starts_with('<');
    draft.failure = fmt::format(
        fmt::runtime(has_only_thoughts
                         ? "the teacher's reasoning used up its {} tokens; see --token-budget"
                         : "the teacher's reply was cut off at {} tokens; see --token-budget"),
        limit);
  } else if (finish == "content_filter" || finish == "refusal") {
    draft.failure = "the teacher's filter cut off its reply";
  }
  return draft;
}

class RemoteSolver : public Solver {
 public:
  RemoteSolver(Session& session, const std::string& url, const std::string& model, Watch watch)
      : Solver(session, std::move(watch)), url_(base_url(url)), key_(url_ + ' ' + model) {
    const std::scoped_lock lock(mutex_);
    habits_ = known_.try_emplace(key_, Habits{model}).first->second;
  }

  std::string name() override { return fmt::format("{} at {}", model(), http::redact(url_)); }
  bool is_local() const override { return false; }
  bool can_reason() override { return true; }

 private:
  Usage prepare(std::span<const Order* const> /*orders*/) override {
    model();
    return {};
  }

  Draft compose(const Order& order, const std::stop_token& cancel,
                std::atomic<size_t>& decoded) override try {
    size_t limit = order.max_tokens;
    http::Response response;
    do {
      Json body = wishes_of(order, limit);
      for (const std::string& field : habits_.refused) body.erase(field);
      body.update({{"model", habits_.model},
                   {"messages", messages_of(order.dialogue)},
                   {habits_.refused.contains(kOldLimit) ? kNewLimit : kOldLimit, limit}});
      try {
        response = send("/chat/completions", dump_json(body), limit, cancel);
      } catch (const Error& error) {
        // A server that has never answered is more likely misnamed than down.
        if (error.kind() != ErrorKind::Io || !habits_.has_answered || cancel.stop_requested())
          throw;
        return lost(error.what());
      }
    } while (gives_way(response, order, limit));
    if (!response.ok()) return lost_to(response);

    const Draft draft = draft_of(try_parse_json(response.body).value_or(Json()), limit);
    decoded += draft.usage.decoded_tokens;
    habits_.has_answered = true;
    const std::scoped_lock lock(mutex_);
    known_[key_] = habits_;
    return draft;
  } catch (const Json::exception&) {
    return lost(fmt::format("the teacher at {} sent no chat completion", http::redact(url_)));
  }

  /// Changes the next request in the way that a refusal asks for. False if it asks for none.
  bool gives_way(const http::Response& response, const Order& order, size_t& limit) {
    if (response.status != 400 && response.status != 422) return false;
    const size_t refused = habits_.refused.size();
    const Json wishes = wishes_of(order, limit);
    for (const auto& [field, value] : wishes.items()) {
      if (names_field(response.body, field)) habits_.refused.insert(field);
    }
    if (names_field(response.body, kNewLimit)) habits_.refused.insert(kOldLimit);
    if (habits_.refused.size() > refused) return true;
    // The limit is above the model's own, or does not fit its context beside the prompt.
    const bool may_shrink = limit > kLeastLimit && says(response, "tokens");
    if (may_shrink) limit /= 2;
    return may_shrink;
  }

  /// Throws if the failure would repeat for every task.
  Draft lost_to(const http::Response& response) const {
    const std::string cause =
        fmt::format("the teacher at {} answered with status {}: {}", http::redact(url_),
                    response.status, excerpt(response.body, 200));
    // Gemini refuses a key, and Anthropic an empty account, with a 400.
    if (response.status == 401 || response.status == 403 || says(response, "API key"))
      fail(ErrorKind::Io, "{}; see KVGRAFT_TEACHER_KEY", cause);
    if (response.status == 404 || response.status < 400)
      fail(ErrorKind::Io, "{}; see --teacher and --teacher-model", cause);
    if (is_out_of_credit(response)) fail(ErrorKind::Io, "{}", cause);
    return lost(cause);
  }

  static Draft lost(std::string cause) { return {.failure = std::move(cause), .is_lost = true}; }

  static bool is_out_of_credit(const http::Response& response) {
    return response.status == 402 || says(response, "insufficient_quota") ||
           says(response, "credit balance");
  }

  static bool says(const http::Response& response, std::string_view words) {
    return response.body.find(words) != std::string::npos;
  }

  std::string model() override {
    if (habits_.model.empty()) {
      const Json list =
          try_parse_json(send("/models", "", 0, session().request().cancel).body).value_or(Json());
      const Json::json_pointer first("/data/0/id");
      habits_.model = list.contains(first) && list[first].is_string()
                          ? list[first].get<std::string>()
                          : "default";
    }
    return habits_.model;
  }

  http::Response send(std::string_view route, const std::string& body, size_t tokens,
                      const std::stop_token& cancel) {
    // A rate is counted by the minute, so a busy server gets that long. A broken one does not.
    const auto gives_up = [](const http::Response& response, int retries) {
      const bool is_busy =
          response.status == 429 || response.status == 503 || response.status == 529;
      return is_out_of_credit(response) || (!is_busy && retries >= 2);
    };
    return client_.send({.method = body.empty() ? "GET" : "POST",
                         .url = url_ + std::string(route),
                         .headers = {{"Content-Type", "application/json"}},
                         .body = body,
                         .bearer_token = teacher_key(url_),
                         // Nothing comes until the reply is whole, and a server may be slow.
                         .stall_timeout = std::chrono::seconds(600 + tokens / 2),
                         .retries = 6,
                         .backoff = std::chrono::seconds(1),
                         .longest_pause = std::chrono::minutes(5),
                         .gives_up = gives_up,
                         .cancel = cancel});
  }

  static inline std::mutex mutex_;
  static inline std::map<std::string, Habits> known_;  // By `key_`.

  const std::string url_;
  const std::string key_;
  Habits habits_;  // Its orders come one at a time.
  http::Client client_;
};

}  // namespace

std::unique_ptr<Solver> teacher_solver(Session& session, const std::string& teacher,
                                       const std::string& model, Watch watch) {
  if (!http::is_url(teacher)) return local_solver(session, teacher, std::move(watch));
  return std::make_unique<RemoteSolver>(session, teacher, model, std::move(watch));
}

std::string teacher_key(std::string_view url) {
  if (auto key = environment("KVGRAFT_TEACHER_KEY")) return *key;
  const std::optional<std::string> key = environment("OPENAI_API_KEY");
  if (!key) return "";
  const std::string origin = fold_case(url.substr(0, url.find('/', url.find("//") + 2)));
  if (origin == "https://api.openai.com" || origin == "https://api.openai.com:443") return *key;
  static std::once_flag warned;
  std::call_once(warned, [&] {
    log::warn("OPENAI_API_KEY is sent to OpenAI alone; if {} needs a key, set KVGRAFT_TEACHER_KEY",
              http::redact(url));
  });
  return "";
}

}  // namespace kvgraft::knowledge
