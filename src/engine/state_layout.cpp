#include "engine/state_layout.h"

#include <ggml-backend.h>
#include <ggml.h>

#include <algorithm>
#include <cstring>

namespace kvgraft::engine {
namespace {

using Blob = StateLayout::Blob;

void append(Blob& blob, ByteView bytes) { blob.insert(blob.end(), bytes.begin(), bytes.end()); }

template <class Integer = uint32_t>
void append_number(Blob& blob, size_t number) {
  const auto value = static_cast<Integer>(number);
  blob.resize(blob.size() + sizeof(value));
  std::memcpy(&blob[blob.size() - sizeof(value)], &value, sizeof(value));
}

void append_empty_streams(Blob& blob, size_t count) {
  for (size_t i = 0; i < count; ++i) append_number(blob, 0);
}

void append_tensor(Blob& blob, const ggml_tensor* tensor, int slot, size_t tokens) {
  append_number(blob, tensor->type);
  append_number<uint64_t>(blob, row_bytes(tensor));
  const size_t size = tokens * row_bytes(tensor);
  blob.resize(blob.size() + size);
  ggml_backend_tensor_get(tensor, &blob[blob.size() - size], row_offset(tensor, slot, 0), size);
}

}  // namespace

size_t row_bytes(const ggml_tensor* plane) { return plane->nb[1]; }

size_t cell_count(const ggml_tensor* plane) { return plane->ne[1]; }

size_t row_offset(const ggml_tensor* plane, int slot, size_t token) {
  return slot * plane->nb[2] + token % cell_count(plane) * plane->nb[1];
}

/// Reads a blob by writing what should come next, and comparing.
class StateLayout::Parser {
 public:
  Parser(ByteView blob, size_t tokens, std::span<ggml_tensor* const> tensors)
      : rest_(blob), tokens_(tokens), unplaced_(tensors.begin(), tensors.end()) {}

  std::optional<StateLayout> parse(bool wide_cells, bool recurrent) {
    layout_.magic_ = peek();
    layout_.wide_cells_ = wide_cells;
    if (!skip(layout_.blob_header())) return std::nullopt;
    while (!unplaced_.empty()) {
      if (layout_.sections() == 2 || !parse_section()) return std::nullopt;
    }
    layout_.snapshot_bytes_ = recurrent ? rest_.size() : 0;
    if (!layout_.fits(rest_, tokens_) || rest_.empty() == recurrent) return std::nullopt;
    return layout_;
  }

 private:
  uint32_t peek() const {
    uint32_t value = 0;
    if (rest_.size() >= sizeof(value)) std::memcpy(&value, rest_.data(), sizeof(value));
    return value;
  }

  bool skip(const Blob& expected) {
    if (rest_.size() < expected.size()) return false;
    if (!std::ranges::equal(expected, rest_.first(expected.size()))) return false;
    rest_ = rest_.subspan(expected.size());
    return true;
  }

  bool skip_number(uint32_t number) {
    Blob expected;
    append_number(expected, number);
    return skip(expected);
  }

  bool parse_section() {
    layout_.streams_ = static_cast<uint32_t>(unplaced_.front()->ne[2]);
    Blob cells;
    layout_.append_cells(cells, 0, tokens_);
    if (!skip(cells) || !skip_number(0)) return false;  // Values must not be transposed.

    Section& section = layout_.sections_.emplace_back(Section{.layers = peek()});
    if (!skip_number(section.layers)) return false;
    while (ggml_tensor* tensor = parse_tensor()) {
      layout_.planes_.push_back(tensor);
      ++section.planes;
    }
    Blob other_streams;
    append_empty_streams(other_streams, layout_.streams_ - 1);
    return skip(other_streams);
  }

  ggml_tensor* parse_tensor() {
    const auto found = std::ranges::find_if(unplaced_, [&](const ggml_tensor* tensor) {
      Blob expected;
      append_tensor(expected, tensor, 0, tokens_);
      return skip(expected);
    });
    if (found == unplaced_.end()) return nullptr;
    ggml_tensor* tensor = *found;
    unplaced_.erase(found);
    return tensor;
  }

  ByteView rest_;
  size_t tokens_;
  std::vector<ggml_tensor*> unplaced_;
  StateLayout layout_;
};

std::optional<StateLayout> StateLayout::verify(ByteView blob, size_t tokens,
                                               std::span<ggml_tensor* const> tensors,
                                               bool recurrent) {
  for (const bool wide_cells : {false, true}) {
    if (auto layout = Parser(blob, tokens, tensors).parse(wide_cells, recurrent)) return layout;
  }
  return std::nullopt;
}

Blob StateLayout::cells_blob(size_t section, size_t tokens) const {
  Blob blob = blob_header();
  append_cells(blob, section, tokens);
  return blob;
}

Blob StateLayout::snapshot_blob(ByteView snapshot) const {
  Blob blob = blob_header();
  if (sections() == 2) {
    append_number(blob, streams_);
    append_empty_streams(blob, streams_);
  }
  append(blob, snapshot);
  return blob;
}

Blob StateLayout::whole_blob(int slot, size_t tokens, ByteView snapshot) const {
  Blob blob = blob_header();
  auto plane = planes_.begin();
  for (size_t index = 0; index < sections(); ++index) {
    const Section& section = sections_[index];
    const size_t cells = append_cells(blob, index, tokens);
    append_number(blob, 0);
    append_number(blob, section.layers);
    for (size_t i = 0; i < section.planes; ++i) append_tensor(blob, *plane++, slot, cells);
    append_empty_streams(blob, streams_ - 1);
  }
  append(blob, snapshot);
  return blob;
}

bool StateLayout::fits(ByteView snapshot, size_t tokens) const {
  if (snapshot.size() != snapshot_bytes_) return false;
  if (snapshot.empty()) return true;
  Blob one_cell;  // Its count, its position, and no list of sequences.
  for (const size_t number : {size_t{1}, tokens - 1, size_t{0}}) append_number(one_cell, number);
  return snapshot.size() > one_cell.size() &&
         std::ranges::equal(one_cell, snapshot.first(one_cell.size()));
}

// llama.cpp restores a blob into the slot that it is told, so ours all speak of slot 0.
Blob StateLayout::blob_header() const {
  Blob blob;
  append_number(blob, magic_);
  append_number(blob, 0);
  return blob;
}

// llama.cpp fills an empty slot's cells in the order of this list. Returns its length.
size_t StateLayout::append_cells(Blob& blob, size_t section, size_t tokens) const {
  const size_t ring = section == 1 && ring_planes() > 0 ? cell_count(planes_.back()) : SIZE_MAX;
  const size_t cells = std::min(tokens, ring);
  append_number(blob, streams_);
  append_number(blob, cells);
  for (size_t cell = 0; cell < cells; ++cell) {
    const size_t position = cell + (tokens - cell) / ring * ring;
    append_number(blob, position);
    append_number(blob, 1);
    if (wide_cells_) {
      append_number(blob, position);
      append_number(blob, position);
    }
    append_number(blob, 0);
  }
  return cells;
}

}  // namespace kvgraft::engine
