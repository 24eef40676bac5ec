#include "learning/solver.h"

#include <algorithm>
#include <mutex>
#include <nlohmann/json.hpp>

#include "base/cancel.h"
#include "base/environment.h"
#include "base/error.h"
#include "base/http.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"

namespace kvgraft::knowledge {
namespace {

/// A small model that has not finished by then is repeating itself.
constexpr size_t kMaxLocalTokens = 512;

class LocalSolver : public Solver {
 public:
  /// An empty `teacher` is the session's own model.
  LocalSolver(Session& session, std::string teacher)
      : session_(session), teacher_(std::move(teacher)) {}

  std::string name() override {
    return teacher_.empty() ? session_.options().model.name : teacher_;
  }
  bool is_repeatable() const override { return true; }

  Draft write(const Dialogue& dialogue, uint32_t seed, size_t max_tokens) override {
    Runtime& runtime = teacher_.empty() ? session_.runtime() : session_.teacher(teacher_);
    Request request = session_.request();
    request.sampling = sampling_for(seed);
    request.max_tokens = static_cast<int>(std::min(max_tokens, kMaxLocalTokens));
    request = request_for(runtime, dialogue, std::move(request));
    // Nobody asks for a failed try again, and its text would outlive the deposit's removal.
    request.most_captured = request.owner ? request.owner->tokens : 0;
    if (request.prompt.tokens.size() >= runtime.model().context) return {.cut_off = true};
    const Completion completion = runtime.generate(request);
    throw_if_cancelled(request.cancel);
    return {code_in(dialogue.opening + completion.text), completion.finish == Finish::Length,
            completion.usage, std::string(without_thoughts(completion.text))};
  }

 private:
  Session& session_;
  std::string teacher_;
};

/// The URL under which "/chat/completions" lies, from any of the ways that people write it.
std::string base_url(std::string url) {
  while (url.ends_with('/')) url.pop_back();
  constexpr std::string_view kRoute = "/chat/completions";
  if (url.ends_with(kRoute)) return url.substr(0, url.size() - kRoute.size());
  return std::ranges::count(url, '/') == 2 ? url + "/v1" : url;
}

class RemoteSolver : public Solver {
 public:
  RemoteSolver(Session& session, const LearnOptions& options)
      : session_(session), url_(base_url(options.teacher)), model_(options.teacher_model) {}

  std::string name() override { return fmt::format("{} at {}", model(), http::redact(url_)); }
  bool is_repeatable() const override { return false; }

  Draft write(const Dialogue& dialogue, uint32_t seed, size_t max_tokens) override {
    const http::Response response =
        send("/chat/completions", dump_json({
                                      {"model", model()},
                                      {"messages", messages_of(dialogue)},
                                      {"max_tokens", max_tokens},
                                      {"temperature", sampling_for(seed).temperature},
                                      {"seed", seed},
                                  }));
    if (!response.ok()) {
      fail(ErrorKind::Io, "the teacher at {} answered with status {}: {}", http::redact(url_),
           response.status, excerpt(response.body, 200));
    }
    try {
      return draft_of(try_parse_json(response.body).value_or(Json()));
    } catch (const Json::exception&) {
      fail(ErrorKind::Io, "the teacher at {} sent no chat completion: {}", http::redact(url_),
           excerpt(response.body));
    }
  }

 private:
  /// The protocol cannot start a reply, so its opening becomes part of the request.
  static Json messages_of(const Dialogue& dialogue) {
    std::vector<Message> messages = dialogue.messages;
    if (const std::string code = code_in(dialogue.opening); !trim(code).empty()) {
      messages.back().content += "\n" + fenced(code);
    }
    messages.front().content += dialogue.advice;
    Json json = Json::array();
    for (const Message& message : messages) {
      json.push_back({{"role", message.role}, {"content", message.content}});
    }
    return json;
  }

  static Draft draft_of(const Json& reply) {
    const Json& choice = reply.at("choices").at(0);
    const Json& content = choice.at("message").at("content");
    const std::string text = content.is_null() ? "" : content.get<std::string>();
    const Json finish = choice.value("finish_reason", Json());
    Draft draft{code_in(text), finish == "length" || finish == "content_filter"};
    draft.reply = without_thoughts(text);
    const Json usage = reply.value("usage", Json());
    const auto count = [&](const char* key, size_t guess) {
      return usage.contains(key) && usage[key].is_number_unsigned() ? usage[key].get<uint32_t>()
                                                                    : guess;
    };
    draft.usage.prompt_tokens = draft.usage.computed_tokens = count("prompt_tokens", 0);
    draft.usage.decoded_tokens = count("completion_tokens", text.size() / 4);
    return draft;
  }

  const std::string& model() {
    if (model_.empty()) {
      const Json list = try_parse_json(send("/models", "").body).value_or(Json());
      const Json::json_pointer first("/data/0/id");
      model_ = list.contains(first) && list[first].is_string() ? list[first].get<std::string>()
                                                               : "default";
    }
    return model_;
  }

  http::Response send(std::string_view route, const std::string& body) {
    return client_.send({.method = body.empty() ? "GET" : "POST",
                         .url = url_ + std::string(route),
                         .headers = {{"Content-Type", "application/json"}},
                         .body = body,
                         .bearer_token = teacher_key(url_),
                         .max_bytes = uint64_t{4} << 20,
                         .stall_timeout = std::chrono::minutes(10),
                         .cancel = session_.request().cancel});
  }

  Session& session_;
  std::string url_;
  std::string model_;
  http::Client client_;
};

}  // namespace

std::unique_ptr<Solver> own_solver(Session& session) {
  return std::make_unique<LocalSolver>(session, "");
}

std::unique_ptr<Solver> teacher_solver(Session& session, const LearnOptions& options) {
  if (http::is_url(options.teacher)) {
    return std::make_unique<RemoteSolver>(session, options);
  }
  return std::make_unique<LocalSolver>(session, options.teacher);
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

Sampling sampling_for(uint32_t seed) {
  if (seed == 0) return {};
  return {.temperature = 0.75F, .seed = seed, .top_k = 40, .top_p = 0.95F};
}

}  // namespace kvgraft::knowledge
