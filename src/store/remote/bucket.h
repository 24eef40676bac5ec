#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "base/http.h"
#include "store/remote/aws_profile.h"

namespace kvgraft::store {

/// How long to bear with a bucket.
struct Patience {
  std::chrono::seconds silence{15};  ///< To connect, and between bytes.
  std::chrono::seconds total{900};   ///< For one attempt.
  int retries = 3;
  std::stop_token cancel;
};

struct Listing {
  std::vector<std::string> names;  ///< With the prefix that was asked for taken off.
  std::string next;                ///< Continues the listing; empty at its end.
};

/// The objects under `s3://bucket/prefix`, in any S3-compatible store. The endpoint, region and
/// credentials are those of the AwsProfile. Thread-safe.
///
/// A request that the store refuses throws Unavailable; any other failure throws Io.
class Bucket {
 public:
  /// Sends nothing. A malformed URL is InvalidInput.
  Bucket(std::string_view url, Patience patience);

  /// The HTTP address of the prefix.
  std::string address() const { return base_ + "/" + prefix_; }

  /// Nothing if there is no such object.
  std::optional<std::string> get(std::string_view key, uint64_t max_bytes);
  bool has(std::string_view key);
  void put(std::string_view key, std::string_view bytes);
  /// In a versioned bucket this erases every version, or warns once that it may not.
  void remove(std::string_view key);

  Listing list_page(std::string_view prefix, std::string_view from = {}, size_t most = 1000);
  std::vector<std::string> list(std::string_view prefix, size_t page_size = 1000);

 private:
  http::Request request(std::string method, std::string_view key) const;
  http::Response send(http::Request request);
  /// False if any may remain.
  bool erase_versions(std::string_view key);
  [[noreturn]] void refused(const http::Response& response) const;

  std::string url_;
  std::string base_;
  std::string prefix_;  ///< Empty, or ends in a slash.
  AwsProfile profile_;
  std::atomic<bool> keeps_versions_ = false;
  Patience patience_;
  http::Client client_;
};

}  // namespace kvgraft::store
