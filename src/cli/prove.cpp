#include "kvgraft/prove.h"

#include <fmt/format.h>

#include <iostream>
#include <memory>
#include <nlohmann/json.hpp>

#include "base/log.h"
#include "cli/commands.h"
#include "cli/prompt_input.h"

namespace kvgraft::cli {
namespace {

constexpr std::string_view kRow = "{:<42}{:>8}{:>9}{:>12}  {:<18}{}\n";
constexpr size_t kHashDigits = 16;

struct ProveFlags {
  PromptInput input;
  ProofOptions proof;
};

void print_row(const Trial& trial, bool first) {
  if (first) {
    std::cout << fmt::format(kRow, "each in a new process", "grafted", "computed", "first token",
                             "logits sha256", "");
  }
  const char* verdict = trial.is_control ? "differs, as it must" : "equal";
  if (first) verdict = "";
  std::cout << fmt::format(
                   kRow, trial.name, trial.usage.grafted_tokens, trial.usage.computed_tokens,
                   fmt::format("{:.0f} ms", trial.first_token_ms),
                   trial.logits_sha256.substr(0, kHashDigits), trial.passed ? verdict : "FAILED")
            << std::flush;
}

int run(const ProveFlags& flags, const Globals& globals) {
  ProofOptions options = flags.proof;
  options.model = globals.options.model;
  options.program = own_path();
  options.text = flags.input.read(globals.encoding).value_or("");
  options.cancel = globals.interrupted;
  options.on_trial = [&, first = true](const Trial& trial) mutable {
    if (globals.json) {
      log::info("{}: {}", trial.name, trial.passed ? "passed" : "FAILED");
    } else {
      print_row(trial, std::exchange(first, false));
    }
  };
  const Proof proof = prove(options);
  if (globals.json) {
    print_json(proof);
  } else {
    std::cout << fmt::format("\n{} is {}exact on {} at the {} level.\nCold logits: {}\n",
                             proof.model, proof.passed() ? "" : "NOT shown to be ", proof.device,
                             to_string(proof.exactness), proof.trials.front().logits_sha256);
  }
  return proof.passed() ? 0 : 1;
}

Action set_up_prove(CLI::App& app) {
  const auto flags = std::make_shared<ProveFlags>();
  flags->input.add_flags(app);
  app.add_option("-n,--n-predict", flags->proof.tokens, "Tokens to generate in each run")
      ->capture_default_str();
  app.add_flag("--scalar", flags->proof.scalar, "Also try the scalar kernels, which are very slow");
  return [flags](const Globals& globals) { return run(*flags, globals); };
}

}  // namespace

Command prove_command() {
  return {.name = "prove",
          .summary = "Check on this machine that grafts, splits and threads leave the logits alone",
          .example = "kvgraft prove -m model.gguf",
          .setup = set_up_prove};
}

}  // namespace kvgraft::cli
