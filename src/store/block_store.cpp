#include "store/block_store.h"

#include <atomic>
#include <mutex>
#include <set>

#include "base/error.h"
#include "base/log.h"
#include "base/size.h"
#include "store/disk.h"
#include "store/hot_tier.h"
#include "store/lookup.h"
#include "store/remote/tier.h"
#include "store/restore.h"
#include "store/worker.h"

namespace kvgraft::store {
namespace {

constexpr uint64_t kQueueBytes = uint64_t{256} << 20;
/// How long a lookup waits for queued blocks. Beyond it, computing them again is the better bet.
constexpr std::chrono::seconds kQueuePatience{2};
/// The same for blocks that have just been fetched for it, which it is sure to use.
constexpr std::chrono::seconds kFetchedPatience{30};

/// A store that may not be written is a mistake to report. A full disk only keeps state unsaved.
StoreOptions prepared(const StoreOptions& options) {
  const Paths paths(options.dir);
  try {
    create_private_dir(paths.blocks());
    require_writable(paths.blocks());
    require_writable(paths.blocks().parent_path());
  } catch (const DiskFull& full) {
    log::debug("{}", full.what());
  }
  return options;
}

}  // namespace

/// Callers use `reader` and the queue uses `writer`, so a lookup need not wait for every write.
class BlockStore::Impl {
 public:
  explicit Impl(const StoreOptions& options)
      : hot(options.hot_bytes),
        reader(options.dir, options.budget),
        writer(options.dir, options.budget) {
    writer.remember_budget();
    if (!options.remote.empty()) remote.emplace(options.remote, reader.paths());
  }

  Match find_on_disk(const Query& query, std::chrono::seconds patience) {
    queue.wait(patience);
    const std::scoped_lock lock(reader_mutex);
    return reader.find(query);
  }

  Match find_anywhere(const Query& query) {
    Match match = find_on_disk(query, kQueuePatience);
    if (!remote) return match;
    const bool fetched = remote->fetch(query, match, room_beside_knowledge(), [&](Block block) {
      block.begun = query.begun;
      const auto shared = std::make_shared<const Block>(std::move(block));
      queue.push(shared->payload().size(), [this, shared] {
        if (write(*shared, {})) writer.catalog().count(counter::kFetchedBlocks);
      });
    });
    if (fetched) match = find_on_disk(query, kFetchedPatience);
    // New blocks are of use to others only if the bucket has all that comes before them.
    for (const Link& link : match.chain) remote->share(link.id, link.extent);
    return match;
  }

  uint64_t room_beside_knowledge() {
    const std::scoped_lock lock(reader_mutex);
    return reader.room_beside_knowledge();
  }

  /// For the jobs in `queue`. Returns whether the block was written.
  bool write(const Block& block, const std::string& owner) {
    const bool replace = unreadable.erase(block.header().id()) > 0;
    const Disk::Outcome outcome = writer.write(block, {&owner, owner.empty() ? 0U : 1U}, replace);
    if (outcome == Disk::Outcome::NoRoom && !std::exchange(said_full, true)) {
      log::info("some state was not saved: it does not fit the budget of {}",
                format_size(writer.budget()));
    }
    return outcome == Disk::Outcome::Written;
  }

  /// Queues a change to the catalog alone.
  void update(std::function<void(Catalog&)> change) {
    queue.push(0, [this, change = std::move(change)] {
      sqlite::Transaction transaction(writer.catalog().database());
      change(writer.catalog());
      transaction.commit();
    });
  }

  HotTier hot;
  std::optional<RemoteTier> remote;
  std::atomic<bool> served = false;

  std::mutex reader_mutex;
  Disk reader;
  ReplyReader replies;

