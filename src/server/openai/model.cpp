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

/// Only a model that is loaded has `meta`: listing loads none.
Json describe_models(const Visit& visit) {
  static const std::time_t kFirstListed = std::time(nullptr);
  const Models& models = visit.service.models;
  Json list = Json::array();
  for (const auto& [id, name] : models.list()) {
    Json entry = {
        {"id", id}, {"object", "model"}, {"created", kFirstListed}, {"owned_by", "kvgraft"}};
    if (models.is_loaded(name)) {
      const ModelInfo info = models.get(id, visit.http.cancel).runtime->model();
      entry["meta"] = {{"architecture", info.architecture},
                       {"exactness", to_string(info.exactness)},
                       {"n_ctx", info.context},
                       {"n_vocab", info.vocabulary}};
    }
    if (id != models.default_id()) {
      list.push_back(entry);
      continue;
    }
    list.insert(list.begin(), 2, entry);
    list[1]["id"] = id + std::string(kKnowledgeSuffix);
  }
  return list;
}

/// The beginning-of-text token, if the model's prompts get one.
std::vector<Token> start_tokens(const Runtime& runtime) {
  std::vector<Token> tokens = runtime.raw_prompt("a").tokens;
  tokens.resize(tokens.size() - runtime.tokenize("a").size());
  return tokens;
}

}  // namespace

HttpReply list_models(const Visit& visit) {
  return json_reply({{"object", "list"}, {"data", describe_models(visit)}});
}

HttpReply show_model(const Visit& visit) {
  for (const Json& model : describe_models(visit)) {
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
  const Model model =
      visit.service.models.get(fields.string("model").value_or(""), visit.http.cancel);
  fields.require_neutral({{"with_pieces", false}});
  fields.refuse_the_rest();
  const Runtime& runtime = *model.runtime;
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
  const Model model =
      visit.service.models.get(fields.string("model").value_or(""), visit.http.cancel);
  fields.refuse_the_rest();
  const Runtime& runtime = *model.runtime;
  const std::vector<Token> tokens = read_tokens(*ids, fields, "tokens", runtime.model());
  return json_reply({{"content", runtime.detokenize(tokens)}});
}

}  // namespace kvgraft::server
