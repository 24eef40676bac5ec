#pragma once

#include <vector>

#include "store/remote/objects.h"
#include "upkeep/transfer.h"

/// The two halves of `sync_bucket`. No object in a bucket is ever changed, so machines may sync at
/// the same time, and one that is interrupted only leaves work for the next.
namespace kvgraft::knowledge {

/// Gives both sides all changes and removals that either has.
void sync_knowledge(Transfer& transfer, store::Bucket& bucket);

class StateSync {
 public:
  /// Lists the bucket's claims. That must precede `sync_knowledge`: a sync sends an entry before
  /// its claims, so the library then knows the entry behind each claim that one has sent.
  StateSync(Transfer& transfer, store::Bucket& bucket);

  void run();

 private:
  void list_blocks();
  std::vector<store::Claim> take_dead_claims();
  void remove_stale();
  void send();
  void receive();
  /// False if there is no room for it.
  bool receive(const store::BlockName& name, std::span<const std::string> owners, bool may_evict);

  Transfer& transfer_;
  store::Bucket& bucket_;
  std::vector<store::Claim> claims_;      ///< The bucket's, sorted.
  std::vector<store::BlockName> blocks_;  ///< The bucket's, parents first.
};

}  // namespace kvgraft::knowledge
