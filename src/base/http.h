#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>

/// An HTTP client over libcurl. It honours `https_proxy`, `http_proxy`, `all_proxy` and `no_proxy`,
/// and `CURL_CA_BUNDLE`, `SSL_CERT_FILE`, `REQUESTS_CA_BUNDLE` and `SSL_CERT_DIR`.
namespace kvgraft::http {

using Headers = std::map<std::string, std::string, std::less<>>;

/// Credentials for AWS Signature Version 4.
struct AwsSigning {
  std::string access_key;
  std::string secret_key;
  std::string session_token;  ///< May be empty.
  std::string region = "us-east-1";
  std::string service = "s3";
};

/// A request body that is read piece by piece, and again from the start for each attempt.
struct Upload {
  uint64_t size = 0;
  /// Fills the front of the buffer from the given offset, and returns the number of bytes.
  std::function<size_t(uint64_t, std::span<char>)> read;
};

struct Response {
  int status = 0;
  Headers headers;   ///< Of the last response, with names in lower case.
  std::string body;  ///< Of a failure, only the first 64 KiB. Empty if `Request::sink` took it.

  bool ok() const { return status >= 200 && status < 300; }
  /// The header with the lower-case `name`, or nothing.
  std::string_view header(std::string_view name) const;
};

struct Request {
  std::string method = "GET";
  std::string url;  ///< http or https.
  Headers headers;
  std::string_view body;         ///< Borrowed until `send` returns.
  std::optional<Upload> upload;  ///< Instead of `body`.

  /// Neither credential follows a redirect to another scheme, host or port.
  std::string bearer_token;
  std::optional<AwsSigning> aws;
  bool follow_redirects = false;

  /// Receives a successful response's body piece by piece, with its status and headers. It may
  /// throw. Once it has been called, the request is not retried.
  std::function<void(const Response&, std::string_view)> sink;
  uint64_t max_bytes = uint64_t{64} << 20;  ///< A longer body is an error.

  std::chrono::milliseconds connect_timeout{15'000};
  std::chrono::seconds stall_timeout{60};  ///< Longest silence. 0: no limit.
  std::chrono::milliseconds timeout{0};    ///< For one whole attempt. 0: no limit.

  /// Further attempts after a network failure or a status of 408, 429, 500, 502 to 504 or 529.
  int retries = 2;
  std::chrono::milliseconds backoff{250};  ///< The first pause. It doubles; `Retry-After` counts.
  std::chrono::milliseconds longest_pause{30'000};  ///< That `Retry-After` can ask for.
  /// Can end the attempts sooner. It gets each failure, and how many retries there have been.
  std::function<bool(const Response&, int)> gives_up;
  std::stop_token cancel;
  std::string ca_bundle;  ///< A file of certificates to trust in place of the usual ones.
};

/// Keeps connections open between requests. Thread-safe.
class Client {
 public:
  Client();
  ~Client();

  /// Returns the last response, whatever its status. Throws Io if there was none, if it was cut
  /// short or too long, or on `cancel`; InvalidInput for a malformed URL or header.
  Response send(const Request& request);

 private:
  class Pool;
  std::unique_ptr<Pool> pool_;
};

/// Percent-encodes all but the unreserved characters of RFC 3986 and those in `keep`.
std::string escape(std::string_view text, std::string_view keep = "");

bool is_url(std::string_view text);

/// A URL without its password and query, which may be secret: for messages.
std::string redact(std::string_view url);

}  // namespace kvgraft::http
