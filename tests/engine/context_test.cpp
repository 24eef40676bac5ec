#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <algorithm>
#include <array>
#include <map>

#include "engine/engine.h"
#include "support/paths.h"
#include "support/tokens.h"

namespace kvgraft::engine {
namespace {

ModelOptions options(int slots) { return {.threads = 1, .context = 512, .parallel = slots}; }

Digest extend(Context& context, int slot, size_t position, std::span<const Token> tokens) {
  context.compute(std::array{Part{slot, position, tokens, 1}});
  return sha256(std::as_bytes(context.logits(tokens.size() - 1)));
}

class EachArchitecture : public testing::TestWithParam<std::string_view> {
 protected:
  Engine engine_{test::tiny_model(GetParam()), options(3)};
  Context& context_ = engine_.context();
  const std::vector<Token> text_ = test::random_tokens(90);
  const std::span<const Token> prefix_ = std::span(text_).first(80);
  const std::span<const Token> suffix_ = std::span(text_).subspan(80);
};

INSTANTIATE_TEST_SUITE_P(Context, EachArchitecture, testing::ValuesIn(test::kArchitectures),
                         [](const auto& test) { return std::string(test.param); });

TEST_P(EachArchitecture, IsPortableAndGraftable) {
  EXPECT_EQ(engine_.shape().level, Exactness::Portable) << engine_.pinned_reason();
  EXPECT_TRUE(engine_.can_graft());
  EXPECT_EQ(context_.cache().snapshot_bytes() > 0,
            GetParam() == "lfm2" || GetParam() == "qwen35" || GetParam() == "granitehybrid");
}

TEST_P(EachArchitecture, StateMovesToAnotherSlotByEitherAdoption) {
  extend(context_, 0, 0, prefix_);
  const std::vector<std::byte> rows = context_.cache().save_rows(0, prefix_.size());
  const std::vector<std::byte> snapshot = context_.cache().snapshot(0);
  const Digest expected = extend(context_, 0, prefix_.size(), suffix_);

  for (const auto adoption : {Cache::Adoption::CellsOnly, Cache::Adoption::WholeBlob}) {
    context_.cache().truncate(2, 0);
    extend(context_, 2, 0, test::random_tokens(100, 7));
    context_.cache().set_adoption(adoption);
    context_.cache().restore_rows(2, prefix_.size(), rows);
    ASSERT_TRUE(context_.cache().adopt(2, prefix_.size(), snapshot));
    EXPECT_EQ(extend(context_, 2, prefix_.size(), suffix_), expected);
  }
}

TEST_P(EachArchitecture, StateIsTheSameBytesInAUsedSlotAndBesideNeighbours) {
  const std::vector<Token> other = test::random_tokens(80, 2);
  for (const size_t length : {1, 80}) {
    for (int slot = 0; slot < 3; ++slot) context_.cache().truncate(slot, 0);
    const Digest alone = extend(context_, 0, 0, prefix_.first(length));
    extend(context_, 1, 0, other);
    extend(context_, 2, 0, other);
    context_.cache().truncate(2, 0);
    context_.compute(std::array{Part{1, other.size(), std::span(other).first(length), 0},
                                Part{2, 0, prefix_.first(length), 1}});
    EXPECT_EQ(sha256(std::as_bytes(context_.logits(2 * length - 1))), alone);
    EXPECT_TRUE(context_.cache().save_rows(2, length) == context_.cache().save_rows(0, length));
    EXPECT_TRUE(context_.cache().snapshot(2) == context_.cache().snapshot(0));
  }
}

TEST(Context, RefusesASnapshotOfAnotherLengthOrSize) {
  Engine engine(test::tiny_model("qwen35"), options(1));
  Context& context = engine.context();
  extend(context, 0, 0, test::random_tokens(10));
  std::vector<std::byte> snapshot = context.cache().snapshot(0);
  EXPECT_FALSE(context.cache().adopt(0, 9, snapshot));
  EXPECT_FALSE(context.cache().adopt(0, 10, std::span(snapshot).first(snapshot.size() - 4)));
  EXPECT_FALSE(context.cache().adopt(0, 10, {}));
  EXPECT_TRUE(context.cache().adopt(0, 10, snapshot));
  snapshot[0] = std::byte{200};  // The number of cells.
  EXPECT_FALSE(context.cache().adopt(0, 10, snapshot));
}

TEST(Context, DoesNotTrustALayoutThatItCannotExplain) {
  Engine engine(test::tiny_model("gemma3"), options(1));
  kernels::ThreadPool pool(1);
  Context context(engine.model(), engine.shape(), pool);
  extend(context, 0, 0, test::random_tokens(10));
  EXPECT_FALSE(context.cache().learn_layout(9, false));
  EXPECT_TRUE(context.cache().learn_layout(10, false));
}

RC_GTEST_PROP(Context, AnySplitGivesTheLogitsOfOnePass, ()) {
  static std::map<std::string_view, Engine> engines;
  const std::string_view architecture = *rc::gen::elementOf(test::kArchitectures);
  Context& context = engines.try_emplace(architecture, test::tiny_model(architecture), options(1))
                         .first->second.context();
  const auto length = *rc::gen::resize(100, rc::gen::inRange<size_t>(2, 150));
  const std::vector<Token> tokens = test::random_tokens(length, *rc::gen::arbitrary<uint32_t>());
  context.cache().truncate(0, 0);
  const Digest whole = extend(context, 0, 0, tokens);

  context.cache().truncate(0, 0);
  Digest split{};
  for (size_t done = 0; done < length;) {
    const size_t step = *rc::gen::inRange<size_t>(1, length - done + 1);
    split = extend(context, 0, done, std::span(tokens).subspan(done, step));
    done += step;
  }
  RC_ASSERT(to_hex(split) == to_hex(whole));
}

}  // namespace
}  // namespace kvgraft::engine
