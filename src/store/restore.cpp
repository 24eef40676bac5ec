#include "store/restore.h"

#include <algorithm>
#include <atomic>

#include "base/error.h"
#include "base/parallel.h"

namespace kvgraft::store {
namespace {

/// Below this, starting a thread costs more than it saves.
constexpr size_t kBytesPerThread = size_t{2} << 20;
constexpr int kMaxThreads = 8;

/// The parts of one block, from memory or from its file.
class Source {
 public:
  Source(const Link& link, const Paths& paths, HotTier& hot, bool keep) : block_(hot.get(link.id)) {
    if (block_ && block_->header().extent() >= link.extent) return;
    file_.emplace(paths.block(link.id), link.id);
    block_ = keep ? std::make_shared<Block>(file_->read()) : nullptr;
    if (keep) hot.put(link.id, block_);
  }

  bool was_hot() const { return !file_; }
  const BlockHeader& header() const { return block_ ? block_->header() : file_->header(); }

  /// Fills `into` from `offset` within a part of `size` bytes.
  void copy(size_t part, size_t size, size_t offset, std::span<std::byte> into) {
    if (block_) {
      std::ranges::copy(block_->plane(part).subspan(offset, into.size()), into.begin());
    } else if (into.size() == size) {
      file_->read_part(part, into);
    } else {  // A checksum covers the whole part.
      scratch_.resize(size);
      file_->read_part(part, scratch_);
      std::ranges::copy(std::span(scratch_).subspan(offset, into.size()), into.begin());
    }
  }

 private:
  std::shared_ptr<const Block> block_;
  std::optional<BlockFile> file_;
  std::vector<std::byte> scratch_;
};

[[noreturn]] void was_thinned() { fail(ErrorKind::Busy, "a part of it has just been evicted"); }

void copy_rows(Source& source, const Match& match, const Link& link,
               std::span<const PlaneTarget> planes) {
  const BlockHeader& header = source.header();
  if (header.scope != match.scope || header.start != link.start ||
      header.row_sizes.size() != planes.size()) {
    fail(ErrorKind::Corrupt, "it does not fit the model");
  }
  const size_t end = std::min(link.end, match.tokens);
  for (size_t i = 0; i < planes.size(); ++i) {
    const auto& [row_size, wanted_from, rows, wrapped] = planes[i];
    const size_t first = std::max(link.start, wanted_from);
    if (first >= end) continue;
    if (header.row_sizes[i] == 0) was_thinned();
    if (header.row_sizes[i] != row_size) fail(ErrorKind::Corrupt, "it does not fit the model");
    const size_t offset = (first - wanted_from) * row_size;
    const auto into =
        offset < rows.size() ? rows.subspan(offset) : wrapped.subspan(offset - rows.size());
    source.copy(i, header.tokens.size() * row_size, (first - link.start) * row_size,
                into.first((end - first) * row_size));
  }
}

void copy_snapshot(Source& source, std::vector<std::byte>& snapshot) {
  snapshot.resize(source.header().snapshot_size);
  if (snapshot.empty()) was_thinned();
  source.copy(source.header().row_sizes.size(), snapshot.size(), 0, snapshot);
}

}  // namespace

std::optional<Damage> restore(Match& match, std::span<const PlaneTarget> planes,
                              std::vector<std::byte>& snapshot, const Paths& paths, HotTier& hot) {
  size_t bytes = 0;
  size_t all_planes_from = 0;
  for (const PlaneTarget& plane : planes) {
    if (plane.first > match.tokens ||
        plane.rows.size() + plane.wrapped.size() < (match.tokens - plane.first) * plane.row_size) {
      fail(ErrorKind::InvalidInput, "a plane has no room for the state of {} tokens", match.tokens);
    }
    bytes += plane.rows.size() + plane.wrapped.size();
    all_planes_from = std::max(all_planes_from, plane.first);
  }
  // A chain that does not fit the memory tier would only push itself, and all else, out of it.
  const bool keep = bytes < hot.capacity();
  const size_t links = std::ranges::count_if(
      match.chain, [&](const Link& link) { return link.start < match.tokens; });

  std::vector<std::optional<Error>> failures(links);
  std::atomic<size_t> hot_tokens = 0;
  const size_t threads =
      std::min<size_t>(bytes / kBytesPerThread, std::min(available_cores(), kMaxThreads));
  parallel_for(links, threads, [&](size_t i) {
    try {
      Source source(match.chain[i], paths, hot, keep && match.chain[i].end > all_planes_from);
      copy_rows(source, match, match.chain[i], planes);
      if (source.was_hot() && !planes.empty()) {
        const size_t end = std::min(match.chain[i].end, match.tokens);
        hot_tokens += end - std::min(end, std::max(match.chain[i].start, planes[0].first));
      }
      if (match.needs_snapshot && i + 1 == links) copy_snapshot(source, snapshot);
    } catch (const Error& error) {
      failures[i] = error;
    }
  });
  for (size_t i = 0; i < links; ++i) {
    if (const auto& error = failures[i]) return Damage{i, *error};
  }
  match.hot_tokens = hot_tokens;
  return std::nullopt;
}

}  // namespace kvgraft::store
