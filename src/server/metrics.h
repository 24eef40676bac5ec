#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>

#include "kvgraft/completion.h"

namespace kvgraft::server {

/// Counts since the server started. Thread-safe.
class Metrics {
 public:
  /// `route` is a pattern from the route table, never a client's path.
  void count_request(std::string_view route, int status);
  void count_usage(const Usage& usage);
  void count_completion(const Completion& completion);

  /// Requests that run or wait for the model.
  std::atomic<size_t>& in_progress() { return in_progress_; }

  /// Prometheus's text format.
  std::string render() const;

 private:
  static constexpr std::array kBucketSeconds = {0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 60.0};

  std::atomic<size_t> in_progress_ = 0;
  mutable std::mutex mutex_;
  std::map<std::pair<std::string, int>, uint64_t> requests_;
  Usage usage_;
  uint64_t cancelled_ = 0;
  std::array<uint64_t, kBucketSeconds.size()> first_tokens_within_{};
  uint64_t first_tokens_ = 0;
  double first_token_seconds_ = 0;
};

}  // namespace kvgraft::server
