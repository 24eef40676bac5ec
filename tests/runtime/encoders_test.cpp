#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>

#include "runtime/resources.h"
#include "support/paths.h"

namespace kvgraft::runtime {
namespace {

TEST(SharedEncoders, AreLoadedOnceAndDoneWithoutAfterOneWarning) {
  Resources resources({.model = ModelOptions{.threads = 1}});
  const std::string embedder = test::tiny_model("embedder");
  const std::string reranker = test::tiny_model("reranker");
  testing::internal::CaptureStderr();
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(resources.embedder("none"), nullptr);
    EXPECT_EQ(resources.embedder("./missing.gguf"), nullptr);
    EXPECT_EQ(resources.reranker(embedder), nullptr);
  }
  const std::string warnings = testing::internal::GetCapturedStderr();
  EXPECT_EQ(std::ranges::count(warnings, '\n'), 2) << warnings;
  EXPECT_THAT(warnings, testing::HasSubstr("missing.gguf"));
  EXPECT_THAT(warnings, testing::HasSubstr("is an embedder"));

  const auto loaded = resources.embedder(embedder);
  EXPECT_NE(loaded, nullptr);
  EXPECT_EQ(resources.embedder(embedder), loaded);
  EXPECT_NE(resources.reranker(reranker), nullptr);
}

}  // namespace
}  // namespace kvgraft::runtime
