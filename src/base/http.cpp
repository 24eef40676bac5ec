#include "base/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <condition_variable>
#include <cstdio>
#include <exception>
#include <filesystem>
#include <mutex>
#include <vector>

#include "base/cancel.h"
#include "base/environment.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/size.h"
#include "base/text.h"
#include "kvgraft/options.h"

namespace kvgraft::http {
namespace {

using std::chrono::milliseconds;
using Handle = std::unique_ptr<CURL, void (*)(CURL*)>;

constexpr size_t kMaxFailureBody = 64 << 10;
constexpr milliseconds kMaxPause{30'000};

std::optional<std::string> certificate_bundle() {
  for (const char* variable : {"CURL_CA_BUNDLE", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"}) {
    if (auto path = environment(variable)) return path;
  }
  // The system's own bundle holds a company's certificates, and outlives the folder that libcurl
  // was installed into.
  for (const char* path : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
    if (std::error_code ignored; std::filesystem::exists(path, ignored)) return path;
  }
  return std::nullopt;
}

/// One attempt at a request.
class Transfer {
 public:
  Transfer(CURL* handle, const Request& request) : handle_(handle), request_(request) {
    configure_connection();
    configure_body();
    configure_credentials();
    for (const auto& [name, value] : request.headers) add_header(name, value);
    set(CURLOPT_HTTPHEADER, headers_.get());
  }
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;
  ~Transfer() { curl_easy_reset(handle_); }

  void perform() {
    code_ = curl_easy_perform(handle_);
    if (thrown_) std::rethrow_exception(thrown_);
  }

  bool is_worth_retrying(int retries) const {
    if (retries >= request_.retries || (request_.sink && received_ > 0)) return false;
    if (request_.gives_up && request_.gives_up(response_, retries)) return false;
    constexpr std::array kStatuses = {408, 429, 500, 502, 503, 504, 529};
    constexpr std::array kCodes = {CURLE_COULDNT_CONNECT,    CURLE_COULDNT_RESOLVE_HOST,
                                   CURLE_GOT_NOTHING,        CURLE_HTTP2,
                                   CURLE_HTTP2_STREAM,       CURLE_PARTIAL_FILE,
                                   CURLE_OPERATION_TIMEDOUT, CURLE_RECV_ERROR,
                                   CURLE_SEND_ERROR,         CURLE_SSL_CONNECT_ERROR};
    return code_ == CURLE_OK ? std::ranges::count(kStatuses, response_.status) > 0
                             : std::ranges::count(kCodes, code_) > 0;
  }

  milliseconds requested_pause() const {
    curl_off_t seconds = 0;
    curl_easy_getinfo(handle_, CURLINFO_RETRY_AFTER, &seconds);
    return std::chrono::seconds(seconds);
  }

  /// When the quota is refilled, by a header such as `RateLimit: "api";r=0;t=55`; or else 0.
  std::chrono::seconds quota_pause() const {
    const std::string_view limit = response_.header("ratelimit");
    const size_t at = limit.rfind("t=");
    unsigned seconds = 0;
    if (response_.status == 429 && at != std::string_view::npos) {
      std::from_chars(limit.data() + at + 2, limit.data() + limit.size(), seconds);
    }
    return std::chrono::seconds(seconds);
  }

  Response take_response() {
    if (code_ == CURLE_OK) return std::move(response_);
    if (code_ == CURLE_ABORTED_BY_CALLBACK) fail(ErrorKind::Cancelled, "interrupted");
    const bool bad_url = code_ == CURLE_URL_MALFORMAT || code_ == CURLE_UNSUPPORTED_PROTOCOL;
    fail(bad_url ? ErrorKind::InvalidInput : ErrorKind::Io, "cannot {} {}: {}", request_.method,
         redact(request_.url), detail_[0] != 0 ? detail_.data() : curl_easy_strerror(code_));
  }

 private:
  template <class Value>
  void set(CURLoption option, Value value) {
    const CURLcode code = curl_easy_setopt(handle_, option, value);
    if (code != CURLE_OK) fail(ErrorKind::Unavailable, "libcurl: {}", curl_easy_strerror(code));
  }
  void set(CURLoption option, const std::string& text) { set(option, text.c_str()); }

  void add_header(const std::string& name, const std::string& value) {
    const std::string line = name + ": " + value;
    if (std::ranges::any_of(line, [](unsigned char c) { return c < ' ' && c != '\t'; })) {
      fail(ErrorKind::InvalidInput, "an HTTP header or token holds a control character");
    }
    headers_.reset(curl_slist_append(headers_.release(), line.c_str()));
  }

  void configure_connection() {
    set(CURLOPT_URL, request_.url);
    set(CURLOPT_PROTOCOLS_STR, "http,https");
    set(CURLOPT_USERAGENT, fmt::format("kvgraft/{}", version()));
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_ERRORBUFFER, detail_.data());
    set(CURLOPT_FOLLOWLOCATION, request_.follow_redirects ? 1L : 0L);
    set(CURLOPT_MAXREDIRS, 10L);
    if (request_.url.starts_with("https:")) set(CURLOPT_REDIR_PROTOCOLS_STR, "https");
    set(CURLOPT_CONNECTTIMEOUT_MS, static_cast<long>(request_.connect_timeout.count()));
    set(CURLOPT_TIMEOUT_MS, static_cast<long>(request_.timeout.count()));
    set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(CURLOPT_LOW_SPEED_TIME, static_cast<long>(request_.stall_timeout.count()));
    set(CURLOPT_BUFFERSIZE, 256L << 10);
    const auto bundle = request_.ca_bundle.empty() ? certificate_bundle() : request_.ca_bundle;
    if (bundle) set(CURLOPT_CAINFO, *bundle);
    if (const auto folder = environment("SSL_CERT_DIR")) set(CURLOPT_CAPATH, *folder);

    set(CURLOPT_HEADERDATA, this);
    set(CURLOPT_HEADERFUNCTION, &callback<&Transfer::on_header>);
    set(CURLOPT_WRITEDATA, this);
    set(CURLOPT_WRITEFUNCTION, &callback<&Transfer::on_body>);
    set(CURLOPT_NOPROGRESS, 0L);
    set(CURLOPT_XFERINFODATA, this);
    set(CURLOPT_XFERINFOFUNCTION, &should_abort);
  }

  void configure_body() {
    if (request_.method == "HEAD") return set(CURLOPT_NOBODY, 1L);
    set(CURLOPT_CUSTOMREQUEST, request_.method);
    if (request_.method == "GET" || request_.method == "DELETE") return;
    set(CURLOPT_UPLOAD, 1L);
    set(CURLOPT_INFILESIZE_LARGE,
        static_cast<curl_off_t>(request_.upload ? request_.upload->size : request_.body.size()));
    set(CURLOPT_READDATA, this);
    set(CURLOPT_READFUNCTION, &callback<&Transfer::on_upload>);
    set(CURLOPT_SEEKDATA, this);
    set(CURLOPT_SEEKFUNCTION, &seek);
    add_header("Expect", "");  // Saves a round trip.
  }

  void configure_credentials() {
    // libcurl keeps an Authorization header from any other origin than the first.
    if (!request_.bearer_token.empty()) {
      add_header("Authorization", "Bearer " + request_.bearer_token);
    }
    if (!request_.aws) return;
    const AwsSigning& aws = *request_.aws;
    set(CURLOPT_FOLLOWLOCATION, 0L);  // A signature is good for one URL.
    set(CURLOPT_AWS_SIGV4, fmt::format("aws:amz:{}:{}", aws.region, aws.service));
    set(CURLOPT_USERNAME, aws.access_key);
    set(CURLOPT_PASSWORD, aws.secret_key);
    if (!aws.session_token.empty()) add_header("x-amz-security-token", aws.session_token);
    if (!request_.headers.contains("x-amz-content-sha256")) {
      add_header("x-amz-content-sha256",
                 request_.upload ? "UNSIGNED-PAYLOAD" : to_hex(sha256(bytes_of(request_.body))));
    }
  }

  /// Carries an exception across libcurl's C frames.
  template <auto kMember>
  static size_t callback(char* data, size_t size, size_t count, void* self) {
    auto& transfer = *static_cast<Transfer*>(self);
    try {
      return (transfer.*kMember)(std::span(data, size * count));
    } catch (...) {
      transfer.thrown_ = std::current_exception();
      return kMember == &Transfer::on_upload ? CURL_READFUNC_ABORT : CURL_WRITEFUNC_ERROR;
    }
  }

  static int should_abort(void* self, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
    return static_cast<Transfer*>(self)->request_.cancel.stop_requested() ? 1 : 0;
  }

  static int seek(void* self, curl_off_t offset, int /*origin: always the start*/) {
    static_cast<Transfer*>(self)->sent_ = offset;
    return CURL_SEEKFUNC_OK;
  }

  size_t on_header(std::span<char> data) {
    const std::string_view line(data.data(), data.size());
    if (line.starts_with("HTTP/")) {
      response_ = {};
      const std::string_view rest = line.substr(line.find(' ') + 1);
      std::from_chars(rest.data(), rest.data() + rest.size(), response_.status);
    } else if (const size_t colon = line.find(':'); colon != std::string_view::npos) {
      std::string name(line.substr(0, colon));
      for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
      response_.headers[name] = trim(line.substr(colon + 1));
    }
    return data.size();
  }

  size_t on_body(std::span<char> data) {
    const std::string_view piece(data.data(), data.size());
    const bool ok = response_.ok();
    uint64_t& count = ok ? received_ : discarded_;
    count += piece.size();
    if (count > std::max<uint64_t>(request_.max_bytes, ok ? 0 : 16 * kMaxFailureBody)) {
      fail(ErrorKind::Io, "the response of {} is longer than {}", redact(request_.url),
           format_size(request_.max_bytes));
    }
    if (!ok) {
      response_.body += piece.substr(0, kMaxFailureBody - response_.body.size());
    } else if (request_.sink) {
      request_.sink(response_, piece);
    } else {
      response_.body += piece;
    }
    return data.size();
  }

  size_t on_upload(std::span<char> buffer) {
    const size_t count = request_.upload ? request_.upload->read(sent_, buffer)
                                         : request_.body.copy(buffer.data(), buffer.size(), sent_);
    sent_ += count;
    return count;
  }

  CURL* handle_;
  const Request& request_;
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_{nullptr, curl_slist_free_all};
  std::array<char, CURL_ERROR_SIZE> detail_{};
  CURLcode code_ = CURLE_OK;
  std::exception_ptr thrown_;
  Response response_;
  uint64_t sent_ = 0;
  uint64_t received_ = 0;
  uint64_t discarded_ = 0;  ///< Bytes in the bodies of failures.
};

void pause(milliseconds length, const std::stop_token& cancel) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, cancel, length, [] { return false; });
  throw_if_cancelled(cancel);
}

Response send_with_retries(CURL* handle, const Request& request) {
  milliseconds backoff = request.backoff;
  for (int attempt = 0;; ++attempt, backoff = std::min(2 * backoff, kMaxPause)) {
    Transfer transfer(handle, request);
    transfer.perform();
    constexpr std::chrono::minutes kLongestQuota{5};  // Hugging Face's window.
    const std::chrono::seconds quota = transfer.quota_pause();
    if (!transfer.is_worth_retrying(attempt) || quota > kLongestQuota) {
      return transfer.take_response();
    }
    log::debug("retrying {}", redact(request.url));
    if (quota.count() > 0) log::info("waiting {} s for the server's rate limit", quota.count());
    pause(quota + std::max(backoff, std::min(transfer.requested_pause(), request.longest_pause)),
          request.cancel);
  }
}

}  // namespace

