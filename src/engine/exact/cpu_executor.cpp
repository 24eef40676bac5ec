#include "engine/exact/cpu_executor.h"

#include "base/environment.h"
#include "engine/exact/ops.h"
#include "kernels/isa.h"

namespace kvgraft::engine {

void select_isa_from_environment() {
  if (const auto isa = environment("KVGRAFT_ISA")) kernels::select_isa(*isa);
}

CpuExecutor::CpuExecutor(kernels::ThreadPool& pool, const Model* model)
    : pool_(pool), weights_(model) {
  select_isa_from_environment();
}

void CpuExecutor::compute(std::span<ggml_tensor* const> nodes) {
  weights_.prepare(pool_, nodes);
  exact::Pass pass{.pool = pool_, .weights = weights_};
  for (const ggml_tensor* node : nodes) {
    const exact::Op op = exact::find_op(*node);
    op(pass, *node);
  }
  weights_.check();
}

}  // namespace kvgraft::engine
