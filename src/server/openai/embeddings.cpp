// POST /v1/embeddings

#include <openssl/evp.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/cancel.h"
#include "base/fields.h"
#include "engine/encoder/encoder.h"
#include "runtime/resources.h"
#include "server/routes.h"

namespace kvgraft::server {
namespace {

constexpr size_t kMaxEmbedded = 2048;
constexpr size_t kTextsPerStep = 32;

std::vector<std::string> read_texts(Fields& fields) {
  const Json* input = fields.any("input");
  if (input == nullptr || input->empty()) fields.refuse("input", "must hold a text");
  if (input->is_array() && (input->front().is_number() || input->front().is_array())) {
    fields.refuse("input",
                  "must be text, since token ids are those of another model; in LangChain, give "
                  "OpenAIEmbeddings check_embedding_ctx_length=False");
  }
  return fields.strings("input", kMaxEmbedded);
}

std::string to_base64(std::span<const float> vector) {
  std::vector<unsigned char> text(4 * (vector.size_bytes() / 3 + 1) + 1);
  const int length =
      EVP_EncodeBlock(text.data(), reinterpret_cast<const unsigned char*>(vector.data()),
                      static_cast<int>(vector.size_bytes()));
  return {text.begin(), text.begin() + length};
}

}  // namespace

HttpReply embed(const Visit& visit) {
  using Role = engine::Encoder::Role;
  const Json body = visit.json();
  Fields fields(body);
  const std::vector<std::string> input = read_texts(fields);
  const std::vector<std::string_view> texts(input.begin(), input.end());
  const bool is_base64 = fields.one_of("encoding_format", {"float", "base64"}) == "base64";
  const Role role =
      fields.one_of("input_type", {"passage", "query"}) == "query" ? Role::Query : Role::Passage;
  const std::string& name = visit.service.options.embedder;
  const auto encoder = visit.service.host.resources().embedder(name, visit.http.cancel);
  if (!encoder)
    throw HttpError(404, "model_not_found", "this server has no embedder; see --embedder");
  fields.string("model");
  fields.ignore({"user", "keep_alive", "priority", "request_id", "rid"});
  fields.require_neutral({{"dimensions", encoder->dimensions()}});
  fields.refuse_the_rest();

  Json data = Json::array();
  size_t tokens = 0;
  while (data.size() < texts.size()) {
    throw_if_cancelled(visit.http.cancel);
    const auto step =
        std::span(texts).subspan(data.size(), std::min(kTextsPerStep, texts.size() - data.size()));
    for (const engine::Encoder::Vector& vector : encoder->embed(step, role)) {
      const size_t length = encoder->tokenize(texts[data.size()]).size();
      tokens += std::min(length, encoder->max_tokens());
      data.push_back({{"object", "embedding"},
                      {"index", data.size()},
                      {"embedding", is_base64 ? Json(to_base64(vector)) : Json(vector)},
                      {"truncated", length > encoder->max_tokens()}});
    }
  }
  return json_reply({{"object", "list"},
                     {"data", std::move(data)},
                     {"model", id_of(name)},
                     {"system_fingerprint", encoder->identity()},
                     {"usage", {{"prompt_tokens", tokens}, {"total_tokens", tokens}}}});
}

}  // namespace kvgraft::server
