#pragma once

#include <cstdint>
#include <filesystem>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "kvgraft/completion.h"
#include "kvgraft/options.h"

#pragma GCC visibility push(default)
namespace kvgraft {

/// Runs `kvgraft run` in new processes, which can share nothing but what is in a store. Their
/// stores and prompts lie in `dir`, which is the caller's to create and to remove.
class FreshRuns {
 public:
  struct Run {
    std::string_view text;
    int tokens = 0;
    std::string store;  ///< A name for `store_dir`; empty for a cold run.
    int threads = 0;    ///< 0: as in the model's options.
    std::vector<std::string> flags;
    std::string isa;      ///< For KVGRAFT_ISA; empty leaves it as it is.
    bool on_cpu = false;  ///< Whatever device the model's options name.
  };

  FreshRuns(std::filesystem::path program, ModelOptions model, std::stop_token cancel,
            std::filesystem::path dir, uint64_t budget = kDefaultBudget);

  std::filesystem::path store_dir(std::string_view name) const { return dir_ / name; }

  /// Generates greedily, past any end of text. Throws with the process's own message if it fails.
  Completion run(const Run& run) const;

 private:
  std::vector<std::string> arguments(const Run& run) const;

  std::filesystem::path program_;
  ModelOptions model_;
  std::stop_token cancel_;
  uint64_t budget_;
  std::filesystem::path dir_;
};

}  // namespace kvgraft
#pragma GCC visibility pop
