// A failing disk under the whole product: a real model, the real sandbox, the public interface.

#include <gtest/gtest.h>

#include "answering/kinds.h"
#include "kvgraft/error.h"
#include "kvgraft/runtime.h"
#include "kvgraft/store.h"
#include "review/told.h"
#include "store/disk.h"
#include "support/faults.h"
#include "support/paths.h"

namespace kvgraft::test {
namespace {

namespace fs = std::filesystem;

const Task kTask{
    .question = "What is 6 times 7?", .answer = "42", .program = "a = 6\nb = 7\nprint(a * b)"};

class UpkeepFaultTest : public testing::TestWithParam<Fault> {
 protected:
  static Options in(const TempDir& dir) {
    return {.model = ModelOptions{.name = tiny_model(), .threads = 1, .context = 1024},
            .store = StoreOptions{.dir = dir / "store"}};
  }

  static void add_notes(const Options& options) {
    Knowledge knowledge(options);
    knowledge.add({"owls.txt", "Owls hunt at night."});
    knowledge.add({"bees.txt", "Bees dance to point at flowers."});
  }

  static void expect_clean(const Options& options) {
    for (const Problem& problem : check_store(options).problems) ADD_FAILURE() << problem.what;
  }
};

TEST_P(UpkeepFaultTest, NoAcknowledgedDepositIsLost) {
  at_each_io_call(GetParam(), 29, [&](const Faulty& faulty) {
    const TempDir dir;
    Runtime runtime(in(dir));
    Learned learned;
    faulty([&] { learned = Knowledge(in(dir), runtime).learn(kTask, {.solve = false}); });
    runtime.flush();
    expect_clean(in(dir));
    if (learned.status != LearnStatus::Deposited) return;
    const Answer answer = Knowledge(in(dir), runtime).ask(kTask.question);
    EXPECT_EQ(answer.basis, Basis::Recalled);
    EXPECT_EQ(answer.answer, "42");
  });
}

TEST_P(UpkeepFaultTest, LogitsAreNeverWrong) {
  const auto logits = [](Runtime& runtime, size_t length, bool use_cache = true) {
    Request request{.max_tokens = 2, .ignore_eos = true, .use_cache = use_cache};
    for (size_t i = 0; i < length; ++i) request.prompt.tokens.push_back(10 + i % 90);
    return runtime.generate(request).logits_sha256;
  };
  const TempDir seeded;
  Runtime reference(in(seeded));
  const auto cold = logits(reference, 280, /*use_cache=*/false);
  {
    Runtime seeder(in(seeded));
    logits(seeder, 270);
  }
  at_each_io_call(GetParam(), 11, [&](const Faulty& faulty) {
    const TempDir dir;
    fs::copy(seeded.path(), dir.path(), fs::copy_options::recursive);
    auto struck = std::make_unique<Runtime>(in(dir));
    faulty([&] {
      EXPECT_EQ(logits(*struck, 280), cold);
      struck.reset();
    });
    struck.reset();
    expect_clean(in(dir));
    Runtime next(in(dir));
    EXPECT_EQ(logits(next, 280), cold);
  });
}

TEST_P(UpkeepFaultTest, ABundleAppearsWholeOrNotAtAll) {
  const TempDir source;
  add_notes(in(source));
  at_each_io_call(GetParam(), 11, [&](const Faulty& faulty) {
    const TempDir dir;
    bool acknowledged = false;
    faulty([&] {
      acknowledged =
          export_bundle(in(source), dir / "bundle", {.state = StateChoice::All}).sent.entries == 2;
    });
    if (acknowledged || !fs::is_empty(dir.path())) {
      EXPECT_EQ(
          import_bundle(in(dir), dir / "bundle", {.audit = 0, .trust = true}).received.entries, 2);
    }
  });
  expect_clean(in(source));
}

TEST_P(UpkeepFaultTest, AnImportAddsAllEntriesOrNone) {
  const TempDir source;
  add_notes(in(source));
  export_bundle(in(source), source / "bundle", {.state = StateChoice::All});
  at_each_io_call(GetParam(), 23, [&](const Faulty& faulty) {
    const TempDir dir;
    bool acknowledged = false;
    faulty([&] {
      import_bundle(in(dir), source / "bundle", {.audit = 0, .trust = true});
      acknowledged = true;
    });
    expect_clean(in(dir));
    const size_t entries = Knowledge(in(dir)).list().size();
    EXPECT_TRUE(entries == 2 || (entries == 0 && !acknowledged)) << entries;
  });
}

TEST(UpkeepTest, GcSaysSoIfAPromptRemains) {
  const TempDir dir;
  const Options options{.store = StoreOptions{.dir = dir.path()}};
  const auto scope = store::Scope::of("model", "");
  const std::vector<Token> tokens = {1, 2};
  store::Disk disk(dir.path(), options.store.budget);
  disk.write(store::Block({scope, scope.root(), 0, tokens}));
  {
    const store::Match pinned = disk.find({.scope = scope, .tokens = tokens});
    EXPECT_THROW(collect_garbage(options, {.prompts = true}), Error);
  }
  EXPECT_EQ(collect_garbage(options, {.prompts = true}).blocks, 1);
}

TEST(UpkeepTest, GcOfPromptsWipesTheLastAnswers) {
  const TempDir dir;
  knowledge::Library library(dir.path(), "", knowledge::all_kinds());
  knowledge::remember_answer(library, "question", {.answer = "a secret"});
  collect_garbage({.store = StoreOptions{.dir = dir.path()}});
  EXPECT_EQ(last_answer(library, "question").value().answer, "a secret");
  collect_garbage({.store = StoreOptions{.dir = dir.path()}}, {.prompts = true});
  EXPECT_FALSE(last_answer(library, "question"));
  for (const char* file : {"knowledge/default.ledger", "knowledge/default.ledger-wal"}) {
    EXPECT_EQ(read_file(dir / file, SIZE_MAX).find("a secret"), std::string::npos);
  }
}

TEST(UpkeepTest, ACancelledLearnThrows) {
  const TempDir dir;
  const std::stop_source source;
  source.request_stop();
  try {
    Knowledge({.store = StoreOptions{.dir = dir.path()}})
        .learn(kTask, {.lazy = true}, {.cancel = source.get_token()});
    ADD_FAILURE();
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), ErrorKind::Cancelled);
  }
}

INSTANTIATE_TEST_SUITE_P(, UpkeepFaultTest,
                         testing::Values(Fault::OneError, Fault::DeadDisk, Fault::FullDisk));

}  // namespace
}  // namespace kvgraft::test
