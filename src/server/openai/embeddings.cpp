// POST /v1/embeddings

#include <fmt/format.h>
#include <openssl/evp.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/cancel.h"
#include "engine/encoder/encoder.h"
#include "runtime/resources.h"
#include "server/fields.h"
#include "server/routes.h"

namespace kvgraft::server {
namespace {

constexpr size_t kMaxEmbedded = 2048;
constexpr size_t kTextsPerStep = 32;

std::vector<std::string_view> read_texts(Fields& fields) {
  const Json* input = fields.any("input");
  const auto is_text = [](const Json& item) { return item.is_string(); };
  if (input == nullptr || input->is_object() || input->empty() || input->size() > kMaxEmbedded ||
      !std::all_of(input->begin(), input->end(), is_text)) {
    fields.refuse("input",
                  fmt::format("must be a text or up to {} texts, not token ids", kMaxEmbedded));
  }
  std::vector<std::string_view> texts;
  for (const Json& item : *input) texts.emplace_back(item.get_ref<const std::string&>());
  return texts;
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
  const std::vector<std::string_view> texts = read_texts(fields);
  const bool is_base64 = fields.one_of("encoding_format", {"float", "base64"}) == "base64";
  const Role role =
      fields.one_of("input_type", {"passage", "query"}) == "query" ? Role::Query : Role::Passage;
  const std::string& name = visit.service.options.embedder;
  const auto encoder = visit.service.host.resources().embedder(name, visit.http.cancel);
  if (!encoder)
    throw HttpError(404, "model_not_found", "this server has no embedder; see --embedder");
  fields.ignore({"model", "user", "keep_alive"});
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
