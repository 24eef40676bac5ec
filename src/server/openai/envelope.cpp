#include "server/openai/envelope.h"

#include <ctime>

#include "base/json.h"
#include "server/settings.h"

namespace kvgraft::server {
namespace {

Json usage_of(const Usage& usage) {
  Json json = usage;
  json["completion_tokens"] = usage.decoded_tokens;
  json["total_tokens"] = usage.prompt_tokens + usage.decoded_tokens;
  json["prompt_tokens_details"] = {{"cached_tokens", usage.grafted_tokens}};
  return json;
}

}  // namespace

Envelope::Envelope(const Visit& visit, const Generation& generation, Kind kind, Model model)
    : visit_(visit), generation_(generation), kind_(kind), model_(std::move(model)) {
  const char* chat_object = is_stream() ? "chat.completion.chunk" : "chat.completion";
  header_ = {{"id", random_id(kind == Kind::Chat ? "chatcmpl-" : "cmpl-")},
             {"object", kind == Kind::Chat ? chat_object : "text_completion"},
             {"created", std::time(nullptr)},
             {"model", model_.id},
             {"system_fingerprint", model_.runtime->model().identity}};
}

Request Envelope::watched(Request request, size_t prompt_tokens) {
  request.on_wait = [this, prompt_tokens](size_t done) { wait(done, prompt_tokens); };
  request.on_step = [this, on_step = std::move(request.on_step)](const Step& step) {
    if (tokens_++ == 0) since_first_token_ = {};
    if (on_step) on_step(step);
  };
  return request;
}

void Envelope::wait(size_t done, std::optional<size_t> total) {
  if (!is_stream()) return;
  if (!generation_.streaming.progress || !total) return visit_.http.send_event("");
  const Json nothing = kind_ == Kind::Chat ? Json{{"delta", Json::object()}} : Json{{"text", ""}};
  const Json progress = {
      {"total", *total}, {"processed", done}, {"time_ms", since_start_.elapsed_ms()}};
  send_chunk(Json::array({indexed(nothing)}), {{"prompt_progress", progress}});
}

void Envelope::send(const Json& part) {
  if (!is_stream()) return;
  Json fields = Json::object();
  if (generation_.streaming.timings) {
    fields["timings"] = decode_speed(tokens_, since_first_token_.elapsed_ms());
  }
  send_chunk(Json::array({indexed(part)}), fields);
}

void Envelope::close(Json choice, const Completion& completion, const Json& facts) {
  visit_.account(completion, model_.runtime.get());
  Usage usage = completion.usage;
  // As with OpenAI, a prompt counts once however many choices it has. Work counts whenever done.
  if (index_ % generation_.choices != 0) usage.prompt_tokens = usage.grafted_tokens = 0;
  usage_ += usage;

  if (!choice.contains("finish_reason")) {
    choice["finish_reason"] = completion.finish == Finish::Length ? "length" : "stop";
  }
  Json all_facts =
      facts_of(completion, generation_.request_for(index_ % generation_.choices).sampling);
  all_facts.update(facts);
  if (index_ == 0) first_facts_ = all_facts;
  if (is_stream()) {
    send_chunk(Json::array({indexed(choice)}), all_facts);
  } else {
    if (index_ > 0) choice.update(all_facts);
    choices_.push_back(indexed(choice));
  }
  ++index_;
  tokens_ = 0;
  since_start_ = {};
}

HttpReply Envelope::finish() {
  Json fields = {{"usage", usage_of(usage_)}};
  fields.update(first_facts_);
  if (is_stream()) {
    if (generation_.streaming.usage) send_chunk(Json::array(), fields);
    return {.body = "[DONE]"};
  }
  if (choices_.size() > 1) choices_[0].update(first_facts_);
  Json reply = header_;
  reply["choices"] = std::move(choices_);
  reply.update(fields);
  return json_reply(reply);
}

Json Envelope::indexed(const Json& choice) const {
  Json result = {{"index", index_}};
  result.update(choice);
  result.emplace("logprobs", nullptr);
  result.emplace("finish_reason", nullptr);
  return result;
}

void Envelope::send_chunk(const Json& choices, const Json& fields) const {
  Json chunk = header_;
  chunk["choices"] = choices;
  if (generation_.streaming.usage) chunk["usage"] = nullptr;
  chunk.update(fields);
  visit_.http.send_event(dump_json(chunk));
}

}  // namespace kvgraft::server