/// Idle libcurl handles, each with the connections that it has open.
class Client::Pool {
 public:
  Handle take() {
    const std::lock_guard lock(mutex_);
    if (idle_.empty()) idle_.emplace_back(curl_easy_init(), curl_easy_cleanup);
    Handle handle = std::move(idle_.back());
    idle_.pop_back();
    if (!handle) fail(ErrorKind::Unavailable, "libcurl cannot start");
    return handle;
  }

  void put(Handle handle) {
    const std::lock_guard lock(mutex_);
    idle_.push_back(std::move(handle));
  }

 private:
  std::mutex mutex_;
  std::vector<Handle> idle_;
};

Client::Client() : pool_(std::make_unique<Pool>()) {}
Client::~Client() = default;

Response Client::send(const Request& request) {
  Handle handle = pool_->take();
  Response response = send_with_retries(handle.get(), request);
  pool_->put(std::move(handle));
  return response;
}

std::string_view Response::header(std::string_view name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? std::string_view() : found->second;
}

std::string escape(std::string_view text, std::string_view keep) {
  std::string escaped;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    const bool plain = (byte < 128 && std::isalnum(byte) != 0) || c == '-' || c == '.' ||
                       c == '_' || c == '~' || keep.find(c) != std::string_view::npos;
    escaped += plain ? std::string(1, c) : fmt::format("%{:02X}", byte);
  }
  return escaped;
}

bool is_url(std::string_view text) {
  return text.starts_with("http://") || text.starts_with("https://");
}

std::string redact(std::string_view url) {
  std::string text(url.substr(0, url.find_first_of("?#\r\n")));
  const size_t scheme = text.find("://");
  const size_t host = scheme == std::string::npos ? 0 : scheme + 3;
  const size_t at = text.rfind('@', text.find('/', host));
  if (at != std::string::npos && at >= host) text.erase(host, at + 1 - host);
  return text;
}

}  // namespace kvgraft::http
