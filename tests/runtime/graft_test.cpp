#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <algorithm>
#include <fstream>
#include <set>

#include "engine/backend.h"
#include "runtime/harness.h"
#include "runtime/job.h"
#include "runtime/recomputer.h"
#include "runtime/reporter.h"
#include "store/block_store.h"
#include "support/faults.h"

namespace kvgraft::test {
namespace {

namespace fs = std::filesystem;

/// Checks a request against its cold run, and returns how many tokens it grafted.
size_t grafts_exactly(Runtime& runtime, Runtime& reference, const Request& request) {
  const Completion completion = runtime.generate(request);
  EXPECT_EQ(completion.logits_sha256, cold(reference, request).logits_sha256);
  const Usage& usage = completion.usage;
  EXPECT_EQ(usage.grafted_tokens + usage.computed_tokens, request.prompt.tokens.size());
  return usage.grafted_tokens;
}

/// The same in a new Runtime, which has nothing but the disk.
size_t grafts_exactly(const Options& options, const Request& request) {
  Runtime runtime(options);
  return grafts_exactly(runtime, runtime, request);
}

/// Computes a request alone, as if every step took the same time. How far a job drafts depends on
/// the times that it is told, so with real ones a busy machine would change the counters.
Completion with_steady_steps(const Options& options, Request request) {
  request.use_cache = false;
  engine::Engine engine(options.model.name, options.model);
  runtime::Reporter reply(request);
  runtime::Job job(request, engine);
  job.place(0, {});
  job.start();
  while (!job.has_ended()) {
    engine.context().compute(std::array{job.next_part(engine.shape().batch)});
    job.absorb(0, /*ms=*/1, /*shared=*/false);
  }
  while (reply.tokens().size() < job.tokens().size())
    reply.add(get<runtime::Generated>(job.mailbox().take().value()));
  Completion completion = reply.finish(Finish::Length);
  completion.counters = job.counters();
  return completion;
}

std::vector<fs::path> block_files(const fs::path& store) {
  const fs::directory_iterator files(store / "state" / "blocks");
  return {begin(files), end(files)};
}

void flip_bit(const fs::path& path, size_t offset) {
  std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary);
  const int byte = file.seekg(static_cast<std::streamoff>(offset)).get();
  file.seekp(static_cast<std::streamoff>(offset)).put(static_cast<char>(byte ^ 1));
}

class Graft : public ArchitectureTest {};
INSTANTIATE_TEST_SUITE_P(All, Graft, testing::ValuesIn(kArchitectures), ArchitectureTest::name);

TEST_P(Graft, FromDiskWithAnUnseenSuffixAndThenRepeated) {
  Runtime(options_).generate(request_for(random_tokens(270), 0));
  const Request request = request_for(random_tokens(270) + random_tokens(9, 2));
  options_.model.threads = 2;
  options_.model.ubatch = 5;
  options_.model.parallel = 2;
  EXPECT_EQ(grafts_exactly(options_, request), 270U);
  options_.model.ubatch = 512;
  EXPECT_EQ(grafts_exactly(options_, request), 278U);
}

TEST_P(Graft, AQuantisedCacheIsAsExactAndHasStateOfItsOwn) {
  const ModelInfo halves = Runtime(options_).model();
  options_.model.cache_type_k = CacheType::Q8_0;
  const ModelInfo keys_only = Runtime(options_).model();
  options_.model.cache_type_v = CacheType::Q8_0;
  Runtime runtime(options_);
  EXPECT_EQ(runtime.model().exactness, Exactness::Portable) << runtime.model().pinned_reason;
  EXPECT_EQ(std::set({halves.identity, keys_only.identity, runtime.model().identity}).size(), 3U);
  EXPECT_EQ(runtime.model().state_bytes_per_token, halves.state_bytes_per_token * 34 / 64);

  runtime.generate(request_for(random_tokens(150), 0));
  runtime.flush();
  options_.model.threads = 2;
  options_.model.ubatch = 3;
  Runtime other(options_);
  EXPECT_EQ(grafts_exactly(other, runtime, request_for(random_tokens(170))), 150U);
}

TEST_P(Graft, StepsAndThreadsChangeNothing) {
  const Request request = request_for(random_tokens(70));
  Runtime reference(options_);
  const Completion expected = cold(reference, request);
  for (const auto& [ubatch, threads] : {std::pair(1, 1), {7, 2}, {33, 3}}) {
    options_.model.ubatch = ubatch;
    options_.model.threads = threads;
    Runtime runtime(options_);
    EXPECT_EQ(runtime.model().identity, reference.model().identity);
    EXPECT_EQ(cold(runtime, request).logits_sha256, expected.logits_sha256);
  }
}

TEST_P(Graft, GeneratedTokensAreGraftedUpToTheFirstDifference) {
  const std::vector<Token> prompt = random_tokens(250);
  const std::vector<Token> reply = Runtime(options_).generate(request_for(prompt, 20)).tokens;
  EXPECT_EQ(grafts_exactly(options_, request_for(prompt + reply + random_tokens(3, 2))), 269U);

  std::vector<Token> retokenized = prompt + reply;
  retokenized[260] = 3 + ' ';
  Runtime runtime(options_);
  const Completion completion = runtime.generate(request_for(retokenized));
  EXPECT_EQ(completion.diverged_at, 260U);
  EXPECT_EQ(completion.usage.grafted_tokens, is_recurrent() ? 256U : 260U);
  EXPECT_EQ(completion.logits_sha256, cold(runtime, request_for(retokenized)).logits_sha256);
}

TEST_P(Graft, SpeculationChangesNothing) {
  Runtime runtime(options_);
  Runtime reference(options_);
  // Over two letters every n-gram recurs, so drafts are frequent, and both kept and refused.
  Request request = request_for(random_tokens(30), 70);
  request.sampling = {
      .temperature = 0.7F, .seed = 3, .grammar = "root ::= (\"abcab\" [xy]){5} (\"abba\" [xy]){9}"};
  const Completion drafted = runtime.generate(request);
  const Completion plain = cold(reference, request);
  EXPECT_EQ(drafted.logits_sha256, plain.logits_sha256);
  EXPECT_EQ(plain.counters.drafted_tokens, 0U);
  if (!is_recurrent()) {
    EXPECT_GT(drafted.counters.accepted_tokens, 0U);
    EXPECT_EQ(drafted.counters.steps + drafted.counters.accepted_tokens, plain.counters.steps);
    const Completion steady = with_steady_steps(options_, request);
    EXPECT_EQ(steady.logits_sha256, plain.logits_sha256);
    EXPECT_GT(steady.counters.accepted_tokens, 0U);
    EXPECT_GT(steady.counters.drafted_tokens, steady.counters.accepted_tokens);
  }
  request.sampling = {};
  const std::vector<Token> reply = runtime.generate(request).tokens;
  EXPECT_EQ(grafts_exactly(runtime, reference, request), 29U);
  runtime.flush();
  EXPECT_EQ(grafts_exactly(options_, request_for(request.prompt.tokens + reply)), 99U);
}

TEST_P(Graft, PinnedResumesAtTheGridAndAtBoundaries) {
  pin();
  Request entry = request_for(random_tokens(280), 0);
  entry.prompt.boundaries = {20, 280};
  Request question = request_for(random_tokens(280) + random_tokens(6, 2));
  question.prompt.boundaries = entry.prompt.boundaries;
  {
    Runtime runtime(options_);
    ASSERT_EQ(runtime.model().exactness, Exactness::Pinned);
    runtime.generate(entry);
  }
  options_.model.ubatch = 3;
  options_.model.parallel = 2;
  EXPECT_EQ(grafts_exactly(options_, question), 280U);
}

// Short, because tests/e2e/test_run.py runs it on a software driver.
TEST_P(Graft, OnAGpuFromDisk) {
  engine::start_backend();
  if (engine::describe_gpus().empty()) GTEST_SKIP() << "needs a GPU for Vulkan";
  options_.model.gpu_layers = -1;
  options_.model.context = 256;
  Runtime runtime(options_);
  ASSERT_EQ(runtime.model().exactness, Exactness::Pinned);
  const size_t stored = is_long_run() ? 40 : 8;  // The tiny models' window is 32.
  Request request = request_for(random_tokens(stored + 1), 2);
  request.prompt.boundaries = {stored};
  const Completion first = runtime.generate(request);
  runtime.flush();
  cold(runtime, request_for(random_tokens(8, 2), 1));  // Overwrites the rows on the GPU.
  const Completion grafted = runtime.generate(request);
  EXPECT_EQ(grafted.usage.grafted_tokens, stored);
  EXPECT_EQ(grafted.logits_sha256, first.logits_sha256);
}

TEST_P(Graft, AnAuditRecomputesTheStoredBytes) {
  const std::vector<Token> tokens = random_tokens(60);
  Request request = request_for(tokens, 0);
  request.prompt.boundaries = {25};
  request.owner = Owner{"entry", 60};
  options_.model.ubatch = 7;
  Runtime(options_).generate(request);

  runtime::Recomputer recomputer(options_.model);
  const auto scope = store::Scope::of(recomputer.identity(), "");
  std::vector<store::BlockHeader> chain = {
      {scope, scope.root(), 0, {tokens.begin(), tokens.begin() + 25}}};
  chain.push_back({scope, chain[0].id(), 25, {tokens.begin() + 25, tokens.end()}});
  recomputer.recompute(std::span(chain).first(1));
  const store::Block expected = recomputer.recompute(chain);

  store::Block stored(expected.header());
  std::vector<store::PlaneTarget> targets;
  for (const size_t row_size : stored.header().row_sizes) {
    targets.push_back({row_size, 25, stored.plane(targets.size())});
  }
  store::BlockStore store(options_.store);
  store::Match match =
      store.find({.scope = scope, .tokens = tokens, .needs_snapshot = is_recurrent()});
  std::vector<std::byte> snapshot;
  ASSERT_EQ(match.tokens, 60U);
  ASSERT_TRUE(store.read(match, targets, snapshot));
  std::ranges::copy(snapshot, stored.snapshot().begin());
  EXPECT_EQ(sha256(stored.payload()), sha256(expected.payload()));
}

// Each request keeps some of the last one's text, as an edited conversation does.
RC_GTEST_PROP(History, NeverChangesTheLogits, ()) {
  const auto below = [](size_t end) {
    return *rc::gen::resize(100, rc::gen::inRange<size_t>(0, end));
  };
  const TempDir store;
  Runtime runtime(
      {.model = ModelOptions{.name = tiny_model(kArchitectures[below(kArchitectures.size())]),
                             .threads = 1,
                             .context = 256,
                             .ubatch = static_cast<int>(1 + below(40)),
                             .parallel = static_cast<int>(1 + below(2))},
       .store = StoreOptions{.dir = store.path()}});
  std::vector<Token> text;
  for (int turn = 0; turn < 3; ++turn) {
    text.resize(below(text.size() + 1));
    Request request = request_for(text + random_tokens(1 + below(20), below(3)), below(4));
    request.prompt.boundaries = {below(request.prompt.tokens.size() + 1)};
    const Completion completion = runtime.generate(request);
    RC_ASSERT(*completion.logits_sha256 == *cold(runtime, request).logits_sha256);
    text = request.prompt.tokens + completion.tokens;
  }
}

class Restores : public ArchitectureTest {};
INSTANTIATE_TEST_SUITE_P(SlidingAndHybrid, Restores,
                         testing::Values("gemma3", "gemma4", "lfm2", "qwen35"),
                         ArchitectureTest::name);

TEST_P(Restores, AHundredAreExactAndComputeOneToken) {
  Runtime runtime(options_);
  // The two texts take turns in the one slot, so each must come back from the store.
  const std::array requests = {request_for(random_tokens(130, 1), 2),
                               request_for(random_tokens(100, 2), 2)};
  const std::array expected = {cold(runtime, requests[0]), cold(runtime, requests[1])};
  for (const Request& request : requests) runtime.generate(request);
  for (size_t i = 0; i < 100; ++i) {
    const Completion completion = runtime.generate(requests[i % 2]);
    ASSERT_EQ(completion.logits_sha256, expected[i % 2].logits_sha256);
    ASSERT_EQ(completion.usage.computed_tokens, 1U);
  }
}

TEST_P(Restores, AChangedTurnIsRecomputedFromItsStart) {
  Runtime runtime(options_);
  Runtime reference(options_);
  Request request = request_for(random_tokens(120));
  request.prompt.boundaries = {40, 80};
  runtime.generate(request);
  request.prompt.tokens[90] = 3 + ' ';
  EXPECT_EQ(grafts_exactly(runtime, reference, request), is_recurrent() ? 80U : 90U);
  request.prompt.tokens.resize(80);
  grafts_exactly(runtime, reference, request);
  EXPECT_EQ(grafts_exactly(runtime, reference, request), 79U);
}

TEST_P(Restores, ATurnContinuesInItsSlotWithoutReadingTheStore) {
  Runtime runtime(options_);
  Runtime reference(options_);
  const std::vector<Token> prompt = random_tokens(50);
  const std::vector<Token> reply = runtime.generate(request_for(prompt)).tokens;
  runtime.flush();
  for (const fs::path& file : block_files(options_.store.dir)) fs::resize_file(file, 0);
  EXPECT_EQ(grafts_exactly(runtime, reference, request_for(prompt + reply + prompt)), 53U);
}

using Reuse = RuntimeTest;

TEST_F(Reuse, ASlotServesWithoutTheStoreAndIsToppedUpFromIt) {
  Runtime reference(options_);
  Runtime runtime(options_);
  runtime.generate(request_for(random_tokens(100)));
  Runtime(options_).generate(request_for(random_tokens(300), 0));
  EXPECT_EQ(grafts_exactly(runtime, reference, request_for(random_tokens(310))), 300U);

  options_.store = {.dir = dir_ / "none", .budget = 0};
  Runtime storeless(options_);
  storeless.generate(request_for(random_tokens(100)));
  EXPECT_EQ(grafts_exactly(storeless, reference, request_for(random_tokens(60))), 59U);
}

TEST_F(Reuse, TheHotTierServesWhatLeftTheSlot) {
  for (const size_t hot_bytes : {0, 1 << 24}) {
    options_.store = {.dir = dir_ / std::to_string(hot_bytes), .hot_bytes = hot_bytes};
    Runtime runtime(options_);
    const Request request = request_for(random_tokens(300));
    const Completion first = runtime.generate(request);
    EXPECT_EQ(runtime.generate(request).counters.restored_tokens, 0U);
    cold(runtime, request_for(random_tokens(300, 2)));
    const Completion again = runtime.generate(request);
    EXPECT_EQ(again.counters.restored_tokens, 299U);
    EXPECT_EQ(again.counters.hot_tokens, hot_bytes > 0 ? 299U : 0U);
    EXPECT_EQ(again.logits_sha256, first.logits_sha256);
  }
}

TEST_F(Reuse, ConversationsThatTakeTurnsStayInTheirSlots) {
  options_.model.parallel = 3;
  Runtime runtime(options_);
  std::array chats = {random_tokens(20) + random_tokens(30, 2),
                      random_tokens(20) + random_tokens(30, 3)};
  for (uint32_t turn = 0; turn < 8; ++turn) {
    std::vector<Token>& chat = chats[turn % 2];
    const Completion completion = runtime.generate(request_for(chat));
    if (turn >= 2) {
      EXPECT_EQ(completion.usage.computed_tokens, 11U);
      EXPECT_EQ(completion.counters.restored_tokens, 0U);
    }
    chat = chat + completion.tokens + random_tokens(10, turn);
  }
}

TEST_F(Reuse, TenantsAndSaltsShareNothing) {
  options_.store.hot_bytes = 1 << 24;
  Runtime runtime(options_);
  Request request = request_for(random_tokens(40));
  const auto grafted = [&] { return runtime.generate(request).usage.grafted_tokens; };
  EXPECT_EQ(grafted(), 0U);
  request.tenant = "other";
  EXPECT_EQ(grafted(), 0U);
  request.cache_salt = "salt";
  EXPECT_EQ(grafted(), 0U);
  EXPECT_EQ(grafted(), 39U);
}

TEST_F(Reuse, NoCacheTouchesNoStateAndLeavesNone) {
  Runtime runtime(options_);
  const Request request = request_for(random_tokens(40));
  cold(runtime, request);
  EXPECT_FALSE(fs::exists(options_.store.dir));
  EXPECT_EQ(runtime.generate(request).usage.grafted_tokens, 0U);
  EXPECT_EQ(cold(runtime, request).usage.computed_tokens, 40U);
}

TEST_F(Reuse, OneChangedWeightByteMissesWhateverTheNameAndDate) {
  const fs::path model = dir_ / "model.gguf";
  fs::copy_file(tiny_model(), model);
  options_.model.name = model;
  const Request request = request_for(random_tokens(40));
  Runtime(options_).generate(request);
  const auto date = fs::last_write_time(model);
  flip_bit(model, 20'000);  // In the embedding of a token that neither probe nor prompt holds.
  fs::last_write_time(model, date);
  EXPECT_EQ(grafts_exactly(options_, request), 0U);

  options_.model.name = tiny_model();
  EXPECT_EQ(grafts_exactly(options_, request), 39U);
}

TEST_F(Reuse, PinnedStateIsKeptApartByLevelThreadsAndChunks) {
  Request request = request_for(random_tokens(270));
  Runtime(options_).generate(request);
  pin();
  Runtime runtime(options_);
  Runtime reference(options_);
  EXPECT_EQ(grafts_exactly(runtime, reference, request), 0U);
  EXPECT_EQ(grafts_exactly(runtime, reference, request), 256U);
  request.prompt.boundaries = {100};
  EXPECT_EQ(grafts_exactly(runtime, reference, request), 0U);
  options_.model.threads = 2;
  EXPECT_NE(Runtime(options_).model().identity, runtime.model().identity);
}

TEST_F(Reuse, PinnedKeepsNothingThatDecodingMade) {
  pin();
  Runtime runtime(options_);
  const std::vector<Token> prompt = random_tokens(250);
  const std::vector<Token> reply = runtime.generate(request_for(prompt, 20)).tokens;
  EXPECT_EQ(grafts_exactly(runtime, runtime, request_for(prompt + reply)), 0U);
}

TEST_F(Reuse, ADamagedBlockIsRecomputedAndRewritten) {
  const Request request = request_for(random_tokens(300), 1);
  Runtime(options_).generate(request);
  for (const fs::path& file : block_files(options_.store.dir)) {
    if (!fs::exists(file)) continue;
    flip_bit(file, fs::file_size(file) / 2);
    EXPECT_LE(grafts_exactly(options_, request), 256U);
    EXPECT_EQ(grafts_exactly(options_, request), 299U);
  }
}

TEST_F(Reuse, FiftyTurnsWriteLittleMoreThanTheirFinalState) {
  Runtime runtime(options_);
  Prompt prompt;
  for (uint32_t turn = 0; turn < 50; ++turn) {
    prompt.tokens = prompt.tokens + random_tokens(12, turn);
    prompt.boundaries.push_back(prompt.tokens.size() - 2);
    const Completion completion = runtime.generate({.prompt = prompt, .max_tokens = 8});
    EXPECT_LE(completion.usage.computed_tokens, 13U);
    prompt.tokens = prompt.tokens + completion.tokens;
  }
  runtime.flush();
  size_t written = 0;
  for (const fs::path& file : block_files(options_.store.dir)) written += fs::file_size(file);
  const size_t final_state = prompt.tokens.size() * runtime.model().state_bytes_per_token;
  EXPECT_GT(written, final_state * 9 / 10);
  EXPECT_LE(written, final_state * 3 / 2);
}

TEST_F(Reuse, RemovingAnOwnerKeepsTheSharedPreamble) {
  const auto entry = [](const std::string& id, uint32_t seed) {
    Request request = request_for(random_tokens(30) + random_tokens(50, seed), 0);
    request.prompt.boundaries = {30};
    request.owner = Owner{id, 80};
    return request;
  };
  Runtime(options_).generate(entry("first", 2));
  Runtime(options_).generate(entry("second", 3));
  store::BlockStore(options_.store).remove_owners("", std::vector<std::string>{"first"});
  EXPECT_EQ(Runtime(options_).generate(entry("second", 3)).usage.grafted_tokens, 80U);
  EXPECT_EQ(Runtime(options_).generate(entry("first", 2)).usage.grafted_tokens, 30U);
}

}  // namespace
}  // namespace kvgraft::test
