// The program that `kvgraft reproduce` runs.

#include <fmt/chrono.h>

#include <iostream>

#include "command/flags.h"
#include "command/interrupt.h"
#include "reproduce/reproduce.h"

namespace kvgraft::experiments {
namespace {

struct Flags {
  RunOptions options;
  std::filesystem::path verify;
  std::filesystem::path replay;
  bool resume = false;
};

CLI::App& add_plan_flags(CLI::App& app, RunOptions& options) {
  CLI::App& plan = *app.add_option_group("The plan of a new run");
  plan.add_flag("--quick", options.quick, "Small samples, for a run of a few minutes");
  plan.add_option("--data", options.data, "Task files, text files or folders (default: examples)")
      ->type_name("PATH");
  const auto add_size = [&](const char* name, size_t& value, const char* help) {
    plan.add_option(name, value, help)->check(CLI::PositiveNumber.description(""));
  };
  Sizes& sizes = options.sizes;
  add_size("--samples", sizes.samples, "Cases behind each figure (default 50)");
  add_size("--bare-samples", sizes.bare_samples, "The same for replies in prose (default 30)");
  add_size("-n,--n-predict", sizes.reply_tokens, "Most tokens in a try (default 384)");
  add_size("--token-budget", sizes.token_budget, "Tokens to solve a task (default: two tries)");
  add_size("--longest-prompt", sizes.longest_prompt, "Tokens, for prefill (default 11994)");
  add_size("--store-tokens", sizes.store_tokens, "Tokens, for large-store (default 2854766)");
  cli::add_reasoning_flag(plan, options.reasoning);
  return plan;
}

void add_flags(CLI::App& app, Flags& flags) {
  RunOptions& options = flags.options;
  CLI::Option* experiments = app.add_option(
      "EXPERIMENT", options.experiments,
      "Any of exactness, position, composition, prefill, ladder, recurrence, transfer, routing, "
      "large-store, portability, audit and negatives, or 1 to 12 (default: all)");
  CLI::Option* out =
      app.add_option("-o,--out", options.out, "Folder for the run (default: kvgraft-run-TIME)")
          ->type_name("DIR");
  CLI::Option* resume =
      app.add_flag("--resume", flags.resume, "Go on with the run in --out")->needs(out);
  cli::add_teacher_flags(app, options.teacher, options.teacher_model, "for tasks to be solved");
  cli::add_parallel_flag(app, options.parallel);
  CLI::Option* replay =
      app.add_option("--replay", flags.replay, "Repeat a run, and compare its logit hashes")
          ->type_name("DIR")
          ->excludes(resume);
  CLI::Option* verify =
      app.add_option("--verify", flags.verify, "Check a run's hashes and scores, with no model")
          ->type_name("DIR")
          ->excludes(replay, experiments, out);
  add_plan_flags(app, options).excludes(replay)->excludes(verify);
}

Findings findings_for(const CLI::App& app, const Flags& flags, const cli::Globals& globals) {
  if (app.count("--verify") > 0) return verify_run(flags.verify);
  RunOptions options = flags.options;
  options.models = globals.options;
  options.program = cli::own_path().parent_path() / "kvgraft";
  options.encoding = globals.encoding;
  options.cancel = globals.interrupted;
  const bool is_a_replay = app.count("--replay") > 0;
  if ((is_a_replay || flags.resume) && app.count("--model") == 0) options.models.model.name.clear();
  if (is_a_replay) return replay_run(flags.replay, options);
  if (flags.resume) return resume_run(options);
  if (options.out.empty()) {
    const auto now = std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now());
    options.out = fmt::format("kvgraft-run-{:%Y%m%d-%H%M%S}", now);
  }
  return start_run(options);
}

int run(int argc, char** argv) {
  cli::Globals globals;
  globals.interrupted = cli::watch_for_interrupt();
  Flags flags;
  CLI::App app("Run the paper's experiments on this model, and write a report",
               "kvgraft reproduce");
  app.footer("Example: kvgraft reproduce --quick --out first-run");
  add_flags(app, flags);
  cli::add_global_flags(app, globals);
  if (const auto status = cli::parse(app, cli::arguments_of(argc, argv))) return *status;
  const auto report = [&](const cli::Globals& /*same*/) {
    const Findings findings = findings_for(app, flags, globals);
    if (globals.json) {
      cli::print_json(findings.json);
    } else {
      std::cout << findings.summary << '\n';
    }
    return findings.passed ? 0 : cli::kFailed;
  };
  return cli::perform(report, globals);
}

}  // namespace
}  // namespace kvgraft::experiments

int main(int argc, char** argv) {
  return kvgraft::cli::exit_code_of([&] { return kvgraft::experiments::run(argc, argv); });
}
