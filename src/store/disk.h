#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/file.h"
#include "kvgraft/error.h"
#include "store/block_file.h"
#include "store/catalog.h"
#include "store/match.h"
#include "store/quotes.h"
#include "store/thinning.h"

namespace kvgraft::store {

/// Where state lies in a store's folder.
class Paths {
 public:
  explicit Paths(const std::filesystem::path& store_dir) : state_(store_dir / "state") {}

  std::filesystem::path catalog() const { return state_ / "catalog.db"; }
  std::filesystem::path blocks() const { return state_ / "blocks"; }
  std::filesystem::path block(const BlockId& id) const { return blocks() / (to_hex(id) + ".kvb"); }
  /// The catalog while it is being rebuilt.
  std::filesystem::path draft_catalog() const { return state_ / "rebuilt.db"; }
  /// The one block that is being written.
  std::filesystem::path incoming() const { return state_ / "incoming.tmp"; }
  /// Is there while the bucket with this digest of its address hangs.
  std::filesystem::path silence_marker(const Digest& bucket) const {
    return state_ / ("silent-" + to_hex(bucket).substr(0, 16));
  }

  /// Whether there is any state, which the catalog alone is too: it holds the tokens.
  bool exist() const { return size_of_file(blocks()) || size_of_file(catalog()); }

  /// The block that a file in `blocks()` is named after.
  static std::optional<BlockId> id_of(const std::filesystem::path& file);

 private:
  std::filesystem::path state_;
};

/// Whether an error in reading a block shows that it is damaged or gone. Any other may pass.
bool is_loss(const Error& error);

/// A block that is to be passed on. Nothing if it has been evicted, or, with a warning, is damaged.
std::optional<Block> read_if_sound(const Paths& paths, const BlockId& id);

/// The blocks in a folder, under a budget. For one thread at a time; any number may share the
/// folder, in any process. Failures are thrown, and leave each block whole or absent. On a
/// read-only or full disk it opens and reads.
///
/// Whatever adds or removes files holds the folder's lock, and names them as loose in the catalog
/// first. So room is made before a byte is written, and the next writer clears what a kill left.
class Disk {
 public:
  /// With no `budget` it takes the one that the store remembers. A store that remembers none has
  /// the default, or what it already holds if that is more.
  Disk(const std::filesystem::path& store_dir, std::optional<uint64_t> budget);

  uint64_t budget() const { return budget_; }
  /// Has the store remember the budget that was given, if one was. A failure is a warning.
  void remember_budget();

  const Paths& paths() const { return paths_; }
  Catalog& catalog() { return catalog_; }

  /// The longest usable prefix, pinned against eviction.
  Match find(const Query& query);
  BlockFile open(const BlockId& id) const { return {paths_.block(id), id}; }

  enum class Outcome { Written, Present, NoParent, NoRoom, Overtaken };
  /// Stores a block, evicting for it. Only a block with an owner evicts blocks that have one.
  /// With `replace`, it is written even if it is present. A block whose request began before an
  /// erasure is `Overtaken`.
  Outcome write(const Block& block, std::span<const std::string> owners = {}, bool replace = false);

  /// Keeps a reply for drafts, unless an erasure has overtaken it. It evicts no block.
  void write_reply(const Scope& scope, std::span<const Token> tokens, Moment begun);

  /// How many bytes fit beside the blocks that have owners.
  uint64_t room_beside_knowledge();
  /// Whether `bytes` more fit with no eviction.
  bool has_room(uint64_t bytes) { return catalog_.totals().bytes() + bytes <= capacity(); }

  /// Evicts until the budget holds, or all that is left is in use.
  void trim();
  /// Evicts all that has no owner and is not in use, and all replies. False if any was in use.
  bool evict_prompts();

  /// Removes a block and all that descend from it, in use or not, and returns how many.
  uint64_t remove(const BlockId& id);
  /// The same, and counts it as damaged.
  uint64_t remove_damaged(const BlockId& id);
  /// See BlockStore::remove_owners.
  void remove_owners(const Digest& tenant, std::span<const std::string> owners,
                     const Quotes& quotes = {});

  /// Shuts out other writers while the result lives, and clears what an earlier one left.
  [[nodiscard]] File lock();

 private:
  /// The part of the budget that is for blocks and the catalog itself.
  uint64_t capacity() const;
  /// Removes the files of loose blocks, or records them anew if they were being replaced.
  void sweep();
  /// These go on until `bytes` more fit or they have nothing left to take. They leave what the
  /// `incoming` block needs.
  void make_room(uint64_t bytes, bool even_owned, const BlockRecord* incoming = nullptr);
  void thin_out(uint64_t bytes, const Thinning::Choice& choice);
  void evict(uint64_t bytes, bool even_owned, const BlockRecord* incoming = nullptr);
  void publish(const Block& block, const BlockId& id);

  std::filesystem::path store_dir_;
  Paths paths_;
  bool is_budget_given_;
  uint64_t budget_;
  Catalog catalog_;
};

}  // namespace kvgraft::store
