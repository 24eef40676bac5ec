#include "server/settings.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <climits>
#include <limits>
#include <nlohmann/json.hpp>
#include <random>
#include <ranges>

#include "runtime/recommended.h"

namespace kvgraft::server {
namespace {

constexpr size_t kMaxStrings = 64;
constexpr size_t kMaxStringBytes = 1024;

// Features that we lack, each with the value that turns it off.
constexpr std::string_view kNeutral = R"({
  "best_of": 1, "suffix": "", "modalities": ["text"],
  "typical_p": 1, "tfs_z": 1, "top_a": 0, "top_n_sigma": -1, "min_keep": 0, "min_tokens": 0,
  "mirostat": 0, "dynatemp_range": 0, "xtc_probability": 0,
  "n_probs": 0, "post_sampling_probs": false, "reasoning_budget": -1,
  "lora": [], "verbose": false, "samplers": ["penalties", "dry", "top_n_sigma", "top_k", "typ_p",
  "top_p", "min_p", "xtc", "temperature"],
  "no_stop_trim": false, "include_stop_str_in_output": false, "stop_token_ids": [],
  "skip_special_tokens": true, "spaces_between_special_tokens": true,
  "continue_final_message": false, "return_hidden_states": false, "return_token_ids": false,
  "separate_reasoning": true, "stream_reasoning": true, "include_reasoning": true,
  "use_beam_search": false, "length_penalty": 1})";

uint32_t read_seed(Fields& fields, const Sampling& defaults) {
  using Limits = std::numeric_limits<int64_t>;
  const int64_t seed = fields.integer("seed", Limits::min(), Limits::max()).value_or(-1);
  // llama-server's clients write "any seed" as -1, signed or not.
  if (seed == -1 || seed == UINT32_MAX)
    return defaults.seed_from_prompt ? 0 : std::random_device()() >> 1;
  return static_cast<uint32_t>(seed ^ (seed >> 32));
}

/// OpenAI's `{"ID": bias}`, or llama-server's `[[ID, bias]]`. A bias of false bans its token.
std::map<Token, float> read_logit_bias(Fields& fields) {
  std::map<Token, float> biases;
  const Json* given = fields.any("logit_bias");
  if (given == nullptr) return biases;
  const auto refuse = [&] { fields.refuse("logit_bias", "must map token ids to numbers"); };
  const auto add = [&](std::string_view id, const Json& bias) {
    Token token = 0;
    const auto [end, error] = std::from_chars(id.begin(), id.end(), token);
    if (error != std::errc() || end != id.end() || !(bias.is_number() || bias == false)) refuse();
    biases[token] = bias.is_number() ? bias.get<float>() : -std::numeric_limits<float>::infinity();
  };
  if (given->is_object()) {
    for (const auto& [id, bias] : given->items()) add(id, bias);
    return biases;
  }
  for (const Json& pair : *given) {
    if (!pair.is_array() || pair.size() != 2) refuse();
    add(pair[0].dump(), pair[1]);
  }
  return biases;
}

std::vector<std::string> read_strings(Fields& fields, std::string_view name) {
  std::vector<std::string> strings = fields.strings(name, kMaxStrings);
  for (const std::string& string : strings) {
    if (string.size() > kMaxStringBytes)
      fields.refuse(name, fmt::format("has a string of over {} bytes", kMaxStringBytes));
  }
  return strings;
}

Sampling read_sampling(Fields& fields, Sampling sampling) {
  const auto read = [&](std::string_view name, float& value, double least, double most) {
    value = static_cast<float>(fields.number(name, least, most).value_or(value));
  };
  read("temperature", sampling.temperature, 0, 100);
  read("top_p", sampling.top_p, 0, 1);
  read("min_p", sampling.min_p, 0, 1);
  read("repetition_penalty", sampling.repeat_penalty, 0.01, 100);
  read("repeat_penalty", sampling.repeat_penalty, 0.01, 100);
  read("frequency_penalty", sampling.frequency_penalty, -100, 100);
  read("presence_penalty", sampling.presence_penalty, -100, 100);
  read("dry_multiplier", sampling.dry_multiplier, 0, 100);
  read("dry_base", sampling.dry_base, 0, 100);
  const auto read_count = [&](std::string_view name, int& value, int least) {
    value = static_cast<int>(fields.integer(name, least, INT_MAX).value_or(value));
  };
  read_count("top_k", sampling.top_k, -1);
  sampling.top_k = std::max(sampling.top_k, 0);
  read_count("repeat_last_n", sampling.repeat_last_n, -1);
  read_count("dry_allowed_length", sampling.dry_allowed_length, 0);
  read_count("dry_penalty_last_n", sampling.dry_penalty_last_n, -1);
  if (fields.any("dry_sequence_breakers") != nullptr)
    sampling.dry_sequence_breakers = read_strings(fields, "dry_sequence_breakers");
  sampling.seed = read_seed(fields, sampling);
  sampling.logit_bias = read_logit_bias(fields);
  return sampling;
}

