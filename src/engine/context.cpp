#include "engine/context.h"

#include <llama.h>

#include <algorithm>
#include <utility>

#include "base/default_floats.h"
#include "base/error.h"
#include "engine/backend.h"
#include "engine/exact/cpu_executor.h"
#include "engine/gpu/device_executor.h"
#include "engine/lazy_buffers.h"
#include "engine/model.h"
#include "engine/model_settings.h"

namespace kvgraft::engine {
namespace {

// llama.cpp rounds each slot up to a multiple of this many cells.
constexpr size_t kCellPadding = 256;

size_t cells_for(size_t tokens) {
  return (tokens + kCellPadding - 1) / kCellPadding * kCellPadding;
}

// llama.cpp keeps some bytes for each cell even of an untouched cache, so a context with more than
// this is not made before it is known to fit.
constexpr size_t kMostTrialCells = size_t{1} << 19;

using Handle = std::unique_ptr<llama_context, void (*)(llama_context*)>;

ggml_type type_of(CacheType type) {
  return type == CacheType::F16 ? GGML_TYPE_F16 : GGML_TYPE_Q8_0;
}

llama_context_params params_for(const Context::Shape& shape) {
  llama_context_params params = llama_context_default_params();
  params.n_ctx = static_cast<uint32_t>(cells_for(shape.tokens) * shape.slots);
  params.n_seq_max = shape.slots;
  params.n_batch = params.n_ubatch = static_cast<uint32_t>(shape.batch);
  // Our kernels bring their own threads.
  params.n_threads = params.n_threads_batch = shape.level == Exactness::Pinned ? shape.threads : 1;
  params.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_ENABLED;
  params.type_k = type_of(shape.key_type);
  params.type_v = type_of(shape.value_type);
  params.swa_full = false;
  // So a token's cell follows from its position, whatever the other slots hold.
  params.kv_unified = false;
  params.no_perf = true;
  return params;
}

Handle make_context(const Model& model, const Context::Shape& shape,
                    const llama_context_params& params, Footprint& footprint) {
  LazyBuffers buffers;
  last_backend_error();
  Handle context(llama_init_from_model(model.handle(), params), llama_free);
  if (!context) {
    const std::string reason = last_backend_error();
    fail(reason.find("alloc") == std::string::npos ? ErrorKind::InvalidInput
                                                   : ErrorKind::Unavailable,
         "cannot make a context of {} tokens for {}: {}", shape.tokens, model.path().string(),
         reason);
  }
  footprint = {.weights = shape.on_gpu || shape.device != DeviceKind::Cpu
                              ? 0
                              : llama_model_size(model.handle()),
               .slot = buffers.cleared / shape.slots,
               .buffers = buffers.total - buffers.cleared};
  return context;
}

/// Measures a context of one slot, which is never touched; a very long one, in proportion.
Footprint estimate(const Model& model, Context::Shape shape, size_t tokens) {
  shape.slots = 1;
  shape.tokens = std::min(tokens, kMostTrialCells);
  Footprint footprint;
  make_context(model, shape, params_for(shape), footprint);
  footprint.slot = footprint.slot * tokens / shape.tokens;
  footprint.buffers = footprint.buffers * tokens / shape.tokens;
  return footprint;
}

std::unique_ptr<Executor> make_executor(const Model& model, const Context::Shape& shape,
                                        kernels::ThreadPool& pool) {
  if (shape.level == Exactness::Pinned) return nullptr;
  if (shape.device == DeviceKind::Cpu) return std::make_unique<CpuExecutor>(pool, &model);
  return make_device_executor(model, {shape.device, shape.device_layers, shape.batch}, pool);
}

/// The arrays behind a llama_batch.
class Batch {
 public:
  explicit Batch(std::span<const Part> parts) {
    for (const Part& part : parts) {
      for (size_t i = 0; i < part.tokens.size(); ++i) {
        tokens_.push_back(part.tokens[i]);
        positions_.push_back(static_cast<llama_pos>(part.position + i));
        slots_.push_back(part.slot);
        outputs_.push_back(static_cast<int8_t>(i + part.outputs >= part.tokens.size()));
      }
    }
    for (llama_seq_id& slot : slots_) slot_lists_.push_back(&slot);
    list_sizes_.resize(slots_.size(), 1);
  }

