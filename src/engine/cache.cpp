#include "engine/cache.h"

#include <llama.h>

#include <algorithm>
#include <string_view>
#include <utility>

#include "base/error.h"

namespace kvgraft::engine {
namespace {

constexpr uint32_t kWhole = 0;
constexpr uint32_t kPartial = LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY;

}  // namespace

void Cache::truncate(int slot, size_t tokens) {
  if (!llama_memory_seq_rm(llama_get_memory(context_), slot, static_cast<llama_pos>(tokens), -1)) {
    fail(ErrorKind::Unavailable, "this model's state cannot be cut back to {} tokens", tokens);
  }
}

void Cache::shift(int slot, size_t offset) {
  llama_memory_seq_add(llama_get_memory(context_), slot, 0, -1, static_cast<llama_pos>(offset));
}

// After a shift llama.cpp reuses the cells that a sliding window has passed, out of their order.
size_t Cache::most_shifted() const {
  if (!llama_memory_can_shift(llama_get_memory(context_))) return 0;
  const int32_t window = llama_model_n_swa(llama_get_model(context_));
  return window > 0 ? window - 1 : llama_n_ctx_seq(context_);
}

bool Cache::learn_layout(size_t tokens, bool recurrent) {
  layout_ = StateLayout::verify(get_blob(0, kWhole), tokens, tensors_, recurrent);
  if (!layout_) return false;
  for (const ggml_tensor* plane : layout_->planes()) {
    row_sizes_.push_back(static_cast<uint32_t>(row_bytes(plane)));
    on_device_ = on_device_ || !ggml_backend_buffer_is_host(plane->buffer);
  }
  return true;
}

void Cache::read_rows(int slot, size_t plane, size_t first, std::span<std::byte> rows) const {
  const auto lock = lock_device();
  const ggml_tensor* tensor = layout_->planes()[plane];
  ggml_backend_tensor_get(tensor, rows.data(), row_offset(tensor, slot, first), rows.size());
}

void Cache::write_rows(int slot, size_t plane, size_t first, ByteView rows) {
  const auto lock = lock_device();
  ggml_tensor* tensor = layout_->planes()[plane];
  ggml_backend_tensor_set(tensor, rows.data(), row_offset(tensor, slot, first), rows.size());
}

std::vector<std::byte> Cache::save_rows(int slot, size_t tokens) const {
  std::vector<std::byte> rows;
  for (size_t plane = 0; plane < row_sizes_.size(); ++plane) {
    const size_t size = tokens * row_sizes_[plane];
    rows.resize(rows.size() + size);
    read_rows(slot, plane, 0, std::span(rows).last(size));
  }
  return rows;
}

void Cache::restore_rows(int slot, size_t tokens, ByteView rows, size_t first) {
  for (size_t plane = 0; plane < row_sizes_.size(); ++plane) {
    const size_t size = tokens * row_sizes_[plane];
    write_rows(slot, plane, first, rows.first(size));
    rows = rows.subspan(size);
  }
}

std::optional<std::span<std::byte>> Cache::rows_in_place(int slot, size_t plane, size_t first,
                                                         size_t last) {
  if (on_device_) return std::nullopt;
  const ggml_tensor* tensor = layout_->planes()[plane];
  return std::span(static_cast<std::byte*>(tensor->data) + row_offset(tensor, slot, first),
                   (last - first) * row_bytes(tensor));
}

std::vector<std::byte> Cache::snapshot(int slot) {
  if (snapshot_bytes() == 0) return {};
  const auto lock = lock_device();
  std::vector<std::byte> blob = get_blob(slot, kPartial);
  if (blob.size() < snapshot_bytes()) fail(ErrorKind::Unavailable, "cannot read recurrent state");
  blob.erase(blob.begin(), blob.end() - static_cast<ptrdiff_t>(snapshot_bytes()));
  return blob;
}

bool Cache::adopt(int slot, size_t tokens, ByteView snapshot) {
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

bool Cache::adopt_cells(int slot, size_t tokens, ByteView snapshot) {
  const StateLayout::Blob cells = layout_->cells_blob(tokens);
  if (layout_->sections() >= 1) set_blob(slot, cells, kWhole);
  if (layout_->sections() == 2) set_blob(slot, cells, kPartial);
  if (!snapshot.empty() && !set_blob(slot, layout_->snapshot_blob(snapshot), kPartial))
    return false;
  return std::cmp_equal(llama_memory_seq_pos_max(llama_get_memory(context_), slot) + 1, tokens);
}

void Cache::observe(const ggml_tensor& node) {
  ggml_tensor* target = node.view_src;
  if (layout_ || node.op != GGML_OP_SET_ROWS || target == nullptr) return;
  const bool is_cache = std::string_view(target->name).starts_with("cache_") &&
                        std::cmp_equal(target->ne[1], llama_n_ctx_seq(context_)) &&
                        std::cmp_equal(target->ne[2], llama_n_seq_max(context_));
  if (is_cache && std::ranges::find(tensors_, target) == tensors_.end()) {
    tensors_.push_back(target);
  }
}

std::vector<std::byte> Cache::get_blob(int slot, uint32_t flags) {
  std::vector<std::byte> blob(llama_state_seq_get_size_ext(context_, slot, flags));
  blob.resize(llama_state_seq_get_data_ext(context_, reinterpret_cast<uint8_t*>(blob.data()),
                                           blob.size(), slot, flags));
  return blob;
}

bool Cache::set_blob(int slot, ByteView blob, uint32_t flags) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(blob.data());
  return llama_state_seq_set_data_ext(context_, bytes, blob.size(), slot, flags) == blob.size();
}

std::unique_lock<std::mutex> Cache::lock_device() const {
  return on_device_ ? std::unique_lock(device_mutex_) : std::unique_lock<std::mutex>();
}

}  // namespace kvgraft::engine
