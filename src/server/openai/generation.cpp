#include "server/openai/generation.h"

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/size.h"
#include "server/settings.h"

namespace kvgraft::server {
namespace {

constexpr int64_t kMaxInt = std::numeric_limits<int>::max();
constexpr size_t kMaxLogprobs = 2'000'000;
constexpr size_t kMaxGrammarBytes = size_t{64} << 10;

int read_max_tokens(Fields& fields) {
  int most = -1;
  for (const char* name : {"n_predict", "max_tokens", "max_completion_tokens"}) {
    most = static_cast<int>(fields.integer(name, -1, kMaxInt).value_or(most));
  }
  return most;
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

void read_grammar(Fields& fields, Generation& generation) {
  std::string& grammar = generation.request.sampling.grammar;
  grammar = fields.string("grammar").value_or("");
  generation.schema = read_schema(fields);
  if (!generation.schema.is_null()) {
    if (!grammar.empty()) fields.refuse("grammar", "cannot be combined with a JSON format");
    generation.grammar_field =
        fields.any("json_schema") != nullptr ? "json_schema" : "response_format";
  } else if (!grammar.empty()) {
    if (grammar.size() > kMaxGrammarBytes)
      fields.refuse("grammar",
                    fmt::format("is over the limit of {}", format_size(kMaxGrammarBytes)));
    generation.grammar_field = "grammar";
  }
}

Streaming read_streaming(Fields& fields) {
  Fields options = fields.nested("stream_options");
  const Streaming streaming{.enabled = fields.flag("stream").value_or(false),
                            .usage = options.flag("include_usage").value_or(false),
                            .timings = fields.flag("timings_per_token").value_or(false),
                            .progress = fields.flag("return_progress").value_or(false)};
  options.ignore({"include_obfuscation"});
  options.require_neutral({{"continuous_usage_stats", false}});
  options.refuse_the_rest();
  return streaming;
}

}  // namespace

Request Generation::request_for(int choice) const {
  Request result = request;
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

Generation read_generation(Fields& fields, const Visit& visit, const Runtime& runtime) {
  Generation generation{.request = read_settings(fields, visit, runtime, "stop")};
  generation.request.max_tokens = read_max_tokens(fields);
  read_grammar(fields, generation);
  generation.choices = static_cast<int>(fields.integer("n", 1, kMaxChoices).value_or(1));
  generation.streaming = read_streaming(fields);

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
