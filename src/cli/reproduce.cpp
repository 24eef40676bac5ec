#include "kvgraft/reproduce.h"

#include <fmt/chrono.h>

#include <iostream>
#include <memory>

#include "cli/commands.h"

namespace kvgraft::cli {
namespace {

struct ReproduceFlags {
  ReproduceOptions options;
  std::filesystem::path verify;
  std::filesystem::path replay;
};

Findings findings_for(const CLI::App& app, const ReproduceFlags& flags, const Globals& globals) {
  if (app.count("--verify") > 0) return verify_run(flags.verify);
  ReproduceOptions options = flags.options;
  options.model = globals.options.model;
  options.budget = globals.options.store.budget.value_or(kDefaultBudget);
  options.program = own_path();
  options.encoding = globals.encoding;
  options.cancel = globals.interrupted;
  if (app.count("--replay") > 0) {
    if (app.count("--model") == 0) options.model.name.clear();
    return replay_run(flags.replay, options);
  }
  if (options.out.empty()) {
    const auto now = std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now());
    options.out = fmt::format("kvgraft-run-{:%Y%m%d-%H%M%S}", now);
  }
  return reproduce(options);
}

CLI::App& add_plan_flags(CLI::App& app, ReproduceOptions& options) {
  CLI::App& plan = *app.add_option_group("The plan of a new run");
  plan.add_flag("--quick", options.quick, "Small samples, for a run of a few minutes");
  plan.add_option("--data", options.data, "Task files, text files or folders (default: examples)")
      ->type_name("PATH");
  const auto add_size = [&](const char* name, int& value, const char* help) {
    plan.add_option(name, value, help)->check(CLI::PositiveNumber.description(""));
  };
  add_size("--samples", options.samples, "Cases behind each figure (default 50)");
  add_size("--bare-samples", options.bare_samples, "The same for replies in prose (default 30)");
  add_size("-n,--n-predict", options.reply_tokens, "Most tokens in a reply (default 384)");
  add_size("--longest-prompt", options.longest_prompt, "Tokens, for prefill (default 11994)");
  add_size("--store-tokens", options.store_tokens, "Tokens, for large-store (default 2854766)");
  return plan;
}

Action set_up_reproduce(CLI::App& app) {
  const auto flags = std::make_shared<ReproduceFlags>();
  ReproduceOptions& options = flags->options;
  CLI::Option* experiments = app.add_option(
      "EXPERIMENT", options.experiments,
      "Any of exactness, position, composition, prefill, ladder, recurrence, transfer, routing, "
      "large-store, portability, audit and negatives, or 1 to 12 (default: all)");
  CLI::Option* out =
      app.add_option("-o,--out", options.out, "Folder for the run (default: kvgraft-run-TIME)")
          ->type_name("DIR");
  app.add_option("--teacher", options.teacher, "A larger model or a URL, for tasks to be solved")
      ->type_name("MODEL_OR_URL");
  CLI::Option* replay =
      app.add_option("--replay", flags->replay, "Repeat a run, and compare its logit hashes")
          ->type_name("DIR");
  CLI::Option* verify =
      app.add_option("--verify", flags->verify, "Check a run's hashes and scores, with no model")
          ->type_name("DIR")
          ->excludes(replay, experiments, out);
  add_plan_flags(app, options).excludes(replay)->excludes(verify);

  return [&app, flags](const Globals& globals) {
    const Findings findings = findings_for(app, *flags, globals);
    if (globals.json) {
      print_json(findings.json);
    } else {
      std::cout << findings.summary << '\n';
    }
    return findings.passed ? 0 : 1;
  };
}

}  // namespace

Command reproduce_command() {
  return {.name = "reproduce",
          .summary = "Run the paper's experiments on this model, and write a report",
          .example = "kvgraft reproduce --quick --out first-run",
          .setup = set_up_reproduce};
}

}  // namespace kvgraft::cli
