// llama.cpp shows `cb_eval` each node of a graph before ggml computes any of them. We note each
// one and clear its "compute" flag, so that ggml passes over it. The latest node stands in for a
// custom op meanwhile. When ggml calls that op, at the end of the graph, it puts the nodes back as
// they were, since llama.cpp reuses graphs, and hands them all to the device.

#include "engine/exact/executor.h"

#include <algorithm>
#include <cstring>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "engine/exact/ops.h"
#include "kernels/elementary.h"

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

/// Leaves out the outer sizes and the numbers of nodes, in which contexts of other lengths and
/// slots differ to no effect.
void add_node(const ggml_tensor& node, Sha256& hash) {
  const auto add_tensor = [&](const ggml_tensor* tensor) {
    if (tensor == nullptr) return;
    const ggml_tensor& whole = exact::whole_of(*tensor);
    hash.field(whole.op == GGML_OP_NONE ? whole.name : "");
    hash.field(ggml_type_name(tensor->type)).field(std::to_string(tensor->ne[0]));
  };
  hash.field(ggml_op_name(node.op)).update(std::as_bytes(std::span(node.op_params)));
  add_tensor(&node);
  std::ranges::for_each(node.src, add_tensor);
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
    const auto lacking =
        std::ranges::find_if(nodes_, [&](auto* node) { return exact::find_op(*node) == nullptr; });
    if (lacking != nodes_.end()) {
      uncovered_ = fmt::format("{} in {}", ggml_op_desc(*lacking), (*lacking)->name);
    }
    recompute_temperatures();
    if (rehearsed_ != nullptr) {
      for (const ggml_tensor* node : nodes_) add_node(*node, *rehearsed_);
    }
    if (!uncovered_ && !failure_) rehearsed_ != nullptr ? prepare(nodes_) : compute(nodes_);
  } catch (...) {
    failure_ = std::current_exception();
  }
  nodes_.clear();
}

// llama.cpp fills this input with the C library's logarithm, which differs between machines.
void Executor::recompute_temperatures() {
  const auto scaling = std::ranges::find_if(nodes_, [](const ggml_tensor* node) {
    return node->op == GGML_OP_MUL && std::string_view(node->src[1]->name) == "attn_scale";
  });
  if (scaling == nodes_.end()) return;
  const ggml_tensor& factors = *(*scaling)->src[1];
  const auto rotation = std::ranges::find(nodes_, GGML_OP_ROPE, &ggml_tensor::op);
  if (!temperature_ || rotation == nodes_.end() ||
      ggml_nelements((*rotation)->src[1]) < ggml_nelements(&factors)) {
    uncovered_ = "this model's attention temperature";
    return;
  }
  const auto* positions = static_cast<const uint32_t*>((*rotation)->src[1]->data);
  for (int64_t token = 0; token < ggml_nelements(&factors); ++token) {
    const uint32_t steps = (positions[token] + temperature_->offset) / temperature_->length;
    static_cast<float*>(factors.data)[token] =
        static_cast<float>(kernels::elementary::log(1.0 + steps) * temperature_->scale + 1);
  }
}

}  // namespace kvgraft::engine
