// The tiny models see 32 tokens, in a ring of 512 at the smallest batch.

#include "engine/engine.h"
#include "runtime/harness.h"

namespace kvgraft::test {
namespace {

class Sliding : public RuntimeTest, public testing::WithParamInterface<Exactness> {
 protected:
  Sliding() : RuntimeTest("gemma3") {
    if (GetParam() == Exactness::Pinned) pin();
    options_.model.context = 2048;
    options_.model.ubatch = 256;
  }

  /// A conversation of turns that end at `ends`, with a few tokens after them.
  static Request chat(const std::vector<size_t>& ends) {
    Request request = request_for(random_tokens(ends.back()) + random_tokens(5, 2));
    request.prompt.boundaries = ends;
    return request;
  }

  Completion expect_exact(Runtime& runtime, const Request& request, size_t least_grafted) {
    if (!reference_) reference_.emplace(options_);
    Completion completion = runtime.generate(request);
    EXPECT_EQ(completion.logits_sha256, cold(*reference_, request).logits_sha256);
    EXPECT_GE(completion.usage.grafted_tokens, least_grafted);
    return completion;
  }

  std::optional<Runtime> reference_;
};

INSTANTIATE_TEST_SUITE_P(Levels, Sliding, testing::Values(Exactness::Portable, Exactness::Pinned),
                         [](const auto& test) { return std::string(to_string(test.param)); });

TEST_P(Sliding, ASlotHoldsOneWindowOfTheSlidingLayers) {
  const ModelInfo model = Runtime(options_).model();
  EXPECT_LT(model.slot_bytes, model.context * model.state_bytes_per_token * 2 / 5);
}

TEST_P(Sliding, GraftsFromDiskAnywhereAroundTheRing) {
  const std::vector<size_t> ends = {500, 511, 512, 513, 530, 700};
  Runtime(options_).generate(chat(ends));
  for (auto end = ends.begin() + 1; end <= ends.end(); ++end) {
    Runtime runtime(options_);
    expect_exact(runtime, chat({ends.begin(), end}), end[-1]);
  }
}

TEST_P(Sliding, ContinuesInItsSlotAndGoesBackThroughTheStore) {
  Runtime runtime(options_);
  runtime.generate(chat({100, 600}));
  EXPECT_EQ(expect_exact(runtime, chat({100, 600, 700}), 600).counters.restored_tokens, 0U);
  EXPECT_GE(expect_exact(runtime, chat({100}), 100).counters.restored_tokens, 100U);
  expect_exact(runtime, chat({100, 600, 700}), 700);
}

TEST_P(Sliding, RowsThatLeftTheRingAreNeverStoredWrongly) {
  Runtime runtime(options_);
  Request unstored = chat({100, 700});
  unstored.most_captured = 0;
  runtime.generate(unstored);
  expect_exact(runtime, chat({100, 700}), 700);
  runtime.flush();
  for (const auto& [request, grafted] : {std::pair(chat({100, 700}), 700), {chat({100}), 0}}) {
    Runtime other(options_);
    expect_exact(other, request, grafted);
  }
}

class Ring : public RuntimeTest {
 protected:
  Ring() : RuntimeTest("gemma4") { options_.model.ubatch = 256; }
};

TEST_F(Ring, GivesTheBytesOfACacheThatNeverWraps) {
  const Request request = request_for(random_tokens(600));
  Runtime wrapping(options_);
  options_.model.ubatch = 1024;
  Runtime whole(options_);
  ASSERT_LT(wrapping.model().slot_bytes, whole.model().slot_bytes);
  EXPECT_EQ(wrapping.model().identity, whole.model().identity);
  EXPECT_EQ(cold(wrapping, request).logits_sha256, cold(whole, request).logits_sha256);
}

TEST_F(Ring, TakesBackDraftsAcrossItsSeamAndIsAdoptedEitherWay) {
  engine::Engine engine(options_.model.name, options_.model);
  engine::Cache& cache = engine.cache();
  const std::vector<Token> text = random_tokens(530);
  const auto extend = [&](size_t first, size_t last) {
    engine.context().compute(
        std::array{engine::Part{0, first, std::span(text).subspan(first, last - first), 1}});
    return sha256(std::as_bytes(engine.context().logits(last - first - 1)));
  };
  extend(0, 256);
  extend(256, 505);
  const Digest expected = extend(505, 530);
  for (const size_t length : {507, 511, 512, 513, 520}) {
    cache.truncate(0, length);
    EXPECT_EQ(extend(length, 530), expected) << length;
    for (const auto way :
         {engine::Cache::Adoption::WholeBlob, engine::Cache::Adoption::CellsOnly}) {
      cache.set_adoption(way);
      ASSERT_TRUE(cache.adopt(0, length, {}));
      EXPECT_EQ(extend(length, 530), expected) << length;
    }
  }
}

}  // namespace
}  // namespace kvgraft::test