  llama_batch view() {
    return {.n_tokens = static_cast<int32_t>(tokens_.size()),
            .token = tokens_.data(),
            .pos = positions_.data(),
            .n_seq_id = list_sizes_.data(),
            .seq_id = slot_lists_.data(),
            .logits = outputs_.data()};
  }

 private:
  std::vector<llama_token> tokens_;
  std::vector<llama_pos> positions_;
  std::vector<llama_seq_id> slots_;
  std::vector<llama_seq_id*> slot_lists_;
  std::vector<int32_t> list_sizes_;
  std::vector<int8_t> outputs_;
};

}  // namespace

Context::Context(const Model& model, const Shape& shape, kernels::ThreadPool& pool)
    : model_(model),
      shape_(shape),
      executor_(make_executor(model, shape, pool)),
      context_(create(), llama_free),
      cache_(context_.get()) {
  if (executor_) executor_->set_temperature(attention_temperature(model));
}

llama_context* Context::create() {
  const auto for_tokens = [&](size_t tokens) { return estimate(model_, shape_, tokens); };
  if (shape_.tokens * shape_.slots <= kMostTrialCells ||
      for_tokens(shape_.tokens).with(shape_.slots) <= Reservation::room()) {
    llama_context_params params = params_for(shape_);
    params.cb_eval = on_node;
    params.cb_eval_user_data = this;
    Handle context = make_context(model_, shape_, params, footprint_);
    if (reservation_.take(footprint_.with(shape_.slots))) return context.release();
  }
  fail(ErrorKind::Unavailable, "{}",
       explain_shortage(shape_.tokens, shape_.slots, Reservation::room(), for_tokens));
}

Context::~Context() = default;

std::string Context::device() const { return executor_ ? executor_->device() : describe_cpu(); }

size_t Context::device_layers() const { return executor_ ? executor_->device_layers() : 0; }

void Context::compute(std::span<const Part> parts) {
  const DefaultFloats floats;
  model_.read_weights([&] { decode(parts); });
}

void Context::rehearse(std::span<const Part> parts, Sha256& graphs) {
  executor_->rehearse(&graphs);
  const std::unique_ptr<Executor, void (*)(Executor*)> ending(
      executor_.get(), [](Executor* executor) { executor->rehearse(nullptr); });
  compute(parts);
}

bool Context::warm_up() { return executor_ && executor_->warm_up(); }

void Context::decode(std::span<const Part> parts) {
  for (const Part& part : parts) {
    for (const auto& [plane, offset, size] : cache_.take_changes(part.slot)) {
      if (executor_) executor_->refresh(*plane, offset, size);
    }
  }
  if (executor_) executor_->want_logits(std::ranges::max(parts, {}, &Part::outputs).outputs > 0);
  Batch batch(parts);
  const auto lock = cache_.lock_device();
  last_backend_error();
  const int32_t status = llama_decode(context_.get(), batch.view());
  llama_synchronize(context_.get());
  if (executor_) {
    if (std::optional<std::string> node = executor_->finish()) {
      uncovered_ = std::move(node);
      fail(ErrorKind::Unavailable, "our kernels do not cover {}: set KVGRAFT_EXACTNESS=pinned",
           *uncovered_);
    }
  }
  if (status != 0) {
    fail(ErrorKind::Unavailable, "llama.cpp could not run the model: {}", last_backend_error());
  }
}

std::span<const float> Context::logits(size_t token) {
  const auto lock = cache_.lock_device();
  const float* values = llama_get_logits_ith(context_.get(), static_cast<int32_t>(token));
  if (values == nullptr) fail(ErrorKind::InvalidInput, "the model gives no logits");
  return {values, model_.vocabulary_size()};
}

bool Context::on_node(ggml_tensor* node, bool /*asking*/, void* self) {
  Context& context = *static_cast<Context*>(self);
  context.cache_.observe(*node);
  if (context.executor_) context.executor_->take(*node);
  return false;
}

}  // namespace kvgraft::engine
