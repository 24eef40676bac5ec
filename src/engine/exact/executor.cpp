// llama.cpp shows `cb_eval` each node of a graph before ggml computes any of them. We note each
// one and clear its "compute" flag, so that ggml passes over it. The latest node stands in for a
// custom op meanwhile. When ggml calls that op, at the end of the graph, it puts the nodes back as
// they were, since llama.cpp reuses graphs, and hands them all to the device.

#include "engine/exact/executor.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/error.h"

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

}  // namespace

void Executor::take(ggml_tensor& node) noexcept try {
  if (!needs_computing(node)) return;
  nodes_.push_back(&node);
  if (nodes_.size() > 1) {
    ggml_tensor& previous = *nodes_[nodes_.size() - 2];
    previous = latest_;
    previous.flags &= ~GGML_TENSOR_FLAG_COMPUTE;
  }
  latest_ = node;
  const CustomOp custom{
      [](ggml_tensor*, int, int, void* self) { static_cast<Executor*>(self)->run(); }, 1, this};
  node.op = GGML_OP_CUSTOM;
  std::memcpy(node.op_params, &custom, sizeof custom);
} catch (...) {
  failure_ = std::current_exception();
}

std::optional<std::string> Executor::finish() {
  const bool ran = std::exchange(nodes_, {}).empty();
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  if (!ran) fail(ErrorKind::Unavailable, "llama.cpp did not run the model's graph");
  return std::exchange(uncovered_, std::nullopt);
}

// Any change to the bytes that a kernel computes needs a new name here, and new golden hashes.
std::string Executor::arithmetic() { return "kvgraft-arithmetic-1"; }

void Executor::run() noexcept {
  *nodes_.back() = latest_;
  for (ggml_tensor* node : nodes_) node->flags |= GGML_TENSOR_FLAG_COMPUTE;
  try {
    const auto lacking = std::ranges::find_if(nodes_, [&](auto* node) { return !covers(*node); });
    if (lacking != nodes_.end()) {
      uncovered_ = fmt::format("{} in {}", ggml_op_desc(*lacking), (*lacking)->name);
    }
    if (!uncovered_ && !failure_) compute(nodes_);
  } catch (...) {
    failure_ = std::current_exception();
  }
  nodes_.clear();
}

}  // namespace kvgraft::engine
