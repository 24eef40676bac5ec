// drafts_bench MODEL < CONVERSATIONS: replays recorded conversations against the drafter, through a
// real store. Each line has OpenAI's `messages`. The model's steps are timed first, and the drafter
// is told those times.

#include <fmt/format.h>

#include <algorithm>
#include <iostream>
#include <nlohmann/json.hpp>
#include <numeric>

#include "base/stopwatch.h"
#include "base/temp_dir.h"
#include "engine/engine.h"
#include "kvgraft/hub.h"
#include "kvgraft/runtime.h"
#include "runtime/drafter.h"
#include "store/block_store.h"

namespace kvgraft {
namespace {

using Tokens = std::span<const Token>;

/// The milliseconds of a step with each number of drafted tokens, behind a typical prompt.
std::vector<double> time_steps(const std::string& model, size_t most_drafted) {
  constexpr size_t kDepth = 3000;
  constexpr size_t kRounds = 5;
  engine::Engine engine(pull_model(model), {});
  const auto& sizes = engine.cache().row_sizes();
  const std::vector state(kDepth * std::reduce(sizes.begin(), sizes.end()), std::byte{0x31});
  engine.cache().restore_rows(0, kDepth, state);
  engine.cache().adopt(0, kDepth, {});
  std::vector<std::vector<double>> times(most_drafted + 1);
  for (size_t i = 0; i < kRounds * times.size(); ++i) {
    const std::vector<Token> tokens(i % times.size() + 1, 100);
    const Stopwatch watch;
    engine.context().compute(std::array{engine::Part{0, kDepth, tokens, tokens.size()}});
    times[tokens.size() - 1].push_back(watch.elapsed_ms());
    engine.cache().truncate(0, kDepth);
  }
  std::vector<double> medians;
  for (std::vector<double>& some : times) {
    std::ranges::sort(some);
    medians.push_back(some[kRounds / 2]);
  }
  return medians;
}

Conversation read_conversation(const std::string& line) {
  Conversation conversation{.variables = R"({"enable_thinking": false})",
                            .add_generation_prompt = false};
  const nlohmann::json record = nlohmann::json::parse(line);
  for (const auto& given : record.at("messages")) {
    const auto& content = given.at("content");
    Message message{.role = given.at("role"),
                    .content = content.is_null() ? "" : content.get<std::string>(),
                    .tool_call_id = given.value("tool_call_id", ""),
                    .name = given.value("name", "")};
    for (const auto& call : given.value("tool_calls", nlohmann::json())) {
      const auto& function = call.at("function");
      message.tool_calls.push_back({call.at("id"), function.at("name"), function.at("arguments")});
    }
    conversation.messages.push_back(message);
  }
  return conversation;
}

/// One store, or none, and what its replies have cost.
struct Replay {
  /// The first token of a reply comes from its prompt's last step, and is not counted.
  void reply(Tokens all, size_t prompt, const std::vector<double>& step_ms) {
    runtime::Drafter drafter;
    drafter.costs() = costs;
    if (store != nullptr) drafter.use(store->replies({}));
    for (size_t known = prompt + 1; known < all.size(); ++steps) {
      const std::vector<Token> draft = drafter.draft(all.first(known), step_ms.size() - 1);
      drafter.costs().record(draft.size(), step_ms[draft.size()]);
      ms += step_ms[draft.size()];
      const size_t kept = std::ranges::mismatch(draft, all.subspan(known)).in1 - draft.begin();
      for (size_t i = 0; i <= kept && known < all.size(); ++i, ++tokens) {
        drafter.observe(all.first(++known));
      }
    }
    costs = drafter.costs();
    if (store == nullptr) return;
    const Tokens kept = all.subspan(prompt - store::kReplyLead);
    store->put_reply({}, {kept.begin(), kept.end()}, store::Moment::clock::now());
    store->flush();
  }

  store::BlockStore* store = nullptr;
  runtime::StepCosts costs;
  double tokens = 0;
  double steps = 0;
  double ms = 0;
};

void replay(const std::string& model) {
  const std::vector<double> step_ms = time_steps(model, Request().draft);
  for (const size_t drafted : {0, 1, 2, 4, 8, 16, 32, 64}) {
    fmt::print("a step with {} drafted tokens: {:.1f} ms\n", drafted, step_ms[drafted]);
  }
  const Runtime runtime({.model = ModelOptions{.name = model}});
  const TempDir folder;
  store::BlockStore store({.dir = folder.path()});
  std::array replays = {Replay(), Replay{&store}};
  size_t count = 0;
  for (std::string line; std::getline(std::cin, line);) {
    const Conversation conversation = read_conversation(line);
    const Prompt whole = runtime.chat_prompt(conversation);
    Conversation opening{.messages = {conversation.messages[0], conversation.messages[1]},
                         .variables = conversation.variables};
    const size_t header = runtime.chat_prompt(opening).tokens.size() - whole.boundaries[1];
    for (size_t i = 2; i < conversation.messages.size(); ++i) {
      if (conversation.messages[i].role != "assistant") continue;
      // The line end after a turn is the template's.
      const Tokens all = std::span(whole.tokens).first(whole.boundaries[i] - 1);
      for (Replay& replay : replays) replay.reply(all, whole.boundaries[i - 1] + header, step_ms);
    }
    if (++count % 50 != 0) continue;
    for (const Replay& replay : replays) {
      fmt::print("{} conversations, {}: {:.2f} tokens a step, {:.2f} times as fast as no drafts\n",
                 count, replay.store != nullptr ? "with the store" : "from the context alone",
                 replay.tokens / replay.steps, replay.tokens * step_ms[0] / replay.ms);
    }
  }
}

}  // namespace
}  // namespace kvgraft

int main(int argc, char** argv) try {
  if (argc != 2) throw std::invalid_argument("usage: drafts_bench MODEL < CONVERSATIONS");
  kvgraft::replay(argv[1]);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
