#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "engine/cache.h"
#include "engine/memory_guard.h"
#include "kernels/thread_pool.h"
#include "kvgraft/completion.h"
#include "kvgraft/options.h"

namespace kvgraft::engine {

class Executor;
class Model;

/// Tokens to append to one slot.
struct Part {
  int slot = 0;
  size_t position = 0;  ///< Of the first token: the slot's length.
  std::span<const Token> tokens;
  size_t outputs = 0;  ///< How many tokens, at the end, need their logits.
};

/// Slots that each hold the state of one sequence of tokens, and the means to extend them.
/// One thread at a time may compute.
class Context {
 public:
  struct Shape {
    Exactness level = Exactness::Portable;
    size_t tokens = 0;  ///< In each slot.
    int slots = 1;
    size_t batch = 0;  ///< Most tokens in one `compute`.
    int threads = 1;
    CacheType key_type = CacheType::F16;
    CacheType value_type = CacheType::F16;
    bool on_gpu = false;
    DeviceKind device = DeviceKind::Cpu;  ///< Of the portable level.
    std::optional<int> device_layers;
  };

  /// Must not outlive `model` or `pool`. Throws Unavailable if the weights, full slots and buffers
  /// would not fit in memory beside the other models of this process.
  Context(const Model& model, const Shape& shape, kernels::ThreadPool& pool);
  ~Context();

  const Shape& shape() const { return shape_; }
  const Footprint& footprint() const { return footprint_; }
  Cache& cache() { return cache_; }
  /// As in `ModelInfo`.
  std::string device() const;
  size_t device_layers() const;

  /// Runs one graph. The parts must be equally long, in consecutive slots, and fit one batch.
  /// At the portable level, a graph with a node that our kernels lack throws Unavailable.
  /// If the model's file has been overwritten, this throws Busy.
  void compute(std::span<const Part> parts);

  /// Like `compute`, but the executor only adds the graph to `graphs` and gets ready for it. The
  /// state and the logits are then void. Only for the portable level.
  void rehearse(std::span<const Part> parts, Sha256& graphs);
  /// See `Executor::warm_up`.
  bool warm_up();

  /// The first such node, if there has been one.
  const std::optional<std::string>& uncovered() const { return uncovered_; }

  /// The logits after a token of the last `compute`, counting through its parts in order.
  std::span<const float> logits(size_t token);

 private:
  llama_context* create();
  void decode(std::span<const Part> parts);
  static bool on_node(ggml_tensor* node, bool asking, void* self);

  const Model& model_;
  Shape shape_;
  Footprint footprint_;
  Reservation reservation_;
  std::unique_ptr<Executor> executor_;  ///< Null at the pinned level.
  std::unique_ptr<llama_context, void (*)(llama_context*)> context_;
  Cache cache_;
  std::optional<std::string> uncovered_;
};

}  // namespace kvgraft::engine
