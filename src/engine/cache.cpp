#include "engine/cache.h"

#include <llama.h>

#include <algorithm>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "base/pages.h"

namespace kvgraft::engine {
namespace {

constexpr uint32_t kWhole = 0;
constexpr uint32_t kPartial = LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY;

/// The bytes in a plane from a token's row to the end of its slot.
size_t bytes_before_seam(const ggml_tensor* plane, size_t token) {
  return (cell_count(plane) - token % cell_count(plane)) * row_bytes(plane);
}

}  // namespace

void Cache::truncate(int slot, size_t tokens) {
  // llama.cpp would go on from the lowest free cell, which across a ring's seam is the wrong one.
  const bool across_seam =
      tokens > 0 && window_ > 0 && length(slot) > (tokens / ring() + 1) * ring();
  if (across_seam && adopt(slot, tokens, {})) return;
  if (across_seam ||
      !llama_memory_seq_rm(llama_get_memory(context_), slot, static_cast<llama_pos>(tokens), -1)) {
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
  if (layout_->ring_planes() > 0) window_ = llama_model_n_swa(llama_get_model(context_));
  return true;
}

void Cache::mark_planes(size_t tokens) {
  for (uint32_t index = 0; index < tensors_.size(); ++index) {
    const std::vector<uint32_t> marks(tokens * row_bytes(tensors_[index]) / sizeof index,
                                      index + 1);
    ggml_backend_tensor_set(tensors_[index], marks.data(), 0, std::span(marks).size_bytes());
  }
}

void Cache::read_rows(int slot, size_t plane, size_t first, std::span<std::byte> rows) const {
  const auto lock = lock_device();
  const ggml_tensor* tensor = layout_->planes()[plane];
  const size_t head = std::min(rows.size(), bytes_before_seam(tensor, first));
  ggml_backend_tensor_get(tensor, rows.data(), row_offset(tensor, slot, first), head);
  ggml_backend_tensor_get(tensor, rows.data() + head, row_offset(tensor, slot, 0),
                          rows.size() - head);
}

void Cache::write_rows(int slot, size_t plane, size_t first, ByteView rows) {
  const auto lock = lock_device();
  ggml_tensor* tensor = layout_->planes()[plane];
  const size_t head = std::min(rows.size(), bytes_before_seam(tensor, first));
  note_change(slot, tensor, first, rows.size());
  ggml_backend_tensor_set(tensor, rows.data(), row_offset(tensor, slot, first), head);
  ggml_backend_tensor_set(tensor, rows.data() + head, row_offset(tensor, slot, 0),
                          rows.size() - head);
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

std::optional<Cache::Rows> Cache::rows_in_place(int slot, size_t plane, size_t first, size_t last) {
  if (on_device_) return std::nullopt;
  const ggml_tensor* tensor = layout_->planes()[plane];
  auto* data = static_cast<std::byte*>(tensor->data);
  const size_t size = (last - first) * row_bytes(tensor);
  const size_t head = std::min(size, bytes_before_seam(tensor, first));
  const Rows rows = {std::span(data + row_offset(tensor, slot, first), head),
                     std::span(data + row_offset(tensor, slot, 0), size - head)};
  note_change(slot, tensor, first, size);
  std::ranges::for_each(rows, pages::prefer_huge);  // They are about to be filled.
  return rows;
}

void Cache::populate(int slot, size_t plane, size_t tokens) {
  const size_t cells = cell_count(layout_->planes()[plane]);
  if (const auto rows = rows_in_place(slot, plane, 0, std::min(tokens, cells)))
    pages::populate(rows->front());
}

void Cache::note_change(int slot, const ggml_tensor* plane, size_t first, size_t size) {
  const std::scoped_lock lock(changes_mutex_);
  const size_t head = std::min(size, bytes_before_seam(plane, first));
  if (head > 0) changes_[slot].push_back({plane, row_offset(plane, slot, first), head});
  if (size > head) changes_[slot].push_back({plane, row_offset(plane, slot, 0), size - head});
}

std::vector<Cache::Change> Cache::take_changes(int slot) {
  const std::scoped_lock lock(changes_mutex_);
  return std::exchange(changes_[slot], {});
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
  truncate(slot, adopted ? tokens : 0);  // A full ring was given a token too many.
  if (length(slot) == tokens) return true;
  truncate(slot, 0);
  return false;
}

bool Cache::adopt_cells(int slot, size_t tokens, ByteView snapshot) {
  for (size_t section = 0; section < layout_->sections(); ++section) {
    set_blob(slot, layout_->cells_blob(section, tokens), section == 0 ? kWhole : kPartial);
  }
  return snapshot.empty() || set_blob(slot, layout_->snapshot_blob(snapshot), kPartial);
}

size_t Cache::length(int slot) const {
  return llama_memory_seq_pos_max(llama_get_memory(context_), slot) + 1;
}

void Cache::observe(const ggml_tensor& node) {
  ggml_tensor* target = node.view_src;
  if (layout_ || node.op != GGML_OP_SET_ROWS || target == nullptr) return;
  const bool is_cache = std::string_view(target->name).starts_with("cache_") &&
                        std::cmp_less_equal(target->ne[1], llama_n_ctx_seq(context_)) &&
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
