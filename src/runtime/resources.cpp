#include "runtime/resources.h"

#include "base/error.h"
#include "base/log.h"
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

std::shared_ptr<const engine::Encoder> Resources::encoder(const std::string& name,
                                                          bool scores_pairs,
                                                          const std::stop_token& cancel) {
  std::unique_lock lock(unusable_mutex_);
  if (name == "none" || unusable_.contains({name, scores_pairs})) return nullptr;
  lock.unlock();
  try {
    auto loaded = encoders_.get(name, cancel, [&](const std::filesystem::path& path) {
      return std::make_shared<const engine::Encoder>(path, pool());
    });
    if (loaded->scores_pairs() == scores_pairs) return loaded;
    fail(ErrorKind::InvalidInput, "{} is {}", name, scores_pairs ? "an embedder" : "a reranker");
  } catch (const Error& error) {
    throw_if_cancelled(cancel);
    lock.lock();
    if (unusable_.emplace(name, scores_pairs).second) {
      log::warn("going on without {}: {}", scores_pairs ? "a reranker" : "an embedder",
                error.what());
    }
    return nullptr;
  }
}

}  // namespace kvgraft::runtime
