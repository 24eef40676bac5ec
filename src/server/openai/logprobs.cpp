#include "server/openai/logprobs.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/text.h"

namespace kvgraft::server {
namespace {

constexpr float kLeastLogprob = -9999;  // OpenAI's stand-in for minus infinity, which JSON lacks.

float finite(const TokenLogprob& entry) { return std::max(entry.logprob, kLeastLogprob); }

std::string bytes_of(const Runtime& runtime, Token token) {
  return runtime.detokenize({&token, 1});
}

/// A token's text, or for part of a character its bytes as OpenAI writes them.
std::string spelling(const std::string& bytes) {
  if (is_utf8(bytes)) return bytes;
  std::string text = "bytes:";
  for (const unsigned char byte : bytes) text += fmt::format("\\x{:02x}", byte);
  return text;
}

size_t count_characters(std::string_view bytes) {
  return std::ranges::count_if(bytes, [](char byte) { return (byte & 0xC0) != 0x80; });
}

Json chat_entry(const Runtime& runtime, const TokenLogprob& entry) {
  const std::string bytes = bytes_of(runtime, entry.token);
  return {{"id", entry.token},
          {"token", spelling(bytes)},
          {"logprob", finite(entry)},
          {"bytes", std::vector<unsigned char>(bytes.begin(), bytes.end())}};
}

Json empty_columns() {
  Json columns;
  for (const char* name : {"tokens", "token_logprobs", "top_logprobs", "text_offset"}) {
    columns[name] = Json::array();
  }
  return columns;
}

}  // namespace

Json chat_logprobs(const Runtime& runtime, std::span<const Logprobs> positions) {
  Json content = Json::array();
  for (const Logprobs& position : positions) {
    Json& top = content.emplace_back(chat_entry(runtime, position.actual))["top_logprobs"];
    top = Json::array();
    for (const TokenLogprob& entry : position.top) top.push_back(chat_entry(runtime, entry));
  }
  return {{"content", std::move(content)}};
}

TextLogprobs::TextLogprobs(const Runtime& runtime, std::string_view prompt_text)
    : runtime_(runtime),
      prompt_text_(prompt_text),
      offset_(count_characters(prompt_text)),
      columns_(empty_columns()) {}

void TextLogprobs::echo(std::span<const Token> prompt, std::span<const Logprobs> from_second) {
  const std::string spelled = runtime_.detokenize(prompt);
  if (spelled.ends_with(prompt_text_)) unwritten_bytes_ = spelled.size() - prompt_text_.size();
  offset_ = 0;
  add_token(prompt.front(), nullptr, nullptr);
  for (const Logprobs& position : from_second) add(position);
  offset_ = count_characters(prompt_text_);
}

void TextLogprobs::add(const Logprobs& position) {
  Json top = Json::object();
  const auto list = [&](const TokenLogprob& entry) {
    top.emplace(spelling(bytes_of(runtime_, entry.token)), finite(entry));
  };
  std::ranges::for_each(position.top, list);
  list(position.actual);
  add_token(position.actual.token, finite(position.actual), std::move(top));
}

void TextLogprobs::add_token(Token token, Json logprob, Json top) {
  const std::string bytes = bytes_of(runtime_, token);
  columns_["tokens"].push_back(spelling(bytes));
  columns_["token_logprobs"].push_back(std::move(logprob));
  columns_["top_logprobs"].push_back(std::move(top));
  columns_["text_offset"].push_back(offset_);
  const size_t unwritten = std::min(unwritten_bytes_, bytes.size());
  unwritten_bytes_ -= unwritten;
  offset_ += count_characters(std::string_view(bytes).substr(unwritten));
}

Json TextLogprobs::take() { return std::exchange(columns_, empty_columns()); }

}  // namespace kvgraft::server
