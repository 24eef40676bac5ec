#include "engine/context.h"

#include <llama.h>
#include <unistd.h>

#include <algorithm>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "base/pages.h"
#include "base/size.h"
#include "engine/backend.h"
#include "engine/exact/cpu_executor.h"
#include "engine/model.h"

namespace kvgraft::engine {
namespace {

constexpr uint32_t kWhole = 0;
constexpr uint32_t kPartial = LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY;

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

// Gives back the zeros of all slots but the first, which then cost memory only as they are used.
void release_later_slots(const ggml_tensor* plane) {
  const std::span rows(static_cast<const std::byte*>(plane->data), ggml_nbytes(plane));
  pages::release(rows.subspan(row_offset(plane, 1, 0)));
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

Context::Context(const Model& model, const Shape& shape)
    : model_(model), shape_(shape), context_(nullptr, llama_free) {
  check_memory(model, shape);
  if (shape.level == Exactness::Portable) {
    executor_ = std::make_unique<CpuExecutor>(pool_.emplace(shape.threads));
  }
  llama_context_params params = params_for(shape);
  params.cb_eval = on_node;
  params.cb_eval_user_data = this;
  last_backend_error();
  context_.reset(llama_init_from_model(model.handle(), params));
  if (context_) return;
  const std::string reason = last_backend_error();
  fail(reason.find("alloc") == std::string::npos ? ErrorKind::InvalidInput : ErrorKind::Unavailable,
       "cannot make a context of {} tokens for {}: {}", shape.tokens, model.path().string(),
       reason);
}

Context::~Context() = default;

void Context::compute(std::span<const Part> parts) {
  Batch batch(parts);
  const auto lock = lock_device();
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
  const auto lock = lock_device();
  const float* values = llama_get_logits_ith(context_.get(), static_cast<int32_t>(token));
  if (values == nullptr) fail(ErrorKind::InvalidInput, "the model gives no logits");
  const size_t count = llama_vocab_n_tokens(llama_model_get_vocab(model_.handle()));
  return {values, count};
}

void Context::truncate(int slot, size_t tokens) {
  if (!llama_memory_seq_rm(llama_get_memory(context_.get()), slot, static_cast<llama_pos>(tokens),
                           -1)) {
    fail(ErrorKind::Unavailable, "this model's state cannot be cut back to {} tokens", tokens);
  }
}

void Context::shift(int slot, size_t offset) {
  llama_memory_seq_add(llama_get_memory(context_.get()), slot, 0, -1,
                       static_cast<llama_pos>(offset));
}

// After a shift llama.cpp reuses the cells that a sliding window has passed, out of their order.
size_t Context::most_shifted() const {
  if (!llama_memory_can_shift(llama_get_memory(context_.get()))) return 0;
  const int32_t window = llama_model_n_swa(model_.handle());
  return window > 0 ? window - 1 : shape_.tokens;
}

bool Context::learn_layout(size_t tokens) {
  layout_ = StateLayout::verify(get_blob(0, kWhole), tokens, cache_tensors_, model_.is_recurrent());
  if (!layout_) return false;
  for (const ggml_tensor* plane : layout_->planes()) {
    row_sizes_.push_back(static_cast<uint32_t>(row_bytes(plane)));
    on_device_ = on_device_ || !ggml_backend_buffer_is_host(plane->buffer);
  }
  if (!on_device_) std::ranges::for_each(layout_->planes(), release_later_slots);
  return true;
}

void Context::read_rows(int slot, size_t plane, size_t first, std::span<std::byte> rows) const {
  const auto lock = lock_device();
  const ggml_tensor* tensor = layout_->planes()[plane];
  ggml_backend_tensor_get(tensor, rows.data(), row_offset(tensor, slot, first), rows.size());
}

void Context::write_rows(int slot, size_t plane, size_t first, ByteView rows) {
  const auto lock = lock_device();
  ggml_tensor* tensor = layout_->planes()[plane];
  ggml_backend_tensor_set(tensor, rows.data(), row_offset(tensor, slot, first), rows.size());
}

std::vector<std::byte> Context::save_rows(int slot, size_t tokens) const {
  std::vector<std::byte> rows;
  for (size_t plane = 0; plane < row_sizes_.size(); ++plane) {
    const size_t size = tokens * row_sizes_[plane];
    rows.resize(rows.size() + size);
    read_rows(slot, plane, 0, std::span(rows).last(size));
  }
  return rows;
}

void Context::restore_rows(int slot, size_t tokens, ByteView rows, size_t first) {
  for (size_t plane = 0; plane < row_sizes_.size(); ++plane) {
    const size_t size = tokens * row_sizes_[plane];
    write_rows(slot, plane, first, rows.first(size));
    rows = rows.subspan(size);
  }
}

std::optional<std::span<std::byte>> Context::rows_in_place(int slot, size_t plane, size_t first,
                                                           size_t last) {
  if (on_device_) return std::nullopt;
  const ggml_tensor* tensor = layout_->planes()[plane];
  return std::span(static_cast<std::byte*>(tensor->data) + row_offset(tensor, slot, first),
                   (last - first) * row_bytes(tensor));
}

std::vector<std::byte> Context::snapshot(int slot) {
  if (snapshot_bytes() == 0) return {};
  const auto lock = lock_device();
  std::vector<std::byte> blob = get_blob(slot, kPartial);
  if (blob.size() < snapshot_bytes()) fail(ErrorKind::Unavailable, "cannot read recurrent state");
  blob.erase(blob.begin(), blob.end() - static_cast<ptrdiff_t>(snapshot_bytes()));
  return blob;
}

bool Context::adopt(int slot, size_t tokens, ByteView snapshot) {
  const auto lock = lock_device();
  truncate(slot, 0);
  if (tokens == 0) return true;
  const bool adopted = layout_->fits(snapshot, tokens) &&
                       (adoption_ == Adoption::CellsOnly
                            ? adopt_cells(slot, tokens, snapshot)
                            : set_blob(slot, layout_->whole_blob(slot, tokens, snapshot), kWhole));
  if (!adopted) truncate(slot, 0);
  return adopted;
}

bool Context::adopt_cells(int slot, size_t tokens, ByteView snapshot) {
  const StateLayout::Blob cells = layout_->cells_blob(tokens);
  if (layout_->sections() >= 1) set_blob(slot, cells, kWhole);
  if (layout_->sections() == 2) set_blob(slot, cells, kPartial);
  if (!snapshot.empty() && !set_blob(slot, layout_->snapshot_blob(snapshot), kPartial))
    return false;
  return std::cmp_equal(llama_memory_seq_pos_max(llama_get_memory(context_.get()), slot) + 1,
                        tokens);
}

bool Context::on_node(ggml_tensor* node, bool /*asking*/, void* self) {
  Context& context = *static_cast<Context*>(self);
  if (!context.layout_) context.note_cache_tensor(*node);
  if (context.executor_) context.executor_->take(*node);
  return false;
}

void Context::note_cache_tensor(const ggml_tensor& node) {
  ggml_tensor* target = node.view_src;
  if (node.op != GGML_OP_SET_ROWS || target == nullptr) return;
  const bool is_cache = std::string_view(target->name).starts_with("cache_") &&
                        std::cmp_equal(target->ne[1], cells_for(shape_.tokens)) &&
                        target->ne[2] == shape_.slots;
  if (is_cache && std::ranges::find(cache_tensors_, target) == cache_tensors_.end()) {
    cache_tensors_.push_back(target);
  }
}

std::vector<std::byte> Context::get_blob(int slot, uint32_t flags) {
  std::vector<std::byte> blob(llama_state_seq_get_size_ext(context_.get(), slot, flags));
  blob.resize(llama_state_seq_get_data_ext(context_.get(), reinterpret_cast<uint8_t*>(blob.data()),
                                           blob.size(), slot, flags));
  return blob;
}

bool Context::set_blob(int slot, ByteView blob, uint32_t flags) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(blob.data());
  return llama_state_seq_set_data_ext(context_.get(), bytes, blob.size(), slot, flags) ==
         blob.size();
}

// Rows in host memory are plain bytes. A GPU's back end takes one caller at a time.
std::unique_lock<std::mutex> Context::lock_device() const {
  return on_device_ ? std::unique_lock(device_mutex_) : std::unique_lock<std::mutex>();
}

}  // namespace kvgraft::engine
