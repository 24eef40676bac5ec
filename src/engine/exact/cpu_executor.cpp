#include "engine/exact/cpu_executor.h"

#include <algorithm>

#include "base/environment.h"
#include "engine/exact/ops.h"
#include "kernels/isa.h"

namespace kvgraft::engine {
namespace {

/// Up to the last node that writes to another tensor, as those do that keep the state.
std::span<ggml_tensor* const> up_to_last_write(std::span<ggml_tensor* const> nodes) {
  const auto writes = [](const ggml_tensor* node) { return node->view_src != nullptr; };
  return {nodes.begin(), std::find_if(nodes.rbegin(), nodes.rend(), writes).base()};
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
  for (pass.ahead = wants_logits() ? nodes : up_to_last_write(nodes); !pass.ahead.empty();) {
    const ggml_tensor& node = *pass.ahead.front();
    pass.ahead = pass.ahead.subspan(1);
    const exact::Op op = exact::find_op(node);
    op(pass, node);
  }
  weights_.finish();
  if (wants_logits()) weights_.mend(pool_, nodes);
}

}  // namespace kvgraft::engine
