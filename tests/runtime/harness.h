#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <string>
#include <string_view>

#include "kvgraft/runtime.h"
#include "support/paths.h"
#include "support/tokens.h"

namespace kvgraft::test {

/// A tiny model on one thread, in front of a fresh store.
class RuntimeTest : public testing::Test {
 protected:
  explicit RuntimeTest(std::string_view architecture = "llama")
      : options_{
            .model = ModelOptions{.name = tiny_model(architecture), .threads = 1, .context = 1024},
            .store = StoreOptions{.dir = dir_ / "store"}} {}
  ~RuntimeTest() override { unsetenv("KVGRAFT_EXACTNESS"); }

  static void pin() { setenv("KVGRAFT_EXACTNESS", "pinned", 1); }

  TempDir dir_;
  Options options_;
};

class ArchitectureTest : public RuntimeTest, public testing::WithParamInterface<std::string_view> {
 public:
  static std::string name(const testing::TestParamInfo<std::string_view>& test) {
    return std::string(test.param);
  }

 protected:
  ArchitectureTest() : RuntimeTest(GetParam()) {}

  static bool is_recurrent() {
    return GetParam() == "lfm2" || GetParam() == "qwen35" || GetParam() == "granitehybrid";
  }
};

inline Request request_for(std::vector<Token> tokens, int max_tokens = 4) {
  return {.prompt = {.tokens = std::move(tokens)}, .max_tokens = max_tokens};
}

inline std::vector<Token> operator+(std::vector<Token> first, const std::vector<Token>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// The request with no state and no speculation: what every other run must equal.
inline Completion cold(Runtime& runtime, Request request) {
  request.use_cache = false;
  request.draft = 0;
  return runtime.generate(request);
}

}  // namespace kvgraft::test
