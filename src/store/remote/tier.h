#pragma once

#include <chrono>
#include <functional>
#include <mutex>
#include <set>
#include <string>
#include <string_view>

#include "kvgraft/error.h"
#include "store/disk.h"
#include "store/remote/objects.h"
#include "store/worker.h"

namespace kvgraft::store {

/// A bucket behind the disk: read through, written behind. Thread-safe, and never throws for the
/// bucket's sake. After a failure it is left alone until a probe in the background finds it well
/// again, so only the request that met the failure waits for it.
class RemoteTier {
 public:
  /// A malformed URL is InvalidInput.
  RemoteTier(std::string_view url, Paths paths);
  /// Finishes the queued uploads, but waits for no probe.
  ~RemoteTier() { closing_.request_stop(); }

  /// If the bucket has more of the query than `local`, hands `keep` the blocks that the disk
  /// lacks, parents first and up to `room` bytes of them, and returns true.
  bool fetch(const Query& query, const Match& local, uint64_t room,
             const std::function<void(Block)>& keep);

  /// Queues a block of the disk for upload with its claims, unless the bucket has it.
  void share(const BlockId& id, Extent extent);

 private:
  using Clock = std::chrono::steady_clock;

  std::vector<BlockName> list_children(const Scope& scope, const BlockId& parent,
                                       std::string_view trail);
  std::vector<BlockName> missing_blocks(const Query& query, const Match& local);
  void send(const BlockId& id);

  /// Whether the bucket is known to have this block. It is from now on.
  bool remember(const BlockId& id, Extent extent);
  bool is_up();
  void go_down(const Error& error, Clock::time_point since);
  void probe();

  Bucket bucket_;
  std::stop_source closing_;
  Bucket probed_bucket_;  ///< The same one, whose requests end with `closing_`.
  Paths paths_;
  std::filesystem::path silence_marker_;
  std::optional<Catalog> catalog_;  ///< For the jobs in `background_` alone.

  std::mutex mutex_;
  std::set<std::pair<BlockId, Extent>> known_;
  std::optional<Clock::time_point> next_probe_;  ///< Set while the bucket is down.
  Worker background_{0};
};

}  // namespace kvgraft::store
