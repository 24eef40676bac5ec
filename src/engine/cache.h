#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "base/hash.h"
#include "engine/state_layout.h"

struct llama_context;

namespace kvgraft::engine {

/// The state in a context's slots: a row for each token in each plane, and recurrent state.
///
/// The planes of sliding layers are rings, which hold the window and one batch: a row overwrites
/// the one that came `ring()` tokens before it. Each position always has the same cell, so the
/// state of a sequence lies alike however it was made.
///
/// Only the thread that computes may change the lengths of slots. Any other may meanwhile read
/// rows that are already computed, and write the rows of a slot that is not being computed.
class Cache {
 public:
  /// How `adopt` tells llama.cpp which cells are in use.
  enum class Adoption {
    CellsOnly,  ///< By a blob with no rows, which it rejects only after taking its cells.
    WholeBlob,  ///< By copying the rows out and in again: slower, but documented.
  };

  /// Must not outlive `context`.
  explicit Cache(llama_context* context) : context_(context) {}

  /// llama.cpp does not name its cache's tensors to us, so show this every node of every graph.
  void observe(const ggml_tensor& node);

  /// Hold this while using the context: a GPU's back end takes one caller at a time.
  std::unique_lock<std::mutex> lock_device() const;

  /// Keeps a slot's first `tokens`. The other rows stay where they are, for `adopt`.
  /// A ring can be cut by no more than a batch, and recurrent state not at all, unless to nothing.
  void truncate(int slot, size_t tokens);

  /// Moves a slot's tokens `offset` positions on, by rotating their keys. This is never exact, and
  /// is here for the experiment that shows so.
  void shift(int slot, size_t offset);
  /// The most tokens that a slot may hold for that; 0 if llama.cpp cannot shift this model.
  size_t most_shifted() const;

  /// Learns where state lies from slot 0, which must hold `tokens` tokens. If this returns false,
  /// none of the members below may be used.
  bool learn_layout(size_t tokens, bool recurrent);
  /// Before that, tells the planes apart where no graph has been computed: it writes their rows.
  void mark_planes(size_t tokens);
  bool knows_layout() const { return layout_.has_value(); }
  void set_adoption(Adoption adoption) { adoption_ = adoption; }

  /// Bytes for each token, in each plane: the keys or the values of one layer.
  const std::vector<uint32_t>& row_sizes() const { return row_sizes_; }
  size_t snapshot_bytes() const { return layout_->snapshot_bytes(); }

  /// How many tokens a sliding layer sees, and how many it holds. Both are 0 if none slides.
  size_t window() const { return window_; }
  size_t ring() const { return window_ > 0 ? cell_count(layout_->planes().back()) : 0; }
  bool slides(size_t plane) const {
    return window_ > 0 && plane + layout_->ring_planes() >= row_sizes_.size();
  }
  /// The oldest token that a ring can still hold after `tokens`.
  size_t oldest_in_ring(size_t tokens) const {
    return window_ > 0 ? tokens - std::min(tokens, ring()) : 0;
  }

  /// Copies rows of a plane, from the token `first` on, out of a slot or into it.
  void read_rows(int slot, size_t plane, size_t first, std::span<std::byte> rows) const;
  void write_rows(int slot, size_t plane, size_t first, ByteView rows);

  /// The rows of a slot's first `tokens`, plane after plane, and the way back to row `first`.
  std::vector<std::byte> save_rows(int slot, size_t tokens) const;
  void restore_rows(int slot, size_t tokens, ByteView rows, size_t first = 0);

  /// The very memory of the rows `[first, last)`, unless they are on a GPU. The second part holds
  /// those that wrap around a ring.
  using Rows = std::array<std::span<std::byte>, 2>;
  std::optional<Rows> rows_in_place(int slot, size_t plane, size_t first, size_t last);

  /// Takes the memory for a plane of a slot's first `tokens` now, rather than as they are written.
  void populate(int slot, size_t plane, size_t tokens);

  /// Bytes of a plane that were written from outside a graph.
  struct Change {
    const ggml_tensor* plane;
    size_t offset;
    size_t size;
  };
  /// Those of a slot since the last call, for a device that has its own copy of the cache.
  std::vector<Change> take_changes(int slot);

  /// The recurrent state at a slot's end: the same bytes in any slot. Empty for most models.
  std::vector<std::byte> snapshot(int slot);

  /// Makes a slot's first `tokens` rows, however they came there, its whole sequence. Returns
  /// false and empties the slot if `snapshot` is not a recurrent state at that length.
  bool adopt(int slot, size_t tokens, ByteView snapshot);

 private:
  std::vector<std::byte> get_blob(int slot, uint32_t flags);
  bool set_blob(int slot, ByteView blob, uint32_t flags);
  size_t length(int slot) const;
  void note_change(int slot, const ggml_tensor* plane, size_t first, size_t size);
  bool adopt_cells(int slot, size_t tokens, ByteView snapshot);

  llama_context* context_;
  std::vector<ggml_tensor*> tensors_;
  std::optional<StateLayout> layout_;
  std::vector<uint32_t> row_sizes_;
  size_t window_ = 0;
  Adoption adoption_ = Adoption::CellsOnly;
  bool on_device_ = false;
  mutable std::mutex device_mutex_;
  std::mutex changes_mutex_;
  std::map<int, std::vector<Change>> changes_;  ///< By slot.
};

}  // namespace kvgraft::engine
