#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/hash.h"

struct ggml_tensor;

namespace kvgraft::engine {

/// A plane is a cache tensor: the keys or the values of one layer, as [row, cells, slots].
size_t row_bytes(const ggml_tensor* plane);
size_t cell_count(const ggml_tensor* plane);
/// A token lies in the cell that is its remainder by the count of cells.
size_t row_offset(const ggml_tensor* plane, int slot, size_t token);

/// Where llama.cpp keeps a sequence's state, and how it spells that state as a blob.
///
/// Attention state is a row for each token in each of several planes, which we read and
/// write in place. Blobs serve for the rest: llama.cpp's list of used cells, and recurrent state.
/// A model with sliding layers has them in a second section, whose cells are a ring.
///
///     blob      = magic, sequence, section..., recurrent state
///     section   = streams, and for each stream: cells, and unless 0: cell..., 0, layers, plane...
///     cell      = position, 1, [y, x with multi-section RoPE], sequence
///     plane     = type, u64 bytes in a row, row...
class StateLayout {
 public:
  using Blob = std::vector<std::byte>;

  /// Explains `blob`, the state of the first `tokens` tokens of slot 0, by the contents of
  /// `tensors`. Returns nothing unless every byte is accounted for.
  static std::optional<StateLayout> verify(ByteView blob, size_t tokens,
                                           std::span<ggml_tensor* const> tensors, bool recurrent);

  /// The cache tensors, in the order of the blob.
  std::span<ggml_tensor* const> planes() const { return planes_; }
  /// Bytes of recurrent state; 0 if the model has none.
  size_t snapshot_bytes() const { return snapshot_bytes_; }
  size_t sections() const { return sections_.size(); }
  /// How many of the planes are in the second section.
  size_t ring_planes() const { return sections() == 2 ? sections_[1].planes : 0; }

  /// A blob that stops after the cells of one section, as if that were the first.
  ///
  /// A full ring lists one token too many, here and in `whole_blob`. Removing that token is the
  /// only way to make llama.cpp go on from its cell.
  Blob cells_blob(size_t section, size_t tokens) const;

  /// A blob of recurrent state alone, for a partial restore: one that omits the first section.
  Blob snapshot_blob(ByteView snapshot) const;

  /// A complete blob of the rows that lie in a slot.
  Blob whole_blob(int slot, size_t tokens, ByteView snapshot) const;

  /// Whether `snapshot` claims to be the recurrent state after `tokens` tokens.
  bool fits(ByteView snapshot, size_t tokens) const;

 private:
  struct Section {
    uint32_t layers = 0;
    size_t planes = 0;
  };
  class Parser;

  Blob blob_header() const;
  size_t append_cells(Blob& blob, size_t section, size_t tokens) const;

  uint32_t magic_ = 0;
  uint32_t streams_ = 0;
  bool wide_cells_ = false;
  std::vector<Section> sections_;
  std::vector<ggml_tensor*> planes_;
  size_t snapshot_bytes_ = 0;
};

}  // namespace kvgraft::engine
