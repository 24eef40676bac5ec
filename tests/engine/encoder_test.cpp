#include "engine/encoder/encoder.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <numeric>

#include "base/file.h"
#include "kvgraft/error.h"
#include "support/paths.h"

namespace kvgraft::engine {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Role = Encoder::Role;

std::string repeated(std::string_view text, size_t times) {
  std::string all;
  for (size_t i = 0; i < times; ++i) all += text;
  return all;
}

class Encoders : public testing::Test {
 protected:
  std::vector<std::string_view> tokens_of(std::string_view text) const {
    std::vector<std::string_view> tokens;
    for (const TokenSpan& span : embedder.tokenize(text)) {
      tokens.push_back(span.unknown ? "?" : text.substr(span.begin, span.end - span.begin));
    }
    return tokens;
  }

  kernels::ThreadPool one{1};
  kernels::ThreadPool three{3};
  const Encoder embedder{test::tiny_model("embedder"), one};
  // Longer than a batch, and than a chunk of attention.
  const std::string long_text = repeated("a graft changes time, never output. ", 12);
  const std::vector<std::string_view> texts = {"Jars",   "",        long_text, "7 crates of 12",
                                               "crates", long_text, "7"};
};

TEST_F(Encoders, AVectorHasTheSameBytesInAnyBatchOnAnyThreads) {
  const Encoder threaded(test::tiny_model("embedder"), three);
  EXPECT_EQ(threaded.identity(), embedder.identity());
  const auto check = [&] {
    const std::vector<Encoder::Vector> together = threaded.embed(texts, Role::Passage);
    for (size_t i = 0; i < texts.size(); ++i) {
      const Encoder::Vector alone = embedder.embed_tokens({{texts[i]}}, Role::Passage)[0].text;
      EXPECT_EQ(threaded.embed({{texts[i]}}, Role::Passage)[0], alone);
      EXPECT_EQ(checksum(std::as_bytes(std::span(together[i]))),
                checksum(std::as_bytes(std::span(alone))));
      EXPECT_NEAR(std::inner_product(alone.begin(), alone.end(), alone.begin(), 0.0), 1, 1e-5);
    }
    EXPECT_NE(together[0], together[4]);
  };
  const std::jthread other(check);
  check();
}

TEST_F(Encoders, ManyTextsKeepTheirOrder) {
  std::vector<std::string_view> many(40);
  for (size_t i = 0; i < many.size(); ++i) many[i] = texts[i % texts.size()];
  const std::vector<Encoder::Vector> few = embedder.embed(texts, Role::Query);
  const std::vector<Encoder::Vector> all = embedder.embed(many, Role::Query);
  for (size_t i = 0; i < many.size(); ++i) EXPECT_EQ(all[i], few[i % texts.size()]) << i;
}

TEST_F(Encoders, AScoreHasTheSameBytesInAnyBatch) {
  const Encoder reranker(test::tiny_model("reranker"), three);
  EXPECT_NE(reranker.identity(), embedder.identity());
  std::vector<Encoder::Pair> pairs;
  pairs.reserve(texts.size());
  for (const std::string_view text : texts) pairs.push_back({"how many jars", text});
  const std::vector<float> together = reranker.score(pairs);
  for (size_t i = 0; i < pairs.size(); ++i) EXPECT_EQ(together[i], reranker.score({{pairs[i]}})[0]);
  EXPECT_NE(together[0], together[4]);
  EXPECT_THROW(reranker.embed(texts, Role::Query), Error);
  EXPECT_THROW(embedder.score(pairs), Error);
}

TEST_F(Encoders, TokensKnowTheirBytes) {
  EXPECT_THAT(tokens_of(" CAFÉS,\t12 水\xFF"), ElementsAre("CAF", "ÉS", ",", "1", "2", "?"));
  EXPECT_THAT(tokens_of("[SEP]"), ElementsAre("[", "SEP", "]"));
  const Encoder::TokenVectors result = embedder.embed_tokens({{"jar 7 jar"}}, Role::Query)[0];
  ASSERT_EQ(result.tokens.size(), 3U);
  EXPECT_EQ(result.spans[2].begin, 6U);
  const auto cosine = [&](size_t a, size_t b) {
    const auto& tokens = result.tokens;
    return std::inner_product(tokens[a].begin(), tokens[a].end(), tokens[b].begin(), 0.0);
  };
  EXPECT_GT(cosine(0, 2), cosine(0, 1) + 0.3);
}

TEST_F(Encoders, ALongTextLosesItsEnd) {
  const std::string fitting = repeated("a ", embedder.max_tokens());
  const std::string shorter = fitting.substr(2);
  const std::string longer = fitting + repeated("b ", 1000);
  const auto vectors = embedder.embed({{fitting, longer, shorter}}, Role::Query);
  EXPECT_EQ(vectors[0], vectors[1]);
  EXPECT_NE(vectors[0], vectors[2]);
  EXPECT_EQ(embedder.tokenize(longer).size(), embedder.max_tokens() + 1000);

  const Encoder reranker(test::tiny_model("reranker"), one);
  const auto scores = reranker.score(
      {{{"x", fitting}, {"x", longer}, {"y", longer}, {longer, "x"}, {longer, "y"}}});
  EXPECT_EQ(scores[0], scores[1]);
  EXPECT_NE(scores[1], scores[2]);
  EXPECT_NE(scores[3], scores[4]);
}

TEST_F(Encoders, WhatIsNoEncoderIsRefusedByName) {
  const auto refusal = [&](const std::filesystem::path& path) -> std::string {
    try {
      const Encoder encoder(path, one);
    } catch (const Error& error) {
      return error.is_bad_input() ? error.what() : "";
    }
    return "";
  };
  const test::TempDir dir;
  const std::filesystem::path path = dir.path() / "model.gguf";
  EXPECT_THAT(refusal(path), HasSubstr("not a file"));
  EXPECT_THAT(refusal(test::tiny_model("llama")), HasSubstr("a llama model"));
  const std::string whole = read_file(test::tiny_model("embedder"), 64 << 20);
  for (const size_t size : {size_t{0}, size_t{100}, whole.size() / 2, whole.size() - 64}) {
    write_file(path, bytes_of(whole).first(size));
    EXPECT_THAT(refusal(path), HasSubstr(size > 100 ? "cut short" : "no GGUF"));
  }
  write_file(path, bytes_of(whole.substr(0, whole.size() - 4) + "\xFF\xFF\xFF\xFF"));  // A NaN.
  EXPECT_THROW(Encoder(path, one).embed(texts, Role::Query), Error);
}

}  // namespace
}  // namespace kvgraft::engine
