#include "engine/gpu/device_executor.h"

#include "base/error.h"
#include "device/open.h"
#include "engine/exact/cpu_executor.h"
#include "engine/gpu/device_ops.h"
#include "engine/gpu/placement.h"

namespace kvgraft::engine::gpu {
namespace {

/// What a user would call the thing that keeps `node` off the device.
std::string describe_obstacle(const ggml_tensor& node) {
  const ggml_tensor* first = node.src[0];
  if (is_product(node) && device::find_format(ggml_type_name(first->type)) == nullptr) {
    return fmt::format("{} weights, as in {}", ggml_type_name(first->type), first->name);
  }
  const bool is_state =
      node.op != GGML_OP_ROPE && first != nullptr && home_of(*first) == Home::State;
  return fmt::format("{}{} in {}", is_state ? "recurrent layers, as with " : "",
                     ggml_op_desc(&node), node.name);
}

class DeviceExecutor final : public Executor {
 public:
  DeviceExecutor(DeviceKind kind, kernels::ThreadPool& pool)
      : pool_(pool), device_(device::open_tested(kind, pool)), mirror_(*device_, pool) {}

  std::string device() const override { return device_->name(); }

  void refresh(const ggml_tensor& plane, size_t offset, size_t size) override {
    mirror_.refresh(plane, offset, size);
  }

 private:
  bool covers(const ggml_tensor& node) const override {
    if (find_op(node) != nullptr) return true;
    fail(ErrorKind::Unavailable, "our kernels for {} do not cover {}: use --device cpu", device(),
         describe_obstacle(node));
  }

  void compute(std::span<ggml_tensor* const> nodes) override {
    mirror_.begin(nodes);
    Pass pass{
        .device = *device_, .mirror = mirror_, .host = {.pool = pool_, .weights = no_weights_}};
    for (pass.ahead = nodes; !pass.ahead.empty();) {
      const ggml_tensor& node = *pass.ahead.front();
      pass.ahead = pass.ahead.subspan(1);
      find_op(node)(pass, node);
    }
    mirror_.finish(nodes);
  }

  kernels::ThreadPool& pool_;
  std::unique_ptr<device::Device> device_;
  Mirror mirror_;
  exact::PackedWeights no_weights_;  ///< The host multiplies by none.
};

}  // namespace
}  // namespace kvgraft::engine::gpu

namespace kvgraft::engine {

std::unique_ptr<Executor> make_device_executor(DeviceKind kind, kernels::ThreadPool& pool) {
  select_isa_from_environment();  // The self-test runs the CPU's kernels.
  return std::make_unique<gpu::DeviceExecutor>(kind, pool);
}

}  // namespace kvgraft::engine
