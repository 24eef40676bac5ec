#include "engine/gpu/device_executor.h"

#include <algorithm>
#include <iterator>
#include <vector>

#include "base/error.h"
#include "device/open.h"
#include "engine/exact/cpu_executor.h"
#include "engine/gpu/device_ops.h"
#include "engine/gpu/split.h"

namespace kvgraft::engine::gpu {
namespace {

class DeviceExecutor final : public Executor {
 public:
  DeviceExecutor(const Model& model, const Offload& offload, kernels::ThreadPool& pool)
      : pool_(pool),
        offload_(offload),
        device_(device::open_tested(offload.device, pool)),
        mirror_(*device_),
        journal_(*device_, pool),
        host_weights_(&model) {}

  std::string device() const override { return device_->name(); }
  size_t device_layers() const override { return split_ ? split_->device_layers() : 0; }

  void refresh(const ggml_tensor& plane, size_t offset, size_t size) override {
    mirror_.refresh(plane, offset, size);
  }

 private:
  void compute(std::span<ggml_tensor* const> nodes) override {
    const device::Driver::Info& info = device_->driver().info();
    if (!split_) split_.emplace(nodes, offload_.layers, offload_.batch, info);
    const std::vector<Split::Stretch> stretches = split_->stretches_of(nodes);
    std::vector<ggml_tensor*> host_nodes;
    for (const auto& [some, on_device] : stretches) {
      if (!on_device) host_nodes.insert(host_nodes.end(), some.begin(), some.end());
    }
    std::vector<ggml_tensor*> outputs;
    std::ranges::copy_if(nodes, std::back_inserter(outputs), [](const ggml_tensor* node) {
      return (node->flags & GGML_TENSOR_FLAG_OUTPUT) != 0;
    });
    host_weights_.prepare(pool_, host_nodes);
    mirror_.begin();
    journal_.begin(nodes);
    Pass pass{
        .device = *device_,
        .mirror = mirror_,
        .journal = journal_,
        .host = {.pool = pool_, .weights = host_weights_, .keeps_embeddings = host_nodes.empty()}};
    for (const auto& [some, on_device] : stretches) {
      if (on_device) {
        compute_on_device(pass, some);
        mirror_.computed_on_device(host_nodes.empty() ? outputs : some);
      } else {
        compute_on_host(pass.host, some);
        mirror_.computed_on_host(some);
      }
    }
    journal_.finish();
    for (const ggml_tensor* output : outputs) mirror_.fetch(*output);
    host_weights_.finish();
    if (wants_logits()) host_weights_.mend(pool_, host_nodes);
  }

  void compute_on_device(Pass& pass, std::span<ggml_tensor* const> nodes) {
    for (pass.ahead = nodes; !pass.ahead.empty();) {
      const ggml_tensor& node = pass.advance();
      const Op op = find_op(node);
      // The first graph decided the layers, and this one has an operation that it lacked.
      if (op == nullptr) {
        fail(ErrorKind::Unavailable, "our kernels for {} do not cover {} in {}: use --device cpu",
             device(), ggml_op_desc(&node), node.name);
      }
      op(pass, node);
    }
    device_->driver().submit();
  }

  void compute_on_host(exact::Pass& pass, std::span<ggml_tensor* const> nodes) {
    for (const ggml_tensor* node : nodes) {
      mirror_.fetch(*node);  // It may write to a part of another tensor.
      for (const ggml_tensor* source : node->src) {
        if (source != nullptr) mirror_.fetch(*source);
      }
      const exact::Op op = exact::find_op(*node);
      op(pass, *node);
    }
  }

  kernels::ThreadPool& pool_;
  Offload offload_;
  std::unique_ptr<device::Device> device_;
  Mirror mirror_;
  Journal journal_;
  exact::PackedWeights host_weights_;
  std::optional<Split> split_;
};

}  // namespace
}  // namespace kvgraft::engine::gpu

namespace kvgraft::engine {

std::unique_ptr<Executor> make_device_executor(const Model& model, const Offload& offload,
                                               kernels::ThreadPool& pool) {
  select_isa_from_environment();  // The self-test runs the CPU's kernels.
  return std::make_unique<gpu::DeviceExecutor>(model, offload, pool);
}

}  // namespace kvgraft::engine
