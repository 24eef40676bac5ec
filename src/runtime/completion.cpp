#include "kvgraft/completion.h"

#include <cmath>
#include <nlohmann/json.hpp>

namespace kvgraft {
namespace {

double to_microsecond(double ms) { return std::round(ms * 1000) / 1000; }

std::string_view to_string(Finish finish) {
  switch (finish) {
    case Finish::EndOfText:
      return "end_of_text";
    case Finish::StopString:
      return "stop_string";
    case Finish::Length:
      return "length";
    case Finish::Cancelled:
      break;
  }
  return "cancelled";
}

}  // namespace

std::string_view to_string(Exactness exactness) {
  return exactness == Exactness::Portable ? "portable" : "pinned";
}

Usage& Usage::operator+=(const Usage& other) {
  prompt_tokens += other.prompt_tokens;
  grafted_tokens += other.grafted_tokens;
  computed_tokens += other.computed_tokens;
  decoded_tokens += other.decoded_tokens;
  drafted_tokens += other.drafted_tokens;
  return *this;
}

void to_json(Json& json, const Usage& usage) {
  json = {{"prompt_tokens", usage.prompt_tokens},
          {"grafted_tokens", usage.grafted_tokens},
          {"computed_tokens", usage.computed_tokens},
          {"decoded_tokens", usage.decoded_tokens},
          {"drafted_tokens", usage.drafted_tokens}};
}

void to_json(Json& json, const Timings& timings) {
  json = {{"load_ms", to_microsecond(timings.load_ms)},
          {"restore_ms", to_microsecond(timings.restore_ms)},
          {"prefill_ms", to_microsecond(timings.prefill_ms)},
          {"first_token_ms", to_microsecond(timings.first_token_ms)},
          {"decode_ms", to_microsecond(timings.decode_ms)}};
}

void to_json(Json& json, const Counters& counters) {
  json = {{"steps", counters.steps},
          {"batched_steps", counters.batched_steps},
          {"drafted_tokens", counters.drafted_tokens},
          {"accepted_tokens", counters.accepted_tokens},
          {"restored_tokens", counters.restored_tokens},
          {"hot_tokens", counters.hot_tokens}};
}

void to_json(Json& json, const Completion& completion) {
  json = {{"text", completion.text},
          {"tokens", completion.tokens},
          {"finish", to_string(completion.finish)},
          {"exactness", completion.exactness ? Json(to_string(*completion.exactness)) : Json()},
          {"device", completion.device.empty() ? Json() : Json(completion.device)},
          {"device_layers", completion.device_layers},
          {"logits_sha256", completion.logits_sha256 ? Json(*completion.logits_sha256) : Json()},
          {"usage", completion.usage},
          {"timings", completion.timings},
          {"counters", completion.counters}};
  if (completion.diverged_at) json["diverged_at"] = *completion.diverged_at;
}

}  // namespace kvgraft
