#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kvgraft/options.h"
#include "store/block.h"
#include "store/match.h"
#include "store/quotes.h"
#include "store/replies.h"

namespace kvgraft::store {

/// State in tiers: memory, this disk, and a bucket. Thread-safe, and any number of BlockStores in
/// any number of processes may share a folder.
///
/// State is disposable, so all that a request calls turns a failure into a warning, and the caller
/// computes what it did not get.
class BlockStore {
 public:
  /// Opens or creates the store. Fails if it is unwritable, damaged or newer than this release.
  explicit BlockStore(const StoreOptions& options);
  /// Finishes the queued writes and uploads.
  ~BlockStore();

  /// The longest usable prefix. It sees every block that was `put` before, unless their writing
  /// takes more than another two seconds.
  Match find(const Query& query);

  /// Reads and verifies the state of `match.tokens` positions, and the snapshot there if the query
  /// needed one. If a block is damaged or unreadable, shortens `match` and returns false; the
  /// targets then hold nothing of use. The first is removed, and the second replaced when it is
  /// next `put`.
  ///
  ///   while (match.tokens > 0 && !store.read(match, targets_for(match.tokens), snapshot)) {}
  bool read(Match& match, std::span<const PlaneTarget> planes, std::vector<std::byte>& snapshot);

  /// Queues a block for writing, and returns its id; waits only while the queue is full. Its
  /// parent must have been found or put. A block that is there already is kept, unless only the
  /// new one has a snapshot. `owner` is the id of the knowledge entry whose tokens it holds.
  BlockId put(Block block, std::string_view owner = {});

  /// Makes `owner` an owner of the blocks of `match` that hold its tokens and no others.
  void own(const Match& match, const Owner& owner);

  /// Queues a reply, with its lead, of a request that began at `begun`. See replies.h.
  void put_reply(const Scope& scope, std::vector<Token> tokens, Moment begun);
  /// Those that are on this disk, and so those that were put before the last `find`. May be null.
  ReplyTokens replies(const Scope& scope);

  /// Adds a finished request to the counters of `status`.
  void count(const Usage& usage);

  /// Waits until all that was queued is on this disk.
  void flush();

  /// Whether `bytes` more of knowledge's state fit the budget without evicting any such state.
  bool has_room_for_knowledge(uint64_t bytes);

  /// Removes the blocks that only these entries own, those of prompts that hold their `quotes`, and
  /// all that descend from either, under every model, and all the tenant's replies. Their tokens
  /// are then in no file, and no request of the tenant that had begun, in any process, adds a
  /// block. Throws if it cannot.
  void remove_owners(std::string_view tenant, std::span<const std::string> owners,
                     const Quotes& quotes = {});

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace kvgraft::store
