#include "runtime/drafter.h"
#include "runtime/harness.h"
#include "store/disk.h"

namespace kvgraft::test {
namespace {

/// Feeds a drafter `reply`, and returns the size of each draft and how many of its tokens were
/// kept.
std::vector<std::pair<size_t, size_t>> follow(std::vector<Token> tokens,
                                              std::span<const Token> reply,
                                              std::vector<Token> earlier = {}) {
  runtime::Drafter drafter;
  drafter.use(std::make_shared<const std::vector<Token>>(std::move(earlier)));
  std::vector<std::pair<size_t, size_t>> steps;
  while (!reply.empty()) {
    const std::vector<Token> draft = drafter.draft(tokens, std::min<size_t>(64, reply.size() - 1));
    const size_t kept = std::ranges::mismatch(draft, reply).in1 - draft.begin();
    steps.emplace_back(draft.size(), kept);
    for (const Token token : reply.first(kept + 1)) {
      tokens.push_back(token);
      drafter.observe(tokens);
    }
    reply = reply.subspan(kept + 1);
  }
  return steps;
}

TEST(Drafter, FollowsAnAdaptedTextAndKeepsQuietOnANewOne) {
  std::vector<Token> adapted = random_tokens(200);
  for (size_t i = 20; i < adapted.size(); i += 30) adapted[i] = 7;
  EXPECT_LT(follow(random_tokens(200), adapted).size(), 60U);
  size_t wasted = 0;
  for (const auto& [drafted, kept] : follow(random_tokens(500), random_tokens(200, 2))) {
    wasted += drafted - kept;
  }
  EXPECT_LT(wasted, 30U);
}

TEST(Drafter, ADraftGrowsWhileItIsAccepted) {
  const std::vector<Token> prompt = random_tokens(32);
  const std::vector<Token> reply = random_tokens(400, 2);
  const auto steps = follow(prompt, reply, prompt + reply + std::vector{-1});
  EXPECT_LT(steps.front().first, 20U);
  EXPECT_TRUE(std::is_sorted(steps.begin(), steps.end() - 1));
  EXPECT_EQ(std::ranges::max(steps).second, 64U);
}

TEST(Drafter, GoesWithMostOfTheEarlierRepliesAndStopsAtTheirEnd) {
  const std::vector<Token> lead = random_tokens(32);
  runtime::Drafter drafter;
  drafter.use(std::make_shared<const std::vector<Token>>(lead + std::vector{1, 2, -1} + lead +
                                                         std::vector{3, 4, -1} + lead +
                                                         std::vector{3, 4, -1, 5}));
  EXPECT_EQ(drafter.draft(lead, 64), (std::vector{3, 4}));
}

TEST(Drafter, DraftsLessWhereDraftedTokensCostMore) {
  const std::vector<Token> text = random_tokens(100) + random_tokens(40);
  runtime::Drafter cheap;
  runtime::Drafter dear;
  for (int step = 0; step < 40; ++step) {
    for (const size_t drafted : {0, 2, 10}) {
      cheap.costs().record(drafted, 10);
      dear.costs().record(drafted, 10 + 6.0 * static_cast<double>(drafted));
    }
  }
  EXPECT_GT(cheap.draft(text, 64).size(), 4 * dear.draft(text, 64).size());
}

class StoredReplies : public RuntimeTest {
 protected:
  StoredReplies() {
    // No token recurs, so the text itself gives no drafts.
    request_.sampling = {.presence_penalty = 100, .repeat_last_n = -1};
    request_.ignore_eos = true;
  }

  /// In a new runtime, as after a restart.
  size_t drafted(const Request& request) const {
    return Runtime(options_).generate(request).usage.drafted_tokens;
  }

  Request request_ = request_for(random_tokens(40), 60);
};

TEST_F(StoredReplies, SaveStepsAfterARestartAndChangeNoLogit) {
  const Completion first = Runtime(options_).generate(request_);
  EXPECT_EQ(first.counters.drafted_tokens, 0U);
  const Completion second = Runtime(options_).generate(request_);
  EXPECT_EQ(second.logits_sha256, first.logits_sha256);
  EXPECT_GT(second.usage.drafted_tokens, 30U);
  EXPECT_EQ(second.counters.steps + second.usage.drafted_tokens, 60U);
}

TEST_F(StoredReplies, KeepToTheirTenantAndSalt) {
  drafted(request_);
  Request other = request_;
  other.tenant = "other";
  EXPECT_EQ(drafted(other), 0U);
  other = request_;
  other.cache_salt = "other";
  EXPECT_EQ(drafted(other), 0U);
  EXPECT_GT(drafted(other), 0U);
}

TEST_F(StoredReplies, AreNeitherKeptNorReadWhereStateIsNot) {
  Request uncached = request_;
  uncached.use_cache = false;
  Request uncaptured = request_;
  uncaptured.most_captured = 40;
  EXPECT_EQ(drafted(uncached) + drafted(uncaptured) + drafted(request_) + drafted(uncached), 0U);
  EXPECT_GT(drafted(request_), 0U);
}

TEST_F(StoredReplies, GoWithThePromptsEvenFromARunningRuntime) {
  Runtime runtime(options_);
  runtime.generate(request_);
  EXPECT_GT(runtime.generate(request_).usage.drafted_tokens, 0U);
  runtime.flush();
  store::Disk(options_.store.dir, {}).evict_prompts();
  EXPECT_EQ(runtime.generate(request_).usage.drafted_tokens, 0U);
}

}  // namespace
}  // namespace kvgraft::test
