#include "runtime/scheduler.h"

#include <future>
#include <latch>
#include <stdexcept>

#include "engine/engine.h"
#include "runtime/harness.h"
#include "runtime/reporter.h"

namespace kvgraft::test {
namespace {

using runtime::Holding;
using runtime::Job;
using runtime::Slots;

/// A client that shares its opening with the others, and may cancel after some tokens.
Request client_request(uint32_t client) {
  Request request = request_for(random_tokens(20) + random_tokens(5 + 13 * (client % 8), client),
                                static_cast<int>(10 + client % 5 * 6));
  request.sampling = {.temperature = client % 2 == 0 ? 0.F : 1.F, .seed = client};
  request.use_cache = client % 7 != 0;
  return request;
}

void expect_solo_results(const Options& options, uint32_t clients, uint32_t rounds) {
  Runtime runtime(options);
  const auto client = [&](uint32_t id) {
    Request request = client_request(id);
    std::stop_source cancel;
    request.cancel = cancel.get_token();
    uint32_t steps = 0;
    request.on_step = [&](const Step& /*step*/) {
      if (id % 3 == 0 && ++steps == 1 + id % 8) cancel.request_stop();
    };
    return runtime.generate(request);
  };
  std::vector<Completion> results(clients * rounds);
  {
    std::vector<std::jthread> threads;
    threads.reserve(clients);
    for (uint32_t first = 0; first < clients; ++first) {
      threads.emplace_back([&, first] {
        for (uint32_t id = first; id < results.size(); id += clients) results[id] = client(id);
      });
    }
  }
  for (uint32_t id = 0; id < results.size(); ++id) {
    Request solo = client_request(id);
    if (id % 3 == 0) solo.max_tokens = static_cast<int>(1 + id % 8);
    EXPECT_EQ(results[id].finish, id % 3 == 0 ? Finish::Cancelled : Finish::Length);
    EXPECT_EQ(results[id].logits_sha256, cold(runtime, solo).logits_sha256) << "client " << id;
  }
}

class Batching : public ArchitectureTest {};
INSTANTIATE_TEST_SUITE_P(Scheduler, Batching, testing::ValuesIn(kArchitectures),
                         ArchitectureTest::name);

TEST_P(Batching, RequestsThatShareAPrefixComputeItOnce) {
  options_.model.parallel = 3;
  Runtime runtime(options_);
  std::vector<Request> requests;
  for (uint32_t seed = 2; seed < 5; ++seed) {
    requests.push_back(request_for(random_tokens(700) + random_tokens(5, seed)));
    requests.back().most_captured = 0;
  }
  EXPECT_EQ(runtime.share_prefix(requests).computed_tokens, is_recurrent() ? 0U : 700U);
  std::latch all_have_a_slot(3);
  std::vector<std::future<Completion>> results;
  for (Request request : requests) {
    request.on_step = [&, is_first = true](const Step& /*step*/) mutable {
      if (std::exchange(is_first, false)) all_have_a_slot.arrive_and_wait();
    };
    results.push_back(
        std::async(std::launch::async, [&, request] { return runtime.generate(request); }));
  }
  for (const auto& result : results) result.wait();
  for (size_t i = 0; i < requests.size(); ++i) {
    const Completion completion = results[i].get();
    EXPECT_EQ(completion.usage.grafted_tokens, is_recurrent() ? 0U : 700U);
    EXPECT_EQ(completion.logits_sha256, cold(runtime, requests[i]).logits_sha256);
  }
}

TEST_P(Batching, EightClientsWithCancellationsGetTheirSoloLogits) {
  options_.model.parallel = 5;
  options_.store.hot_bytes = 1 << 20;
  expect_solo_results(options_, 8, 2);
}

TEST_P(Batching, AnIdleSlotBetweenTwoJobsKeepsItsRows) {
  options_.model.parallel = 3;
  engine::Engine engine(options_.model.name, options_.model);
  const std::vector<Token> resident = random_tokens(5, 9);
  engine.context().compute(std::array{engine::Part{.slot = 1, .tokens = resident}});
  const std::vector<std::byte> rows = engine.cache().save_rows(1, resident.size());

  std::array requests = {request_for(random_tokens(9, 1), 70),
                         request_for(random_tokens(4, 2), 70)};
  std::array replies = {runtime::Reporter(requests[0]), runtime::Reporter(requests[1])};
  std::vector<std::shared_ptr<Job>> jobs;
  Slots slots(3);
  runtime::Scheduler scheduler(engine, slots, 512);
  for (Request& request : requests) {
    request.use_cache = false;
    jobs.push_back(std::make_shared<Job>(request, engine));
    jobs.back()->place(&request == requests.data() ? 0 : 2, {});
    scheduler.submit(jobs.back());
  }
  // Neither job can finish on one mailbox of tokens, so the two must come to run side by side.
  for (size_t burst = 0; burst < 7; ++burst) {
    for (size_t i = 0; i < jobs.size(); ++i) {
      while (replies[i].tokens().size() < requests[i].prompt.tokens.size() + 10 * (burst + 1)) {
        if (auto event = jobs[i]->mailbox().take()) replies[i].add(get<runtime::Generated>(*event));
      }
    }
    scheduler.wake();
  }
  for (const auto& job : jobs) {
    while (!job->mailbox().take()) scheduler.wake();
  }

  EXPECT_TRUE(engine.cache().save_rows(1, resident.size()) == rows);
  Runtime reference(options_);
  for (size_t i = 0; i < jobs.size(); ++i) {
    EXPECT_GT(jobs[i]->counters().batched_steps, 0U);
    EXPECT_EQ(replies[i].finish(Finish::Length).logits_sha256,
              cold(reference, requests[i]).logits_sha256);
  }
}

using Scheduler = RuntimeTest;

TEST_F(Scheduler, PinnedClientsGetTheirSoloLogits) {
  pin();
  options_.model.parallel = 3;
  expect_solo_results(options_, 4, 2);
}

TEST_F(Scheduler, ACancelledPrefillKeepsItsWorkAndResumes) {
  engine::Engine engine(options_.model.name, options_.model);
  Request request = request_for(random_tokens(600));
  // A job rests when its mailbox is full, here of blocks, so it cannot finish unseen.
  for (size_t boundary = 4; boundary < 600; boundary += 4) {
    request.prompt.boundaries.push_back(boundary);
  }
  const auto job = std::make_shared<Job>(request, engine);
  Slots slots(1);
  runtime::Scheduler scheduler(engine, slots, 10);
  scheduler.submit(job);
  size_t stored = 0;
  for (std::optional<runtime::Event> event; !event || !holds_alternative<runtime::Ended>(*event);) {
    event = job->mailbox().take();
    if (event) job->abandon();
    scheduler.wake();
    if (const auto* block = event ? get_if<runtime::BlockReady>(&*event) : nullptr)
      stored = block->end;
  }
  EXPECT_GT(job->prompt_left(), 0U);
  EXPECT_GE(stored, 10U);
  EXPECT_EQ(stored, job->progress());
}

TEST_F(Scheduler, AStalledClientHoldsUpNoOtherAndAQueuedOneCanCancel) {
  options_.model.parallel = 2;
  Runtime runtime(options_);
  std::latch release(1);
  const auto stall = [&](uint32_t seed) {
    std::promise<void> stalled;
    std::future<void> has_stalled = stalled.get_future();
    auto result = std::async(std::launch::async, [&, seed, stalled = std::move(stalled)]() mutable {
      Request request = request_for(random_tokens(10, seed), 100);
      request.on_step = [&, first = true](const Step& /*step*/) mutable {
        if (std::exchange(first, false)) stalled.set_value();
        release.wait();
      };
      return runtime.generate(request);
    });
    has_stalled.wait();
    return result;
  };
  auto first = stall(1);
  EXPECT_EQ(runtime.generate(request_for(random_tokens(10, 2), 50)).tokens.size(), 50U);

  auto second = stall(3);
  Request queued = request_for(random_tokens(10, 4));
  std::stop_source cancel;
  queued.cancel = cancel.get_token();
  queued.on_wait = [&](size_t /*done*/) { cancel.request_stop(); };
  const Completion cancelled = runtime.generate(queued);
  EXPECT_EQ(cancelled.finish, Finish::Cancelled);
  EXPECT_EQ(cancelled.usage.computed_tokens, 0U);

  release.count_down();
  EXPECT_EQ(first.get().tokens.size(), 100U);
  EXPECT_EQ(second.get().tokens.size(), 100U);
}

TEST_F(Scheduler, ACallbackThatThrowsFreesTheSlotAndKeepsThePrompt) {
  Runtime runtime(options_);
  Request request = request_for(random_tokens(50), 200);
  request.on_step = [](const Step& /*step*/) { throw std::domain_error("gone"); };
  EXPECT_THROW(runtime.generate(request), std::domain_error);
  runtime.flush();

  request = request_for(random_tokens(50));
  const Completion completion = Runtime(options_).generate(request);
  EXPECT_EQ(completion.usage.computed_tokens, 1U);
  EXPECT_EQ(runtime.generate(request).logits_sha256, completion.logits_sha256);
}

TEST(Slots, PrefersRowsInPlaceThenNeighbours) {
  Slots slots(4);
  const auto acquire = [&](const Holding& wanted) { return slots.acquire(wanted, {}, [] {}); };
  const Holding text{.tokens = random_tokens(300)};
  {
    const auto first = acquire({});
    const auto second = acquire({});
    const auto third = acquire({});
    auto fourth = acquire({});
    fourth->held() = text;
    EXPECT_FALSE(slots.borrow(fourth->slot()));
  }
  auto reuser = acquire(text);
  EXPECT_EQ(reuser->slot(), 3);
  EXPECT_EQ(shared_rows(reuser->held(), text), 300U);
  EXPECT_EQ(acquire({})->slot(), 2);
}

TEST(Slots, PinnedRowsAreSharedOnlyUpToACutThatBothMadeAlike) {
  const auto shared = [](std::vector<size_t> a, std::vector<size_t> b, size_t length) {
    return shared_rows(Holding{{}, random_tokens(length), std::move(a)},
                       Holding{{}, random_tokens(100), std::move(b)});
  };
  EXPECT_EQ(shared({10, 50}, {10, 50, 70}, 100), 50U);
  EXPECT_EQ(shared({10, 50}, {10, 50}, 49), 10U);
  EXPECT_EQ(shared({10, 30, 50}, {10, 50}, 100), 10U);
  EXPECT_EQ(shared({5, 50}, {10, 50}, 100), 0U);
}

}  // namespace
}  // namespace kvgraft::test
