#include "engine/gpu/journal.h"

#include <algorithm>

#include "base/pages.h"
#include "engine/exact/tensor.h"

namespace kvgraft::engine::gpu {
namespace {

constexpr size_t kPartBytes = size_t{4} << 20;
constexpr size_t kMostRunBytes = size_t{256} << 10;  ///< A thread copies a run at a time.
/// Less is copied sooner than the pool's threads wake.
constexpr size_t kLeastSharedBytes = size_t{1} << 20;

}  // namespace

void Journal::begin(std::span<ggml_tensor* const> nodes) {
  size_t size = 0;
  for (const ggml_tensor* node : nodes) {
    if (node->op == GGML_OP_SET_ROWS) size += ggml_nelements(node->src[0]) * sizeof(kernels::Half);
  }
  buffer_ = device_.scratch("journal", size);
  parts_.assign(1, Part());
}

device::Tensor Journal::room_for(const ggml_tensor& node) {
  if (Part& full = parts_.back(); full.size >= kPartBytes) {
    full.written = device_.driver().mark();
    parts_.push_back(Part{.start = full.start + full.size});
  }
  auto& [start, size, runs, written] = parts_.back();
  const size_t first = start + size;
  const size_t row_bytes = ggml_row_size(node.type, node.ne[0]);
  for (const int64_t place : exact::row<int64_t>(*node.src[1], {})) {
    std::byte* row = &exact::element<std::byte>(node, 0, {exact::checked_index(place, node)});
    if (runs.empty() || std::to_address(runs.back().rows.end()) != row ||
        runs.back().rows.size() >= kMostRunBytes) {
      runs.push_back({.rows = std::span(row, 0), .start = size});
    }
    runs.back().rows = {runs.back().rows.data(), row + row_bytes};
    size += row_bytes;
  }
  return device::dense(buffer_, {}, first / sizeof(kernels::Half));
}

void Journal::finish() {
  for (const Part& part : parts_) {
    if (part.size == 0) continue;
    const bool is_long = part.size >= kLeastSharedBytes;
    // A long step's rows go to untouched pages, which the host has time to map while it waits.
    if (is_long) pool_.run(part.runs.size(), [&](size_t i) { pages::populate(part.runs[i].rows); });
    const std::span bytes = device_.driver().read(buffer_, part.start, part.size, part.written);
    pool_.for_each(part.runs.size(), is_long ? part.size : 0, [&](size_t i) {
      const auto& [rows, start] = part.runs[i];
      std::ranges::copy(bytes.subspan(start, rows.size()), rows.begin());
    });
  }
}

}  // namespace kvgraft::engine::gpu
