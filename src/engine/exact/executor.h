#pragma once

#include <memory>
#include <optional>
#include <string>

struct ggml_tensor;

namespace kvgraft::engine {

/// Runs the graphs of one llama.cpp context on our exact kernels, in place of ggml's.
///
/// The context must be on the CPU alone, with one ggml thread, flash attention, an F16 cache and
/// memory-mapped weights; and cell order must be position order, from position 0.
class Executor {
 public:
  explicit Executor(int threads);
  ~Executor();

  /// Call this from `cb_eval` for each node that it asks about, and return false from there.
  void take(ggml_tensor& node);

  /// Call this after each `llama_decode`. It throws what the kernels threw. If the graph held a
  /// node that we do not cover it returns that node's description, and the results are void.
  std::optional<std::string> finish();

  /// Names our arithmetic. State made under another name is never reused.
  static std::string arithmetic();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace kvgraft::engine
