#pragma once

#include <chrono>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>

#include "base/http.h"

namespace kvgraft::store {

/// Where S3 is and who we are there, as the AWS command line finds it out: from the `AWS_*`
/// variables, or else from the profile in `~/.aws/credentials` and `~/.aws/config`. Thread-safe.
class AwsProfile {
 public:
  using Credentials = std::optional<http::AwsSigning>;

  /// Throws InvalidInput if AWS_PROFILE names a profile that neither file has.
  AwsProfile();

  const std::string& region() const { return region_; }
  /// These are empty if they are not set.
  const std::string& endpoint() const { return endpoint_; }
  const std::string& addressing_style() const { return addressing_style_; }
  const std::string& ca_bundle() const { return ca_bundle_; }

  /// Read on first use. Nothing if there are none; Unavailable if they cannot be had.
  Credentials credentials(const std::stop_token& cancel);
  /// Reads them again, and returns them if they are no longer those that were `refused`.
  Credentials renew(const Credentials& refused, const std::stop_token& cancel);

 private:
  Credentials read_credentials(const std::stop_token& cancel) const;

  std::string region_;
  std::string endpoint_;
  std::string addressing_style_;
  std::string ca_bundle_;

  std::mutex mutex_;
  Credentials credentials_;
  bool has_read_ = false;
  std::chrono::steady_clock::time_point next_renewal_;
};

}  // namespace kvgraft::store
