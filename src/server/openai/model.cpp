// The routes that describe the model and its vocabulary.

#include <ctime>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/size.h"
#include "base/text.h"
#include "server/openai/generation.h"
#include "server/routes.h"

namespace kvgraft::server {
namespace {

constexpr size_t kMaxTokenizedBytes = size_t{1} << 20;
constexpr size_t kMaxDetokenized = size_t{1} << 20;

Json describe_models(const Service& service) {
  static const std::time_t kFirstListed = std::time(nullptr);
  const ModelInfo& info = service.runtime.model();
  Json models = Json::array();
  for (const std::string_view suffix : {std::string_view(), kKnowledgeSuffix}) {
    models.push_back({{"id", service.model_id + std::string(suffix)},
                      {"object", "model"},
                      {"created", kFirstListed},
                      {"owned_by", "kvgraft"},
                      {"meta",
                       {{"architecture", info.architecture},
                        {"exactness", to_string(info.exactness)},
                        {"n_ctx", info.context},
                        {"n_vocab", info.vocabulary}}}});
  }
  return models;
}

/// The beginning-of-text token, if the model's prompts get one.
std::vector<Token> start_tokens(const Runtime& runtime) {
  std::vector<Token> tokens = runtime.raw_prompt("a").tokens;
  tokens.resize(tokens.size() - runtime.tokenize("a").size());
  return tokens;
}

}  // namespace

HttpReply list_models(const Visit& visit) {
  return json_reply({{"object", "list"}, {"data", describe_models(visit.service)}});
}

HttpReply show_model(const Visit& visit) {
  for (const Json& model : describe_models(visit.service)) {
    if (model["id"] == visit.id) return json_reply(model);
  }
  throw HttpError(404, "model_not_found",
                  fmt::format("there is no model '{}'", excerpt(repair_utf8(visit.id))));
}

HttpReply tokenize(const Visit& visit) {
  const Json body = visit.json();
  Fields fields(body);
  const std::string text = fields.required_string("content");
  if (text.size() > kMaxTokenizedBytes) {
    fields.refuse("content", fmt::format("is over {}", format_size(kMaxTokenizedBytes)));
  }
  const bool wants_start = fields.flag("add_special").value_or(false);
  const bool reads_controls = fields.flag("parse_special").value_or(true);
  fields.ignore({"model"});
  fields.require_neutral({{"with_pieces", false}});
  fields.refuse_the_rest();
  const Runtime& runtime = visit.service.runtime;
  const std::vector<Token> start = start_tokens(runtime);
  std::vector<Token> tokens =
      reads_controls ? runtime.raw_prompt(text).tokens : runtime.tokenize(text);
  if (!reads_controls && wants_start) tokens.insert(tokens.begin(), start.begin(), start.end());
  if (reads_controls && !wants_start && !tokens.empty() &&
      !text.starts_with(runtime.detokenize(start))) {
    tokens.erase(tokens.begin());
  }
  return json_reply({{"tokens", tokens}});
}

HttpReply detokenize(const Visit& visit) {
  const Json body = visit.json();
  Fields fields(body);
  const Json* ids = fields.array("tokens");
  if (ids == nullptr || ids->size() > kMaxDetokenized) {
    fields.refuse("tokens", fmt::format("must be an array of up to {} ids", kMaxDetokenized));
  }
  fields.ignore({"model"});
  fields.refuse_the_rest();
  const Runtime& runtime = visit.service.runtime;
  const std::vector<Token> tokens = read_tokens(*ids, fields, "tokens", runtime.model());
  return json_reply({{"content", runtime.detokenize(tokens)}});
}

}  // namespace kvgraft::server
