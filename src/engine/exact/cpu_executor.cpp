#include "engine/exact/cpu_executor.h"

#include <algorithm>

#include "base/environment.h"
#include "engine/exact/ops.h"
#include "kernels/isa.h"

namespace kvgraft::engine {
namespace {

/// A step of a prompt that needs no logits may end once the last layer has written its state.
std::span<ggml_tensor* const> without_idle_end(std::span<ggml_tensor* const> nodes) {
  const auto last = std::find_if(nodes.rbegin(), nodes.rend(), [](const ggml_tensor* node) {
    return (node->flags & GGML_TENSOR_FLAG_OUTPUT) != 0 || node->view_src != nullptr;
  });
  return {nodes.begin(), last.base()};
}

}  // namespace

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
  for (pass.ahead = without_idle_end(nodes); !pass.ahead.empty();) {
    const ggml_tensor& node = *pass.ahead.front();
    pass.ahead = pass.ahead.subspan(1);
    const exact::Op op = exact::find_op(node);
    op(pass, node);
  }
  weights_.finish(pool_, nodes);
}

}  // namespace kvgraft::engine
