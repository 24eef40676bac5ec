#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <stop_token>
#include <string>

#include "kvgraft/completion.h"
#include "kvgraft/options.h"

#pragma GCC visibility push(default)
namespace kvgraft {

struct BenchOptions {
  size_t prompt_tokens = 512;
  int decode_tokens = 64;
  int repeats = 3;  ///< Each figure is the median of this many runs.
  bool graft = true;
  std::stop_token cancel;
};

/// What storing a prompt costs and saves. The graft reads from the page cache, with checksums, and
/// computes four tokens that were never stored.
struct GraftSpeed {
  double cold_first_token_ms = 0;
  double grafted_first_token_ms = 0;
  double restore_bytes_per_second = 0;
  double capture_overhead = 0;  ///< The share by which capturing, to disk, lengthens a cold run.
};

struct BenchResult {
  Exactness exactness = Exactness::Portable;
  std::string instruction_set;
  double prefill_tokens_per_second = 0;
  double decode_tokens_per_second = 0;  ///< After the prompt, without speculation.
  double memory_bytes_per_second = 0;   ///< What the same threads can read.
  uint64_t peak_memory_bytes = 0;       ///< Of this process.
  std::optional<GraftSpeed> graft;
  std::string device;  ///< As in `ModelInfo`.
  size_t device_layers = 0;
};

/// Measures a model on this machine. State goes to a temporary folder, not to the store.
BenchResult bench(Options options, const BenchOptions& bench_options = {});

void to_json(Json& json, const BenchResult& result);

}  // namespace kvgraft
#pragma GCC visibility pop
