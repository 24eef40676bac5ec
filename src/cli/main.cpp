#include <unistd.h>

#include <algorithm>
#include <iostream>
#include <map>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "base/process.h"
#include "base/text.h"
#include "cli/commands.h"
#include "command/flags.h"
#include "command/interrupt.h"
#include "library/entry.h"

namespace kvgraft::cli {
namespace {

// Flags that stand before the command are moved behind it; `any_command` tells which of them take
// a value.
std::vector<std::string> command_first(std::vector<std::string> list, const CLI::App& any_command) {
  auto command = list.begin();
  while (command != list.end() && command->starts_with('-')) {
    const CLI::Option* flag = any_command.get_option_no_throw(*command++);
    if (flag != nullptr && flag->get_expected_min() > 0 && command != list.end()) ++command;
  }
  if (command != list.end()) std::rotate(list.begin(), command, command + 1);
  return list;
}

// How many letters must be added, dropped or changed to turn one word into the other.
size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t at = 1; at < row.size(); ++at) {
      const size_t changed = diagonal + (letter != to[at - 1]);
      diagonal = std::exchange(row[at], std::min({changed, row[at] + 1, row[at - 1] + 1}));
    }
  }
  return row.back();
}

void require_command(const std::string& typed) {
  const auto distance = [word = fold_case(excerpt(typed))](const Command& command) {
    return edit_distance(word, command.name);
  };
  const Command nearest = std::ranges::min(all_commands(), {}, distance);
  if (nearest.name == typed) return;
  const bool is_near = distance(nearest) <= (nearest.name.size() + 1) / 2;
  fail(ErrorKind::InvalidInput, "there is no command '{}'{}", excerpt(typed),
       is_near ? fmt::format("; did you mean '{}'?", nearest.name) : " (see --help)");
}

/// Becomes the program kvgraft-COMMAND, which lies beside this one.
[[noreturn]] void hand_over(std::vector<std::string> arguments) {
  arguments.front() = own_path().parent_path() / ("kvgraft-" + arguments.front());
  execv(arguments.front().c_str(), c_strings(arguments).data());
  fail(ErrorKind::Unavailable, "cannot run {}: {}", arguments.front(),
       std::generic_category().message(errno));
}

int run(int argc, char** argv) {
  Globals globals;
  CLI::App app("Exact KV-cache grafting for local language models.", "kvgraft");
  app.set_version_flag("--version", "kvgraft " + std::string(version()));
  app.footer("kvgraft COMMAND --help lists its flags, among them -m, --store and --json.");
  app.require_subcommand(0, 1);

  std::map<const CLI::App*, Action> actions;
  for (const Command& command : all_commands()) {
    CLI::App* parser = app.add_subcommand(command.name, command.summary);
    parser->footer("Example: " + command.example);
    actions[parser] = command.setup(*parser);
    add_global_flags(*parser, globals);
  }

  std::vector<std::string> list =
      command_first(arguments_of(argc, argv), *app.get_subcommand("status"));
  if (!list.empty() && !list.front().starts_with('-')) require_command(list.front());
  if (!list.empty() && list.front() == "reproduce") hand_over(list);
  globals.interrupted = watch_for_interrupt();
  if (const std::optional<int> status = parse(app, std::move(list))) return *status;
  if (app.get_subcommands().empty()) {
    std::cerr << app.help();
    return kBadInput;
  }
  if (!globals.options.by.empty()) knowledge::author_called(globals.options.by);  // Or refuses it.
  return perform(actions.at(app.get_subcommands().front()), globals);
}

}  // namespace
}  // namespace kvgraft::cli

int main(int argc, char** argv) {
  return kvgraft::cli::exit_code_of([&] { return kvgraft::cli::run(argc, argv); });
}
