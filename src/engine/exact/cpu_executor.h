#pragma once

#include "engine/exact/executor.h"
#include "engine/exact/packed_weights.h"
#include "kernels/thread_pool.h"

namespace kvgraft::engine {

/// Makes the CPU's kernels use the instruction set that KVGRAFT_ISA names, if it is set. Weights
/// are packed for one instruction set, so this comes before any packing.
void select_isa_from_environment();

/// Computes graphs with the kernels of `kernels/`.
class CpuExecutor final : public Executor {
 public:
  /// `pool` must outlive this, and may serve other models too. Given the `model` that the graphs
  /// belong to, its packed weights are shared with other processes.
  explicit CpuExecutor(kernels::ThreadPool& pool, const Model* model = nullptr);

  bool warm_up() override { return weights_.verify_more(); }

 private:
  void prepare(std::span<ggml_tensor* const> nodes) override { weights_.prepare(pool_, nodes); }
  void compute(std::span<ggml_tensor* const> nodes) override;

  kernels::ThreadPool& pool_;
  exact::PackedWeights weights_;
};

}  // namespace kvgraft::engine
