#include "server/openai/generation.h"

#include <algorithm>
#include <charconv>
#include <limits>
#include <nlohmann/json.hpp>
#include <random>

#include "base/error.h"
#include "base/size.h"
#include "chat/json_grammar.h"

namespace kvgraft::server {
namespace {

constexpr int64_t kMaxInt = std::numeric_limits<int>::max();
constexpr size_t kMaxLogprobs = 2'000'000;
constexpr size_t kMaxStops = 64;
constexpr size_t kMaxStopBytes = 1024;
constexpr size_t kMaxGrammarBytes = size_t{64} << 10;
constexpr ptrdiff_t kMaxGrammarGroups = 1024;  // llama.cpp's parser recurses into each.

// Features that we lack, each with the value that turns it off.
constexpr std::string_view kNeutral = R"({
  "best_of": 1, "suffix": "", "store": false, "modalities": ["text"], "verbosity": "medium",
  "typical_p": 1, "tfs_z": 1, "top_a": 0, "top_n_sigma": -1, "min_keep": 0, "min_tokens": 0,
  "mirostat": 0, "dynatemp_range": 0, "xtc_probability": 0, "dry_multiplier": 0,
  "repeat_last_n": 64, "n_probs": 0, "post_sampling_probs": false, "reasoning_budget": -1,
  "lora": [], "verbose": false, "samplers": ["penalties", "dry", "top_n_sigma", "top_k", "typ_p",
  "top_p", "min_p", "xtc", "temperature"]})";

int read_max_tokens(Fields& fields) {
  int most = -1;
  for (const char* name : {"n_predict", "max_tokens", "max_completion_tokens"}) {
    most = static_cast<int>(fields.integer(name, -1, kMaxInt).value_or(most));
  }
  return most;
}

uint32_t read_seed(Fields& fields) {
  using Limits = std::numeric_limits<int64_t>;
  const int64_t seed = fields.integer("seed", Limits::min(), Limits::max()).value_or(-1);
  // llama-server's clients write "any seed" as -1, signed or not.
  if (seed == -1 || seed == UINT32_MAX) return std::random_device()() >> 1;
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

/// The JSON schema that the reply must fit, or null.
Json read_schema(Fields& fields) {
  Fields format = fields.nested("response_format");
  const std::string type = format.one_of("type", {"text", "json_object", "json_schema"});
  const Json* schema = nullptr;
  if (type == "json_object") {
    schema = format.object("schema");
  } else if (type == "json_schema") {
    Fields named = format.nested("json_schema");
    schema = named.object("schema");
    if (schema == nullptr) named.refuse("schema", "is required");
  }
  format.refuse_the_rest();
  if (const Json* own = fields.object("json_schema")) {
    if (schema != nullptr) fields.refuse("json_schema", "cannot stand beside another schema");
    return *own;
  }
  if (schema != nullptr) return *schema;
  return type == "text" ? Json() : Json{{"type", "object"}};
}

void read_grammar(Fields& fields, const Runtime& runtime, Generation& generation) {
  std::string& grammar = generation.request.sampling.grammar;
  grammar = fields.string("grammar").value_or("");
  generation.schema = read_schema(fields);
  if (!generation.schema.is_null()) {
    if (!grammar.empty()) fields.refuse("grammar", "cannot be combined with a JSON format");
    generation.grammar_field =
        fields.any("json_schema") != nullptr ? "json_schema" : "response_format";
    fields.blame(generation.grammar_field,
                 [&] { grammar = chat::json_grammar(generation.schema); });
  } else if (!grammar.empty()) {
    if (grammar.size() > kMaxGrammarBytes || std::ranges::count(grammar, '(') > kMaxGrammarGroups) {
      fields.refuse("grammar", fmt::format("is over the limit of {} and {} groups",
                                           format_size(kMaxGrammarBytes), kMaxGrammarGroups));
    }
    generation.grammar_field = "grammar";
    fields.blame("grammar", [&] { runtime.check({.grammar = grammar}); });
  }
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
  sampling.top_k =
      std::max(0, static_cast<int>(fields.integer("top_k", -1, kMaxInt).value_or(sampling.top_k)));
  sampling.seed = read_seed(fields);
  sampling.logit_bias = read_logit_bias(fields);
  return sampling;
}

std::vector<std::string> read_stops(Fields& fields) {
  std::vector<std::string> stops;
  const Json* given = fields.any("stop");
  if (given == nullptr) return stops;
  for (const Json& stop : *given) {  // A lone string iterates as itself.
    if (given->is_object() || !stop.is_string() || stops.size() == kMaxStops ||
        stop.get_ref<const std::string&>().size() > kMaxStopBytes) {
      fields.refuse("stop", fmt::format("must be up to {} strings of up to {} bytes", kMaxStops,
                                        kMaxStopBytes));
    }
    stops.push_back(stop.get<std::string>());
  }
  return stops;
}

Streaming read_streaming(Fields& fields) {
  Fields options = fields.nested("stream_options");
  const Streaming streaming{.enabled = fields.flag("stream").value_or(false),
                            .usage = options.flag("include_usage").value_or(false),
                            .timings = fields.flag("timings_per_token").value_or(false),
                            .progress = fields.flag("return_progress").value_or(false)};
  options.require_neutral({{"include_obfuscation", false}, {"continuous_usage_stats", false}});
  options.refuse_the_rest();
  return streaming;
}

}  // namespace

