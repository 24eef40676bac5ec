#include "kvgraft/host.h"

#include <gmock/gmock.h>

#include <cfenv>
#include <future>
#include <latch>

#include "engine/memory_guard.h"
#include "kvgraft/error.h"
#include "runtime/harness.h"
#include "runtime/loaded.h"
#include "runtime/resources.h"

namespace kvgraft::test {
namespace {

using testing::ElementsAre;

class Hosting : public RuntimeTest {
 protected:
  const std::string llama_ = tiny_model("llama");
  const std::string gemma_ = tiny_model("gemma3");
  const std::string qwen_ = tiny_model("qwen35");
};

TEST_F(Hosting, ModelsShareThePoolAndGetTheirSoloLogits) {
  options_.model.threads = 2;
  Host host(options_);
  const Request request = request_for(random_tokens(100), 20);
  const auto start = [&](const std::string& name) {
    return std::async(std::launch::async, [&] { return host.model(name)->generate(request); });
  };
  std::array running = {std::pair(llama_, start(llama_)), std::pair(gemma_, start(gemma_))};
  for (auto& [name, completion] : running) {
    Runtime alone({.model = ModelOptions{.name = name, .threads = 1, .context = 1024}});
    EXPECT_EQ(completion.get().logits_sha256, cold(alone, request).logits_sha256);
  }
  EXPECT_EQ(host.model(), host.model(llama_));
}

TEST_F(Hosting, TheProgramsRoundingModeChangesNoLogit) {
  options_.model.threads = 2;
  const Request request = request_for(random_tokens(100), 20);
  const auto logits = [&] { return cold(*Host(options_).model(llama_), request).logits_sha256; };
  const auto expected = logits();
  std::fesetround(FE_UPWARD);
  EXPECT_EQ(logits(), expected);
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  std::fesetround(FE_TONEAREST);
}

TEST_F(Hosting, TheLeastRecentlyUsedIdleModelMakesRoom) {
  options_.max_models = 2;
  Host host(options_);
  for (const std::string& name : {llama_, gemma_, llama_, qwen_}) host.model(name);
  EXPECT_THAT(host.loaded(), ElementsAre(llama_, qwen_));
  EXPECT_THROW(host.model(dir_ / "missing.gguf"), Error);
  EXPECT_THAT(host.loaded(), ElementsAre(llama_, qwen_));
  {
    const std::array held = {host.model(llama_), host.model(qwen_), host.model(gemma_)};
    EXPECT_EQ(host.loaded().size(), 3U);
  }
  host.model(llama_);
  EXPECT_THAT(host.loaded(), ElementsAre(gemma_, llama_));
}

TEST_F(Hosting, AnIdleModelMakesRoomWhenMemoryIsShort) {
  Host host(options_);
  std::shared_ptr<Runtime> held = host.model(gemma_);
  engine::Reservation others;
  ASSERT_TRUE(others.take(engine::Reservation::room()));
  EXPECT_THROW(host.model(llama_), Error);
  held.reset();
  host.model(llama_);
  EXPECT_THAT(host.loaded(), ElementsAre(llama_));
}

TEST_F(Hosting, AnUnloadedModelFindsItsStateInTheSharedHotTier) {
  options_.max_models = 1;
  options_.store.hot_bytes = 1 << 24;
  Host host(options_);
  const Request request = request_for(random_tokens(40));
  host.model()->generate(request);
  host.model(gemma_);
  EXPECT_THAT(host.loaded(), ElementsAre(gemma_));
  EXPECT_EQ(host.model()->generate(request).counters.hot_tokens, 39U);
}

TEST_F(Hosting, ALoadedModelLendsItsStoreAndIsNeverUnloaded) {
  options_.max_models = 1;
  Runtime runtime(options_);
  Host first(options_, runtime);
  Host second(options_, runtime);
  EXPECT_EQ(&first.resources().blocks(), &second.resources().blocks());
  first.model(gemma_);
  EXPECT_EQ(first.model().get(), &runtime);
}

TEST_F(Hosting, ALoadHoldsUpOnlyThoseWhoWantThatModel) {
  runtime::Loaded<int> models;
  std::latch started(1);
  std::latch finish(1);
  const auto quickly = [](const auto& /*path*/) { return std::make_shared<int>(1); };
  const auto slowly = [&](const auto& /*path*/) {
    started.count_down();
    finish.wait();
    return std::make_shared<int>(2);
  };
  auto teacher = std::async(std::launch::async, [&] { return models.get(gemma_, {}, slowly); });
  started.wait();
  auto second = std::async(std::launch::async, [&] { return models.get(gemma_, {}, quickly); });

  EXPECT_EQ(*models.get(llama_, {}, quickly), 1);
  std::stop_source cancel;
  cancel.request_stop();
  EXPECT_THROW(models.get(gemma_, cancel.get_token(), quickly), Error);

  finish.count_down();
  EXPECT_EQ(teacher.get(), second.get());
}

}  // namespace
}  // namespace kvgraft::test
