#pragma once

#include <vector>

#include "command/command.h"

namespace kvgraft::cli {

Command pull_command();
Command models_command();
Command run_command();
Command learn_command();
Command add_command();
Command ask_command();
Command call_command();
Command eval_command();
Command chat_command();
Command search_command();
Command route_command();
Command confirm_command();
Command reject_command();
Command review_command();
Command history_command();
Command undo_command();
Command ls_command();
Command show_command();
Command rm_command();
Command status_command();
Command gc_command();
Command check_command();
Command export_command();
Command import_command();
Command sync_command();
Command serve_command();
Command mcp_command();
Command prove_command();
Command bench_command();

/// It is a program of its own, to which `main` hands over.
inline Command reproduce_command() {
  return {.name = "reproduce",
          .summary = "Run the paper's experiments on this model, and write a report",
          .setup = [](CLI::App& /*app*/) { return Action(); }};
}

/// Every command, in the order of `kvgraft --help`.
inline std::vector<Command> all_commands() {
  return {
      pull_command(),  models_command(),  run_command(),    learn_command(),  add_command(),
      ask_command(),   call_command(),    eval_command(),   chat_command(),   search_command(),
      route_command(), confirm_command(), reject_command(), review_command(), history_command(),
      undo_command(),  ls_command(),      show_command(),   rm_command(),     status_command(),
      gc_command(),    check_command(),   export_command(), import_command(), sync_command(),
      serve_command(), mcp_command(),     prove_command(),  bench_command(),  reproduce_command(),
  };
}

}  // namespace kvgraft::cli