Request Generation::request_for(Prompt prompt, int choice) const {
  Request result = request;
  result.prompt = std::move(prompt);
  result.sampling.seed += choice;
  return result;
}

void Generation::check_volume(const Fields& fields, size_t prompts, size_t scored_tokens,
                              size_t context) const {
  if (!request.top_logprobs || prompts * choices == 1) return;
  const size_t reply =
      request.max_tokens < 0 ? context : std::min<size_t>(context, request.max_tokens);
  if ((scored_tokens + prompts * reply) * choices * (*request.top_logprobs + 1) > kMaxLogprobs) {
    fields.refuse("logprobs", fmt::format("could make over {} entries", kMaxLogprobs));
  }
}

Generation read_generation(Fields& fields, const Visit& visit) {
  const Runtime& runtime = visit.service.runtime;
  Generation generation;
  generation.request = {
      .max_tokens = read_max_tokens(fields),
      .sampling = read_sampling(fields, visit.service.settings.sampling),
      .stop = read_stops(fields),
      .ignore_eos = fields.flag("ignore_eos").value_or(false),
      .use_cache = fields.flag("cache_prompt").value_or(true) && visit.service.settings.use_cache,
      .tenant = visit.tenant,
      .cache_salt = fields.string("cache_salt").value_or(""),
      .cancel = visit.http.cancel};
  fields.blame("logit_bias",
               [&] { runtime.check({.logit_bias = generation.request.sampling.logit_bias}); });
  read_grammar(fields, runtime, generation);
  generation.choices = static_cast<int>(fields.integer("n", 1, kMaxChoices).value_or(1));
  generation.streaming = read_streaming(fields);

  // Labels, and hints about scheduling and caching: none can change a reply.
  fields.ignore({"user", "metadata", "safety_identifier", "service_tier", "prediction", "id_slot",
                 "prompt_cache_key", "prompt_cache_retention", "n_keep", "n_cache_reuse",
                 "backend_sampling", "return_tokens"});
  // Settings of samplers that must be off.
  fields.ignore({"mirostat_tau", "mirostat_eta", "dynatemp_exponent", "xtc_threshold", "dry_base",
                 "dry_allowed_length", "dry_penalty_last_n", "dry_sequence_breakers"});
  static const Json kNeutralValues = Json::parse(kNeutral);
  fields.require_neutral(kNeutralValues);
  return generation;
}

std::vector<Token> read_tokens(const Json& ids, const Fields& fields, std::string_view name,
                               const ModelInfo& model) {
  const auto is_token = [&](const Json& id) {
    return id.is_number_unsigned() && id.get<uint64_t>() < model.vocabulary;
  };
  if (!ids.is_array() || !std::all_of(ids.begin(), ids.end(), is_token)) {
    fields.refuse(name, fmt::format("must hold token ids from 0 to {}", model.vocabulary - 1));
  }
  return ids.get<std::vector<Token>>();
}

}  // namespace kvgraft::server