double per_second(size_t tokens, double ms) {
  return ms > 0 ? 1000 * static_cast<double>(tokens) / ms : 0;
}

}  // namespace

Request read_settings(Fields& fields, const Visit& visit, const Runtime& runtime,
                      std::string_view stop) {
  const ServerOptions& server = visit.service.settings;
  const Sampling defaults = server.samples_as_recommended
                                ? runtime::with_recommended(server.sampling, runtime.model())
                                : server.sampling;
  Request request{.prompt = Prompt(),
                  .sampling = read_sampling(fields, defaults),
                  .stop = read_strings(fields, stop),
                  .ignore_eos = fields.flag("ignore_eos").value_or(false),
                  .use_cache = fields.flag("cache_prompt").value_or(true) && server.use_cache,
                  .tenant = visit.caller.tenant,
                  .cache_salt = fields.string("cache_salt").value_or(""),
                  .cancel = visit.http.cancel};
  fields.blame("logit_bias", [&] { runtime.check({.logit_bias = request.sampling.logit_bias}); });

  // Labels, and hints about scheduling, caching and style that no template takes.
  fields.ignore({"user", "metadata", "safety_identifier", "service_tier", "prediction", "id_slot",
                 "prompt_cache_key", "prompt_cache_retention", "n_keep", "n_cache_reuse",
                 "backend_sampling", "return_tokens", "store", "verbosity", "keep_alive",
                 "priority", "request_id", "rid"});
  // Settings of samplers that must be off.
  fields.ignore({"mirostat_tau", "mirostat_eta", "dynatemp_exponent", "xtc_threshold"});
  static const Json kNeutralValues = Json::parse(kNeutral);
  fields.require_neutral(kNeutralValues);
  return request;
}

void add_part(std::string& content, std::string_view text) {
  if (!content.empty()) content += '\n';
  content += text;
}

const Fields* newest_of(std::vector<Fields>& messages) {
  for (Fields& message : std::views::reverse(messages)) {
    const std::optional<std::string> role = message.string("role");
    if (role != "system" && role != "developer") return &message;
  }
  return nullptr;
}

std::string stand_in(const Fields& fields, std::string_view name, bool is_new) {
  // On these words Claude Code drops the image, which it would else send with each later message.
  if (is_new) fields.refuse(name, "is not text. Could not process image, sound or file");
  return "[Not text, so this model cannot read it.]";
}

void continue_last_answer(Conversation& conversation) {
  Message& last = conversation.messages.back();
  if (last.role == "assistant" && last.tool_calls.empty() && conversation.add_generation_prompt &&
      conversation.messages.size() > 1) {
    conversation.opening = std::move(last.content);
    conversation.messages.pop_back();
  }
}

Json function_tool(std::string_view name, std::string_view description, const Json& parameters,
                   bool is_strict) {
  Json function = {{"name", name}, {"description", description}, {"parameters", parameters}};
  if (is_strict) function["strict"] = true;
  return {{"type", "function"}, {"function", std::move(function)}};
}

ToolChoice read_tool_choice(Fields& fields) {
  const std::string choice = fields.one_of("tool_choice", {"auto", "none", "required"});
  return choice == "auto"   ? ToolChoice::Auto
         : choice == "none" ? ToolChoice::None
                            : ToolChoice::Required;
}

ChatTurn prepare_turn(Runtime& runtime, ChatRequest request, ChatFields names) {
  try {
    return {runtime, std::move(request)};
  } catch (const ChatRequestError& error) {
    const std::array<std::string_view, 4> by_part = {names.messages, "tools", "tool_choice",
                                                     names.schema};
    throw FieldError(std::string(by_part.at(static_cast<size_t>(error.part()))),
                     fmt::format("is refused: {}", error.what()));
  }
}

// The first token comes with the prefill.
Json decode_speed(size_t tokens, double ms) {
  return {{"predicted_n", tokens},
          {"predicted_ms", ms},
          {"predicted_per_second", per_second(std::max<size_t>(tokens, 1) - 1, ms)}};
}

Json facts_of(const Completion& completion, const Sampling& sampling) {
  Json facts = completion;
  for (const char* said_elsewhere : {"text", "finish", "usage"}) facts.erase(said_elsewhere);
  const Usage& usage = completion.usage;
  Json& timings = facts["timings"];
  timings["cache_n"] = usage.grafted_tokens;
  timings["prompt_n"] = usage.computed_tokens;
  timings["prompt_ms"] = completion.timings.prefill_ms;
  timings["prompt_per_second"] = per_second(usage.computed_tokens, completion.timings.prefill_ms);
  timings.update(decode_speed(usage.decoded_tokens, completion.timings.decode_ms));
  if (sampling.temperature > 0) facts["seed"] = sampling.seed;
  return facts;
}

std::string random_id(std::string_view prefix) {
  std::random_device random;
  return fmt::format("{}{:08x}{:08x}{:08x}", prefix, random(), random(), random());
}

}  // namespace kvgraft::server