  // For the jobs in `queue` alone.
  Disk writer;
  std::set<BlockId> unreadable;
  bool said_full = false;
  Worker queue{kQueueBytes};
};

BlockStore::BlockStore(const StoreOptions& options)
    : impl_(std::make_unique<Impl>(prepared(options))) {}

BlockStore::~BlockStore() {
  // What the last requests pinned may have kept the store above a budget that was lowered.
  if (impl_->served) impl_->queue.push(0, [impl = impl_.get()] { impl->writer.trim(); });
}

Match BlockStore::find(const Query& query) {
  impl_->served = true;
  try {
    Match match = impl_->find_anywhere(query);
    impl_->queue.push(0, [impl = impl_.get(), match, sliding = query.sliding]() mutable {
      Catalog& catalog = impl->writer.catalog();
      catalog.use(match.scope.model);
      Thinning(catalog).note_graft(match, sliding);
      if (!match.chain.empty()) catalog.touch(match.chain.back().id);
      match.pin.reset();
      impl->writer.trim();
    });
    return match;
  } catch (const Error& error) {
    log::warn("stored state was not used: {}", error.what());
    return {.parent = query.scope.root(), .scope = query.scope};
  }
}

bool BlockStore::read(Match& match, std::span<const PlaneTarget> planes,
                      std::vector<std::byte>& snapshot) {
  const std::optional<Damage> damage =
      restore(match, planes, snapshot, impl_->reader.paths(), impl_->hot);
  if (!damage) return true;

  const Link link = match.chain[damage->link];
  const bool lost = is_loss(damage->error);
  log::warn("the stored state of tokens {} to {} is {} ({}); computing it again", link.start,
            link.end, lost ? "damaged" : "unreadable", damage->error.what());
  if (lost) {
    impl_->hot.clear();
    impl_->queue.push(0, [impl = impl_.get(), id = link.id] { impl->writer.remove_damaged(id); });
  } else {
    impl_->queue.push(0, [impl = impl_.get(), id = link.id] { impl->unreadable.insert(id); });
  }
  shorten(match, damage->link);
  return false;
}

BlockId BlockStore::put(Block block, std::string_view owner) {
  const BlockId id = block.header().id();
  const auto shared = std::make_shared<const Block>(std::move(block));
  impl_->hot.put(id, shared);
  impl_->queue.push(
      shared->payload().size(),
      [impl = impl_.get(), shared, name = std::string(owner)] { impl->write(*shared, name); });
  if (impl_->remote) {
    impl_->queue.push(0, [impl = impl_.get(), id, extent = shared->header().extent()] {
      impl->remote->share(id, extent);
    });
  }
  return id;
}

void BlockStore::own(const Match& match, const Owner& owner) {
  impl_->update([chain = match.chain, owner](Catalog& catalog) {
    for (const Link& link : chain) {
      // A block that holds any other token is a prompt's, though its first rows served.
      if (link.end <= std::min(link.agrees_to, owner.tokens)) catalog.claim({link.id, owner.id});
    }
  });
}

void BlockStore::put_reply(const Scope& scope, std::vector<Token> tokens, Moment begun) {
  const size_t bytes = std::span(tokens).size_bytes();
  impl_->queue.push(bytes, [impl = impl_.get(), scope, tokens = std::move(tokens), begun] {
    impl->writer.write_reply(scope, tokens, begun);
  });
}

ReplyTokens BlockStore::replies(const Scope& scope) try {
  const std::scoped_lock lock(impl_->reader_mutex);
  return impl_->replies.read(impl_->reader.catalog(), scope);
} catch (const Error& error) {
  log::debug("earlier replies were not used: {}", error.what());  // `find` has warned.
  return nullptr;
}

void BlockStore::count(const Usage& usage) {
  impl_->update([usage](Catalog& catalog) {
    catalog.count(counter::kRequests);
    catalog.count(counter::kHits, usage.grafted_tokens > 0 ? 1 : 0);
    catalog.count(counter::kGraftedTokens, usage.grafted_tokens);
    catalog.count(counter::kComputedTokens, usage.computed_tokens);
  });
}

void BlockStore::flush() { impl_->queue.wait(); }

bool BlockStore::has_room_for_knowledge(uint64_t bytes) {
  flush();
  return bytes <= impl_->room_beside_knowledge();
}

void BlockStore::remove_owners(std::string_view tenant, std::span<const std::string> owners,
                               const Quotes& quotes) {
  if (owners.empty() && quotes.phrases.empty()) return;
  flush();
  impl_->hot.clear();
  const std::scoped_lock lock(impl_->reader_mutex);
  impl_->reader.remove_owners(tenant_digest(tenant), owners, quotes);
}

}  // namespace kvgraft::store
