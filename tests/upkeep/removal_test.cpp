// A removal that overtakes work under way. A second `Knowledge` stands for another process.

#include "library/removal.h"

#include <gtest/gtest.h>

#include <utility>

#include "answering/kinds.h"
#include "base/file.h"
#include "kvgraft/runtime.h"
#include "kvgraft/store.h"
#include "store/disk.h"
#include "support/paths.h"

namespace kvgraft::test {
namespace {

using knowledge::Chats;
using knowledge::SavedChat;

class Removal : public testing::Test {
 protected:
  static constexpr std::string_view kQuestion = "What opens the vault?";
  static constexpr std::string_view kCode = "Quixote-4471";

  void remove() const { Knowledge(options).remove(id); }

  /// Runs a prompt that holds the code. `meanwhile` is called before any of its state is queued.
  void paste(const std::function<void()>& meanwhile, const std::string& tenant = "") const {
    Runtime runtime(options);
    Request request{.prompt = runtime.raw_prompt(kCode), .max_tokens = 2, .ignore_eos = true};
    request.tenant = tenant;
    request.on_step = [&, is_first = true](const Step&) mutable {
      if (std::exchange(is_first, false)) meanwhile();
    };
    runtime.generate(request);
  }

  size_t blocks() const { return list_dir(store::Paths(options.store.dir).blocks()).size(); }

  bool any_file_holds_the_code() const { return any_file_holds(options.store.dir, kCode); }

  void say(SavedChat& chat, const std::string& reply, const std::string& source = "") {
    chat.turns.push_back({"Well?", reply, source});
    save_turn(library, chat);
  }

  std::vector<std::string> saved_replies() {
    std::vector<std::string> replies;
    for (const SavedChat& chat : Chats(library.ledger_file()).all()) {
      for (const knowledge::Turn& turn : chat.turns) replies.push_back(turn.reply);
    }
    return replies;
  }

  const TempDir dir;
  const Options options{.model = ModelOptions{.name = tiny_model(), .threads = 1, .context = 1024},
                        .store = StoreOptions{.dir = dir / "store"}};
  const std::string id = Knowledge(options).confirm(kQuestion, {.answer = std::string(kCode)}).id;
  knowledge::Library library{options.store.dir, "", knowledge::all_kinds()};
};

TEST_F(Removal, KeepsOutTheStateOfARunningRequestAndOfNoLaterOne) {
  paste([&] { remove(); });
  EXPECT_EQ(blocks(), 0);
  EXPECT_FALSE(any_file_holds_the_code());
  paste([] {});
  EXPECT_GT(blocks(), 0);
}

TEST_F(Removal, LeavesAnotherTenantsRunningRequestAlone) {
  paste([&] { remove(); }, "other");
  EXPECT_GT(blocks(), 0);
}

TEST_F(Removal, WipingThePromptsKeepsOutTheStateOfARunningRequest) {
  paste([&] { collect_garbage(options, {.prompts = true}); });
  EXPECT_EQ(blocks(), 0);
}

TEST_F(Removal, KeepsOutAPromptThatWasReadBeforeItAndSentAfterIt) {
  {
    Runtime runtime(options);
    Request request{.prompt = runtime.raw_prompt(kCode), .max_tokens = 0};
    request.begun = std::chrono::system_clock::now();
    remove();
    runtime.generate(request);
  }
  EXPECT_EQ(blocks(), 0);
}

TEST_F(Removal, AnAnswerThatWasUnderWayIsGivenButNotKept) {
  AskOptions asking;
  asking.on_text = [&](std::string_view) { remove(); };
  EXPECT_EQ(Knowledge(options).ask(kQuestion, asking).answer, kCode);
  EXPECT_FALSE(any_file_holds_the_code());
}

TEST_F(Removal, ATurnThatWasUnderWayIsNotKept) {
  SavedChat answered;
  SavedChat repeating;
  say(answered, "Hello");
  say(repeating, std::string(kCode), id);
  remove();
  say(answered, std::string(kCode), id);
  say(repeating, "It is " + std::string(kCode));
  say(repeating, "Goodbye");
  EXPECT_EQ(saved_replies(), (std::vector<std::string>{"Hello", "Goodbye"}));
  EXPECT_FALSE(any_file_holds_the_code());
}

TEST_F(Removal, ErasesWhatTheEntryAnsweredUntilTheMomentItWent) {
  const std::vector entries = {library.find(id).value()};
  store::Disk disk(options.store.dir, std::nullopt);
  const auto erase_state = [&](auto owners, const store::Quotes& quotes) {
    disk.remove_owners(store::tenant_digest(""), owners, quotes);
  };
  remove_with_traces(library, entries, erase_state, [&] {
    SavedChat chat;
    say(chat, std::string(kCode), id);
    paste([] {});
    EXPECT_GT(blocks(), 0);
    library.remove(entries, "tester");
  });
  EXPECT_EQ(blocks(), 0);
  EXPECT_FALSE(any_file_holds_the_code());
}

TEST_F(Removal, LeavesNoCopyOfARowThatHadBeenMoved) {
  // SQLite leaves such copies only now and then. This makes one for sure.
  library.database().execute(
      "PRAGMA secure_delete = OFF; INSERT INTO failures SELECT content FROM solutions;"
      "DELETE FROM failures WHERE attempt != ''");
  remove();
  EXPECT_FALSE(any_file_holds_the_code());
}

}  // namespace
}  // namespace kvgraft::test
