#include "kvgraft/error.h"
#include "runtime/harness.h"
#include "runtime/model_drafter.h"

namespace kvgraft::test {
namespace {

class DraftModel : public RuntimeTest {
 protected:
  /// Feeds a drafter a reply that it can foretell or not, and returns its guesses and the hits.
  std::pair<size_t, size_t> follow(const std::vector<Token>& prompt,
                                   const std::vector<Token>& reply) {
    engine::Engine model(options_.model.name, options_.model);
    runtime::ModelDrafter drafter(model, 0, model.vocabulary().size());
    const runtime::StepCosts costs{.plain_ms = 1e9, .token = 0.1};
    std::vector<Token> text = prompt;
    std::pair<size_t, size_t> counts;
    for (const Token token : reply) {
      for (const Token guess : drafter.draft(text, 1, costs)) {
        ++counts.first;
        if (guess == token) ++counts.second;
      }
      text.push_back(token);
      drafter.observe(token);
    }
    return counts;
  }
};

TEST_F(DraftModel, SavesStepsAndChangesNoLogit) {
  Request request = request_for(random_tokens(20), 40);
  request.sampling.presence_penalty = 100;  // No token recurs, so the text itself gives no drafts.
  request.ignore_eos = true;
  request.use_cache = false;  // Nor do earlier replies.
  const Completion plain = Runtime(options_).generate(request);
  EXPECT_EQ(plain.counters.drafted_tokens, 0U);

  options_.model.draft_model = tiny_model();
  options_.model.parallel = 2;
  const Completion drafted = Runtime(options_).generate(request);
  EXPECT_GT(drafted.counters.accepted_tokens, 0U);
  EXPECT_EQ(drafted.logits_sha256, plain.logits_sha256);

  // The first guess is right and precedes all timing of guesses, so load cannot fail this test.
  request.max_tokens = 4;
  EXPECT_EQ(Runtime(options_).generate(request).counters.accepted_tokens, 1U);
}

TEST_F(DraftModel, GoesOnWhileItIsRightAndRestsWhileItIsWrong) {
  const std::vector<Token> prompt = random_tokens(20);
  Request request = request_for(prompt, 150);
  request.ignore_eos = true;
  const auto [guesses, hits] = follow(prompt, Runtime(options_).generate(request).tokens);
  EXPECT_GT(guesses, 140U);
  EXPECT_EQ(hits, guesses);
  EXPECT_LT(follow(prompt, random_tokens(150, 2)).first, 50U);
}

TEST_F(DraftModel, ReadsOnlyTheEndOfALongText) {
  options_.model.context = 256;
  EXPECT_GT(follow(random_tokens(5000), random_tokens(20, 2)).first, 0U);
}

TEST_F(DraftModel, MustBeAbleToTakeATokenBack) {
  options_.model.draft_model = tiny_model("lfm2");
  EXPECT_THROW(Runtime{options_}, Error);
}

}  // namespace
}  // namespace kvgraft::test
