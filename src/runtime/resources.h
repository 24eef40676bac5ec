#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <stop_token>
#include <string>

#include "engine/encoder/encoder.h"
#include "kernels/thread_pool.h"
#include "kvgraft/options.h"
#include "runtime/loaded.h"
#include "store/block_store.h"

namespace kvgraft::runtime {

/// What the models of one Host share. Each part is made on first use. Thread-safe.
class Resources {
 public:
  explicit Resources(const Options& options)
      : store_options_(options.store), threads_(options.model.threads) {}

  /// Throws if the store cannot be opened.
  store::BlockStore& blocks();

  /// Waits until captured state is on disk. It opens no store.
  void flush();

  kernels::ThreadPool& pool();

  /// The embedder or the cross-encoder of this name, pulled and loaded on first use. Null for
  /// "none", and for one that cannot be had, which is said once.
  std::shared_ptr<const engine::Encoder> embedder(const std::string& name,
                                                  const std::stop_token& cancel = {}) {
    return encoder(name, /*scores_pairs=*/false, cancel);
  }
  std::shared_ptr<const engine::Encoder> reranker(const std::string& name,
                                                  const std::stop_token& cancel = {}) {
    return encoder(name, /*scores_pairs=*/true, cancel);
  }

 private:
  std::shared_ptr<const engine::Encoder> encoder(const std::string& name, bool scores_pairs,
                                                 const std::stop_token& cancel);

  const StoreOptions store_options_;
  const int threads_;

  std::mutex blocks_mutex_;
  std::optional<store::BlockStore> blocks_;
  std::mutex pool_mutex_;
  std::optional<kernels::ThreadPool> pool_;
  Loaded<const engine::Encoder> encoders_;
  std::mutex unusable_mutex_;
  std::set<std::pair<std::string, bool>> unusable_;  ///< Encoders, by name and `scores_pairs`.
};

}  // namespace kvgraft::runtime
