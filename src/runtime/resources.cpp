#include "runtime/resources.h"

#include "engine/engine.h"

namespace kvgraft::runtime {

store::BlockStore& Resources::blocks() {
  const std::scoped_lock lock(blocks_mutex_);
  if (!blocks_) blocks_.emplace(store_options_);
  return *blocks_;
}

void Resources::flush() {
  std::unique_lock lock(blocks_mutex_);
  if (!blocks_) return;
  lock.unlock();
  blocks_->flush();
}

kernels::ThreadPool& Resources::pool() {
  const std::scoped_lock lock(pool_mutex_);
  if (!pool_) pool_.emplace(engine::thread_count(threads_));
  return *pool_;
}

}  // namespace kvgraft::runtime
