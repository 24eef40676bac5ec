#include "store/hot_tier.h"

namespace kvgraft::store {

std::shared_ptr<const Block> HotTier::get(const BlockId& id) {
  const std::scoped_lock lock(mutex_);
  const auto found = index_.find(id);
  if (found == index_.end()) return nullptr;
  entries_.splice(entries_.end(), entries_, found->second);
  return found->second->second;
}

void HotTier::put(const BlockId& id, std::shared_ptr<const Block> block) {
  if (block->payload().size() >= capacity_) return;
  const std::scoped_lock lock(mutex_);
  if (const auto found = index_.find(id); found != index_.end()) erase(found->second);
  bytes_ += block->payload().size();
  index_[id] = entries_.emplace(entries_.end(), id, std::move(block));
  while (bytes_ > capacity_) erase(entries_.begin());
}

void HotTier::clear() {
  const std::scoped_lock lock(mutex_);
  while (!entries_.empty()) erase(entries_.begin());
}

void HotTier::erase(Entries::iterator entry) {
  bytes_ -= entry->second->payload().size();
  index_.erase(entry->first);
  entries_.erase(entry);
}

}  // namespace kvgraft::store
