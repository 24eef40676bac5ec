#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <mutex>

#include "store/block.h"

namespace kvgraft::store {

/// The most recently used blocks, in memory. It only spares reads: the catalog decides what exists.
/// Thread-safe.
class HotTier {
 public:
  explicit HotTier(uint64_t capacity) : capacity_(capacity) {}

  uint64_t capacity() const { return capacity_; }

  /// Null if it is not here.
  std::shared_ptr<const Block> get(const BlockId& id);
  void put(const BlockId& id, std::shared_ptr<const Block> block);
  void clear();

 private:
  using Entries = std::list<std::pair<BlockId, std::shared_ptr<const Block>>>;

  void erase(Entries::iterator entry);

  const uint64_t capacity_;
  std::mutex mutex_;
  uint64_t bytes_ = 0;
  Entries entries_;  ///< Oldest first.
  std::map<BlockId, Entries::iterator> index_;
};

}  // namespace kvgraft::store
