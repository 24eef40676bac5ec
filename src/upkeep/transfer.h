#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "kvgraft/store.h"
#include "library/records.h"
#include "store/disk.h"

namespace kvgraft::knowledge {

/// The owners of each block that has any.
using Ownership = std::map<store::BlockId, std::vector<std::string>>;

Ownership by_block(std::span<const store::Claim> claims);

/// Tells the user if any of the blocks that are about to leave the store are those of prompts.
void mention_prompts(std::span<const store::BlockId> ids, const Ownership& ownership);

/// What a library says about the owners of state. An owner that is neither live nor dead belongs to
/// an entry that this library has never had.
class Owners {
 public:
  explicit Owners(Library& library) : library_(library) {}

  /// Those of `owners` that an entry has.
  std::vector<std::string> live(std::vector<std::string> owners);
  /// Whether it was that of a removed entry, or of a text that its entry no longer has.
  bool is_dead(const std::string& owner);

 private:
  /// The live owners of an owner's entry; nothing if the library has never had it.
  const std::optional<std::set<std::string>>& siblings_of(const std::string& owner);

  Library& library_;
  std::map<std::string, std::optional<std::set<std::string>>> by_key_;
};

/// Removes the state of dead owners, which a process leaves if it is killed as it replaces them.
void remove_dead_state(Library& library, store::Disk& disk, const Digest& tenant);

/// One tenant's part of a store, and the tally of what enters and leaves it: all that bundles and
/// buckets have in common.
class Transfer {
 public:
  /// Where knowledge comes in from.
  enum class From { OwnBucket, Bundle };

  Transfer(const Options& options, const TransferOptions& choices, From from = From::OwnBucket);

  /// Each is opened on first use, so that one can be read while the other is broken or absent.
  Library& library();
  store::Disk& disk();
  /// Opens both, so that what is broken or too new stops a transfer before anything changes.
  void open();
  const Digest& tenant() const { return tenant_; }
  TransferReport& report() { return report_; }

  void throw_if_cancelled() const;

  /// Whether a block with or without owners is of the state that was chosen.
  bool wants(bool owned) const;
  /// The tenant's blocks of the chosen kind, parents first.
  std::vector<store::BlockId> outgoing_blocks(const Ownership& ownership);
  void count_sent(const store::BlockHeader& header);

  /// Why a stranger's record may not enter the library, or nothing. Throws Unavailable if it is too
  /// new to say.
  std::optional<std::string> objection_to(const Json& record);
  /// Applies tombstones and then records, all or nothing, and removes all that they make stale.
  /// Throws Corrupt on a malformed record.
  void merge(std::span<const Json> records, std::span<const Tombstone> tombstones);

  /// Stores a block, but never at the cost of knowledge's state. False if there is no room.
  bool receive(const store::Block& block, std::span<const std::string> owners);
  /// Notes that `blocks` were left out, if any were.
  void skip(uint64_t blocks, std::string_view why);

 private:
  void take(const Json& record, Merged& merged);

  Options options_;
  From from_;
  bool is_trusted_;
  bool revives_;
  StateChoice state_;
  std::stop_token cancel_;
  Digest tenant_;
  std::optional<Library> library_;
  std::optional<store::Disk> disk_;
  TransferReport report_;
};

}  // namespace kvgraft::knowledge
