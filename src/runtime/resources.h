#pragma once

#include <mutex>
#include <optional>

#include "kernels/thread_pool.h"
#include "kvgraft/options.h"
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

 private:
  const StoreOptions store_options_;
  const int threads_;

  std::mutex blocks_mutex_;
  std::optional<store::BlockStore> blocks_;
  std::mutex pool_mutex_;
  std::optional<kernels::ThreadPool> pool_;
};

}  // namespace kvgraft::runtime
