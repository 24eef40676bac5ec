// The commands that list changes to the knowledge, and take one back: history and undo.

#include <fmt/chrono.h>

#include <iostream>
#include <memory>
#include <nlohmann/json.hpp>

#include "base/log.h"
#include "base/text.h"
#include "cli/commands.h"
#include "kvgraft/knowledge.h"

namespace kvgraft::cli {
namespace {

constexpr size_t kChangesOnAScreen = 30;

void print_change(const Change& change) {
  const std::time_t time = change.at_ms / 1000;
  std::tm local{};
  localtime_r(&time, &local);
  std::cout << fmt::format("{}  {:%F %R}  {:<10}  {}{}\n", change.id, local, excerpt(change.action),
                           excerpt(change.entry),
                           change.by.empty() ? "" : ", by " + excerpt(change.by));
  if (!change.question.empty()) std::cout << "    " << excerpt(change.question, 160) << '\n';
  const auto print_pair = [](const std::string& before, const std::string& after) {
    if (before == after) return;
    if (!before.empty()) std::cout << "    - " << excerpt(before, 160) << '\n';
    if (!after.empty()) std::cout << "    + " << excerpt(after, 160) << '\n';
  };
  print_pair(change.before, change.after);
  print_pair(change.code_before, change.code_after);
}

int list_history(const Globals& globals, HistoryOptions options) {
  if (options.limit == 0) options.limit = globals.json ? HistoryOptions().limit : kChangesOnAScreen;
  std::error_code error;
  Knowledge knowledge(globals.options);
  if (std::filesystem::is_regular_file(options.id, error) &&
      options.id.find('.') != std::string::npos)
    options.id = decode_name(std::filesystem::canonical(options.id, error).native());
  const std::vector<Change> changes = knowledge.history(options);
  for (const Change& change : changes) globals.json ? print_json(change) : print_change(change);
  if (changes.size() == options.limit)
    log::info("for earlier changes, add --offset {}", options.offset + options.limit);
  return 0;
}

}  // namespace

Command history_command() {
  const auto setup = [](CLI::App& app) -> Action {
    const auto options = std::make_shared<HistoryOptions>(HistoryOptions{.limit = 0});
    app.add_option("id", options->id, "An entry's id, or a document's path; by default all");
    app.add_option("-n,--limit", options->limit, "Most changes to list (30; with --json 1000)")
        ->check(CLI::Range(1, 100'000).description(""));
    app.add_option("--offset", options->offset, "Newer changes to leave out")
        ->check(CLI::NonNegativeNumber.description(""));
    return [options](const Globals& globals) { return list_history(globals, *options); };
  };
  return {"history", "List the changes to the knowledge, newest first", "kvgraft history postage",
          setup};
}

Command undo_command() {
  const auto setup = [](CLI::App& app) -> Action {
    const auto id = std::make_shared<std::string>();
    app.add_option("change", *id, "As `history` names it")->required();
    return [id](const Globals& globals) {
      const Change change = Knowledge(globals.options).undo(*id, {.cancel = globals.interrupted});
      globals.json ? print_json(change) : print_change(change);
      return 0;
    };
  };
  return {"undo", "Take a change back, by a further one", "kvgraft undo 5d41402abc4b2a76", setup};
}

}  // namespace kvgraft::cli
