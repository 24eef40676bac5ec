// llama.cpp shows `cb_eval` each node of a graph before ggml computes any of them. We note each
// one and clear its "compute" flag, so that ggml passes over it. The latest node stands in for a
// custom op meanwhile. When ggml calls that op, at the end of the graph, it puts the nodes back as
// they were, since llama.cpp reuses graphs, and runs them all on our own threads.

#include "engine/exact/executor.h"

#include <cstring>
#include <exception>
#include <utility>

#include "base/environment.h"
#include "base/error.h"
#include "engine/exact/ops.h"
#include "kernels/isa.h"

namespace kvgraft::engine {
namespace {

/// The `op_params` of GGML_OP_CUSTOM.
struct CustomOp {
  ggml_custom_op_t function;
  int tasks;
  void* user_data;
};

bool needs_computing(const ggml_tensor& node) {
  const bool view = node.op == GGML_OP_NONE || node.op == GGML_OP_VIEW ||
                    node.op == GGML_OP_RESHAPE || node.op == GGML_OP_PERMUTE ||
                    node.op == GGML_OP_TRANSPOSE;
  return !view && (node.flags & GGML_TENSOR_FLAG_COMPUTE) != 0 && !ggml_is_empty(&node);
}

exact::Op find_op(const ggml_tensor& node) {
  for (const auto find :
       {exact::find_matrix_op, exact::find_row_op, exact::find_move_op, exact::find_sequence_op}) {
    if (const exact::Op op = find(node)) return op;
  }
  return nullptr;
}

}  // namespace

class Executor::Impl {
 public:
  explicit Impl(int threads) : pool_(threads) {}

  void take(ggml_tensor& node) {
    if (!needs_computing(node)) return;
    const exact::Op op = find_op(node);
    if (op == nullptr && !uncovered_) {
      uncovered_ = fmt::format("{} in {}", ggml_op_desc(&node), node.name);
    }
    if (!steps_.empty()) {
      ggml_tensor& previous = *steps_.back().node;
      previous = latest_;
      previous.flags &= ~GGML_TENSOR_FLAG_COMPUTE;
    }
    steps_.push_back({&node, op});
    latest_ = node;

    const CustomOp custom{
        [](ggml_tensor*, int, int, void* self) { static_cast<Impl*>(self)->run(); }, 1, this};
    node.op = GGML_OP_CUSTOM;
    std::memcpy(node.op_params, &custom, sizeof custom);
  }

  std::optional<std::string> finish() {
    if (!steps_.empty()) {
      steps_.clear();
      fail(ErrorKind::Unavailable, "llama.cpp did not run the model's graph");
    }
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
    return std::exchange(uncovered_, std::nullopt);
  }

 private:
  struct Step {
    ggml_tensor* node;
    exact::Op op;
  };

  // No exception may unwind through ggml's C code.
  void run() noexcept {
    *steps_.back().node = latest_;
    for (const Step& step : steps_) step.node->flags |= GGML_TENSOR_FLAG_COMPUTE;
    try {
      exact::Pass pass{.pool = pool_, .weights = weights_};
      if (!uncovered_) {
        for (const Step& step : steps_) step.op(pass, *step.node);
      }
    } catch (...) {
      failure_ = std::current_exception();
    }
    steps_.clear();
  }

  kernels::ThreadPool pool_;
  exact::PackedWeights weights_;
  std::vector<Step> steps_;
  ggml_tensor latest_{};  ///< What the last of `steps_` really is.
  std::optional<std::string> uncovered_;
  std::exception_ptr failure_;
};

Executor::Executor(int threads) {
  if (const auto isa = environment("KVGRAFT_ISA")) kernels::select_isa(*isa);
  impl_ = std::make_unique<Impl>(threads);
}

Executor::~Executor() = default;

void Executor::take(ggml_tensor& node) { impl_->take(node); }

std::optional<std::string> Executor::finish() { return impl_->finish(); }

// Any change to the bytes that a kernel computes needs a new name here, and new golden hashes.
std::string Executor::arithmetic() { return "kvgraft-arithmetic-1"; }

}  // namespace kvgraft::engine
