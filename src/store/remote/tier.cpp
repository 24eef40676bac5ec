#include "store/remote/tier.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/log.h"
#include "base/parallel.h"
#include "store/lookup.h"

namespace kvgraft::store {
namespace {

namespace fs = std::filesystem;
using std::chrono::seconds;

constexpr seconds kSilence{3};
constexpr seconds kProbeInterval{5};
/// How long new processes keep away from a bucket that hung.
constexpr seconds kSilenceMemory{30};
constexpr size_t kParallelDownloads = 4;
constexpr size_t kMaxKnown = 100'000;

/// A request can always compute its state instead of waiting for it.
Patience one_short_chance(std::stop_token cancel = {}) {
  return {.silence = kSilence, .total = seconds(120), .retries = 0, .cancel = std::move(cancel)};
}

/// How a block that is known by its name alone agrees with `window`: exactly if wholly, and
/// otherwise to within a step of its trail.
Link link_of(const BlockName& name, std::span<const Token> window, std::string_view trail) {
  const size_t size = name.end - name.start;
  const bool whole = size <= window.size() && block_id(name.parent, window.first(size)) == name.id;
  const size_t steps = (std::ranges::mismatch(trail, name.trail).in1 - trail.begin()) / 2;
  const size_t shared = whole ? size : std::min(steps * kTrailStep, size - 1);
  return {name.id, name.start, name.end, name.start + shared, name.extent};
}

/// The start of a chain that fits `room`, or nothing if that would graft no more than `local`.
std::vector<BlockName> worth_keeping(std::vector<BlockName> chain, uint64_t room,
                                     const Match& local) {
  size_t usable = 0;
  for (size_t i = 0; i < chain.size() && chain[i].bytes <= room; ++i) {
    room -= chain[i].bytes;
    const bool resumes = chain[i].extent == Extent::Snapshot || !local.needs_snapshot;
    if (i + 1 == chain.size() || (resumes && chain[i].end > local.tokens)) usable = i + 1;
  }
  chain.resize(usable);
  return chain;
}

bool is_recent(const fs::path& marker) {
  std::error_code missing;
  const fs::file_time_type written = fs::last_write_time(marker, missing);
  return !missing && std::chrono::abs(fs::file_time_type::clock::now() - written) < kSilenceMemory;
}

}  // namespace

RemoteTier::RemoteTier(std::string_view url, Paths paths)
    : bucket_(url, one_short_chance()),
      probed_bucket_(url, one_short_chance(closing_.get_token())),
      paths_(std::move(paths)),
      silence_marker_(paths_.silence_marker(sha256(bytes_of(bucket_.address())))) {
  if (!is_recent(silence_marker_)) return;
  log::warn("the bucket hung a moment ago; going on without it");
  next_probe_ = Clock::now() + kProbeInterval;
}

// A popular parent has more children than a page holds. The trail then narrows the listing to
// those that start like the query.
std::vector<BlockName> RemoteTier::list_children(const Scope& scope, const BlockId& parent,
                                                 std::string_view trail) {
  std::vector<BlockName> children;
  for (size_t digits = 0;; digits = std::max<size_t>(2, 2 * digits)) {
    const std::string stem =
        fmt::format("{}/{}.t{}", to_hex(scope.model), to_hex(parent), trail.substr(0, digits));
    const Listing page = bucket_.list_page(state_folder(scope.tenant) + stem);
    for (const std::string& rest : page.names) {
      if (auto name = BlockName::parse(stem + rest)) children.push_back(std::move(*name));
    }
    if (page.next.empty() || digits >= trail.size()) return children;
  }
}

std::vector<BlockName> RemoteTier::missing_blocks(const Query& query, const Match& local) {
  // The bucket may hold the same tokens cut elsewhere. Finding that takes a round trip for each
  // block from the root, which pays only if much is left to compute.
  const bool from_root = query.tokens.size() - local.tokens >= kBlockTokens;
  const auto on_disk = [&](const BlockId& id) {
    return std::ranges::find(local.chain, id, &Link::id);
  };
  std::map<BlockId, BlockName> listed;
  const auto children = [&](const BlockId& parent, size_t start, std::span<const Token> window) {
    std::map<BlockId, Link> links;
    const auto next = start == 0 ? local.chain.begin() : on_disk(parent);
    for (const Link& link : std::ranges::subrange(next, local.chain.end())) {
      if (link.start == start) links[link.id] = link;
    }
    if (from_root || start >= local.parent_end) {
      const std::string trail = trail_of(window);
      for (const BlockName& name : list_children(query.scope, parent, trail)) {
        const auto had = links.find(name.id);
        const Extent enough = query.needs_snapshot ? Extent::Snapshot : Extent::Rows;
        const bool better =
            had == links.end() || had->second.extent < std::min(name.extent, enough);
        if (name.start != start || !better) continue;
        links[name.id] = link_of(name, window, trail);
        listed[name.id] = name;
      }
    }
    std::vector<Link> result;
    result.reserve(links.size());
    for (const auto& [id, link] : links) result.push_back(link);
    return result;
  };

  const Match best = longest_prefix(query, children);
  std::vector<BlockName> missing;
  if (best.tokens <= local.tokens) return missing;
  for (const Link& link : best.chain) {
    if (const auto name = listed.find(link.id); name != listed.end()) {
      missing.push_back(name->second);
    }
  }
  return missing;
}

bool RemoteTier::fetch(const Query& query, const Match& local, uint64_t room,
                       const std::function<void(Block)>& keep) {
  if (local.tokens >= std::min(query.limit, query.tokens.size()) || !is_up()) return false;
  const Clock::time_point began = Clock::now();
  bool any = false;
  try {
    const std::vector<BlockName> names = worth_keeping(missing_blocks(query, local), room, local);
    for (size_t first = 0; first < names.size(); first += kParallelDownloads) {
      std::vector<std::optional<Block>> blocks(std::min(kParallelDownloads, names.size() - first));
      parallel_for(blocks.size(), blocks.size(), [&](size_t i) {
        blocks[i] = download(bucket_, query.scope.tenant, names[first + i]);
      });
      for (std::optional<Block>& block : blocks) {
        if (!block) return any;
        remember(block->header().id(), block->header().extent());
        keep(std::move(*block));
        any = true;
      }
    }
  } catch (const Error& error) {
    go_down(error, began);
  }
  return any;
}

void RemoteTier::share(const BlockId& id, Extent extent) {
  if (!is_up() || remember(id, extent)) return;
  background_.push(0, [this, id] {
    if (is_up()) send(id);
  });
}

void RemoteTier::send(const BlockId& id) {
  const std::optional<Block> block = read_if_sound(paths_, id);
  if (!block) return;
  const Digest& tenant = block->header().scope.tenant;
  if (!catalog_) catalog_.emplace(paths_.catalog());
  const std::vector<Claim> claims = catalog_->claims_on(id);
  const Clock::time_point began = Clock::now();
  try {
    if (bucket_.has(BlockName::of(BlockRecord::of(block->header())).key(tenant))) return;
    for (const Claim& claim : claims) bucket_.put(key_of(claim, tenant), {});
    upload(bucket_, *block);
  } catch (const Error& error) {
    // Credentials that may only read leave the bucket worth reading.
    if (error.kind() == ErrorKind::Unavailable) throw;
    go_down(error, began);
  }
}

bool RemoteTier::remember(const BlockId& id, Extent extent) {
  const std::scoped_lock lock(mutex_);
  if (known_.size() >= kMaxKnown) known_.clear();
  return !known_.emplace(id, extent).second;
}

bool RemoteTier::is_up() {
  const std::scoped_lock lock(mutex_);
  if (next_probe_ && Clock::now() >= *next_probe_) {
    next_probe_ = Clock::time_point::max();
    background_.push(0, [this] { probe(); });
  }
  return !next_probe_;
}

void RemoteTier::go_down(const Error& error, Clock::time_point since) {
  const std::scoped_lock lock(mutex_);
  if (!next_probe_) log::warn("going on without the bucket: {}", error.what());
  next_probe_ = Clock::now() + kProbeInterval;
  known_.clear();
  if (Clock::now() - since >= kSilence) {
    background_.push(0, [this] { write_file(silence_marker_, {}); });
  }
}

void RemoteTier::probe() {
  const Clock::time_point began = Clock::now();
  try {
    probed_bucket_.list_page("v1/", {}, 1);
  } catch (const Error& error) {
    go_down(error, began);
    return;
  }
  log::info("the bucket is back");
  const std::scoped_lock lock(mutex_);
  next_probe_.reset();
  remove_file(silence_marker_);
}

}  // namespace kvgraft::store
