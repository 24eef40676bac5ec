#pragma once

#include <filesystem>
#include <functional>
#include <stop_token>
#include <string>
#include <vector>

#include "kvgraft/completion.h"
#include "kvgraft/json.h"
#include "kvgraft/options.h"

#pragma GCC visibility push(default)
namespace kvgraft {

/// One run of a proof, made in a process of its own.
struct Trial {
  std::string name;
  bool is_control = false;  ///< A control must differ from the cold run; any other must equal it.
  bool passed = false;      ///< One that should graft also fails if it grafted nothing.
  std::string logits_sha256;
  Usage usage;
  double first_token_ms = 0;
};

struct Proof {
  std::string model;
  Exactness exactness = Exactness::Portable;
  std::string identity;
  std::vector<Trial> trials;  ///< The cold run first.
  std::string device;         ///< Of the cold run. Any but the CPU is also compared with the CPU.
  size_t device_layers = 0;

  bool passed() const;
};

struct ProofOptions {
  ModelOptions model;
  std::filesystem::path program;  ///< The `kvgraft` command, which makes each run.
  std::string text;               ///< The prompt. Empty: one of our own, of about 400 tokens.
  int tokens = 8;                 ///< To generate in each run.
  bool scalar = false;            ///< Also graft into the scalar kernels, which are very slow.
  std::function<void(const Trial&)> on_trial;
  std::stop_token cancel;
};

/// Compares the logits of a cold run with those after grafts, in other splits and on other thread
/// counts. It uses a temporary store. Throws if a run fails or is cancelled.
Proof prove(const ProofOptions& options);

void to_json(Json& json, const Trial& trial);
void to_json(Json& json, const Proof& proof);

}  // namespace kvgraft
#pragma GCC visibility pop
