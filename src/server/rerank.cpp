// POST /v1/rerank, as in llama-server: in Jina's shape for `documents`, and in TEI's for `texts`.

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/cancel.h"
#include "base/fields.h"
#include "engine/encoder/encoder.h"
#include "runtime/resources.h"
#include "server/routes.h"

namespace kvgraft::server {

HttpReply rerank(const Visit& visit) {
  constexpr size_t kMostTexts = 2048;
  constexpr size_t kMostQueryBytes = 8192;
  constexpr size_t kPairsPerStep = 16;
  const Json body = visit.json();
  Fields fields(body);
  const std::string query = fields.required_string("query");
  if (query.size() > kMostQueryBytes)
    fields.refuse("query", fmt::format("must have at most {} bytes", kMostQueryBytes));
  const bool is_tei = fields.any("texts") != nullptr;
  const std::string_view list = is_tei ? "texts" : "documents";
  fields.array(list);  // `strings` would also take a lone one.
  const std::vector<std::string> texts = fields.strings(list, kMostTexts);
  const size_t wanted = fields.integer("top_n", 1, INT32_MAX).value_or(texts.size());
  const bool with_text = fields.flag(is_tei ? "return_text" : "return_documents").value_or(false);
  fields.string("model");
  fields.ignore({"user", "truncate", "priority", "request_id", "rid"});
  fields.require_neutral({{"raw_scores", true}});
  fields.refuse_the_rest();
  if (texts.empty()) fields.refuse(list, "must hold a text");
  const std::string& name = visit.service.options.reranker;
  const auto encoder = visit.service.host.resources().reranker(name, visit.http.cancel);
  if (!encoder)
    throw HttpError(404, "model_not_found", "this server has no reranker; see --reranker");

  const size_t query_tokens = encoder->tokenize(query).size();
  const char* score = is_tei ? "score" : "relevance_score";
  std::vector<Json> results;
  size_t tokens = 0;
  while (results.size() < texts.size()) {
    throw_if_cancelled(visit.http.cancel);
    std::vector<engine::Encoder::Pair> pairs;
    for (size_t i = results.size(); i < texts.size() && pairs.size() < kPairsPerStep; ++i)
      pairs.push_back({query, texts[i]});
    for (const float logit : encoder->score(pairs)) {
      const std::string& text = texts[results.size()];
      tokens += std::min(query_tokens + encoder->tokenize(text).size(), encoder->max_tokens());
      Json result = {{"index", results.size()}, {score, logit}};
      if (with_text && is_tei) result["text"] = text;
      if (with_text && !is_tei) result["document"] = {{"text", text}};
      results.push_back(std::move(result));
    }
  }
  std::ranges::stable_sort(results, std::greater(),
                           [&](const Json& result) { return result.at(score).get<float>(); });
  results.resize(std::min(wanted, results.size()));
  if (is_tei) return json_reply(results);
  return json_reply({{"object", "list"},
                     {"results", std::move(results)},
                     {"model", id_of(name)},
                     {"usage", {{"prompt_tokens", tokens}, {"total_tokens", tokens}}}});
}

}  // namespace kvgraft::server
