#include "engine/context.h"

#include <llama.h>
#include <unistd.h>

#include <utility>

#include "base/error.h"
#include "base/size.h"
#include "engine/backend.h"
#include "engine/exact/cpu_executor.h"
#include "engine/model.h"

namespace kvgraft::engine {
namespace {

// llama.cpp rounds each slot up to a multiple of this many cells.
constexpr size_t kCellPadding = 256;

size_t cells_for(size_t tokens) {
  return (tokens + kCellPadding - 1) / kCellPadding * kCellPadding;
}

// llama.cpp fills its cache with zeros at once, so one that is too large gets the process killed.
void check_memory(const Model& model, const Context::Shape& shape) {
  const llama_model* handle = model.handle();
  if (model.is_recurrent() || llama_model_n_head(handle) <= 0) return;
  const uint64_t head = llama_model_n_embd(handle) / llama_model_n_head(handle);
  const uint64_t row = head * llama_model_n_head_kv(handle) * sizeof(ggml_fp16_t);
  const uint64_t needed = 2 * row * llama_model_n_layer(handle) * shape.tokens * shape.slots;
  const uint64_t memory = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  if (needed > memory / 10 * 9) {
    fail(ErrorKind::Unavailable,
         "{} tokens of context need about {}, and this machine has {}: lower -c or --parallel",
         shape.tokens * shape.slots, format_size(needed), format_size(memory));
  }
}

llama_context_params params_for(const Context::Shape& shape) {
  llama_context_params params = llama_context_default_params();
  params.n_ctx = static_cast<uint32_t>(cells_for(shape.tokens) * shape.slots);
  params.n_seq_max = shape.slots;
  params.n_batch = params.n_ubatch = static_cast<uint32_t>(shape.batch);
  // Our kernels bring their own threads.
  params.n_threads = params.n_threads_batch = shape.level == Exactness::Pinned ? shape.threads : 1;
  params.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_ENABLED;
  params.type_k = params.type_v = GGML_TYPE_F16;
  // With these two, a token's cell is its position, whatever the slot has held before.
  params.swa_full = true;
  params.kv_unified = false;
  params.no_perf = true;
  return params;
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
      executor_(shape.level == Exactness::Portable ? std::make_unique<CpuExecutor>(pool) : nullptr),
      context_(create(), llama_free),
      cache_(context_.get()) {}

llama_context* Context::create() {
  check_memory(model_, shape_);
  llama_context_params params = params_for(shape_);
  params.cb_eval = on_node;
  params.cb_eval_user_data = this;
  last_backend_error();
  if (llama_context* context = llama_init_from_model(model_.handle(), params)) return context;
  const std::string reason = last_backend_error();
  fail(reason.find("alloc") == std::string::npos ? ErrorKind::InvalidInput : ErrorKind::Unavailable,
       "cannot make a context of {} tokens for {}: {}", shape_.tokens, model_.path().string(),
       reason);
}

Context::~Context() = default;

void Context::compute(std::span<const Part> parts) {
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
  const size_t count = llama_vocab_n_tokens(llama_model_get_vocab(model_.handle()));
  return {values, count};
}

bool Context::on_node(ggml_tensor* node, bool /*asking*/, void* self) {
  Context& context = *static_cast<Context*>(self);
  context.cache_.observe(*node);
  if (context.executor_) context.executor_->take(*node);
  return false;
}

}  // namespace kvgraft::engine
