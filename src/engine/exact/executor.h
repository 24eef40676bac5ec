#pragma once

#include <ggml.h>

#include <cstdint>
#include <exception>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/hash.h"
#include "engine/backend.h"

namespace kvgraft::engine {

/// Ministral and Llama 4 multiply a query by 1 + scale ln(1 + floor((position + offset) / length)).
struct AttentionTemperature {
  float scale = 0;
  uint32_t length = 1;
  uint32_t offset = 0;
};

/// Runs the graphs of one llama.cpp context on our exact kernels, in place of ggml's. This class
/// takes each graph from ggml, and a subclass computes it on one kind of device.
///
/// The context must be on the CPU alone, with one ggml thread, flash attention and memory-mapped
/// weights.
class Executor {
 public:
  Executor() = default;
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  virtual ~Executor() = default;

  /// A graph with an attention temperature is covered only once this has been told its rule.
  void set_temperature(std::optional<AttentionTemperature> rule) { temperature_ = rule; }

  /// Call this from `cb_eval` for each node that it asks about, and return false from there.
  void take(ggml_tensor& node) noexcept;

  /// Call this after each `llama_decode`. It throws what the device threw, which is held until now
  /// because no exception may unwind through ggml's C code. If the graph held a node that our
  /// kernels do not cover, it returns that node's description, and the results are void.
  std::optional<std::string> finish();

  /// Without logits, a device may leave out whatever follows the last write to the state.
  void want_logits(bool wanted) { wants_logits_ = wanted; }

  /// While `graphs` is not null, a graph is added to it and made ready, but not computed.
  void rehearse(Sha256* graphs) { rehearsed_ = graphs; }

  /// Does a little of the work that would otherwise delay the first graphs. False if none is left.
  virtual bool warm_up() { return false; }

  /// "cpu", "cuda" or "opencl", a colon, and the hardware's name.
  virtual std::string device() const { return describe_cpu(); }

  /// How many of the model's layers run on a GPU, once a graph has run.
  virtual size_t device_layers() const { return 0; }

  /// Tells a device with its own copy of the cache that the host has changed these bytes of it.
  virtual void refresh(const ggml_tensor& /*plane*/, size_t /*offset*/, size_t /*size*/) {}

  /// Names the arithmetic, which all devices share. State made under another name is never reused.
  static std::string arithmetic();

 protected:
  bool wants_logits() const { return wants_logits_; }

 private:
  /// Computes a whole graph of covered nodes, in order. Its inputs lie in host memory, and its
  /// outputs must be there on return.
  virtual void compute(std::span<ggml_tensor* const> nodes) = 0;
  virtual void prepare(std::span<ggml_tensor* const> /*nodes*/) {}

  void run() noexcept;
  void recompute_temperatures();

  std::optional<AttentionTemperature> temperature_;
  bool wants_logits_ = true;
  Sha256* rehearsed_ = nullptr;
  std::vector<ggml_tensor*> nodes_;
  ggml_tensor latest_{};  ///< The last of `nodes_`, as it was before it became a custom op.
  std::optional<std::string> uncovered_;
  std::exception_ptr failure_;
};

}  // namespace kvgraft::engine
