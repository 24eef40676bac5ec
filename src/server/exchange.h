#pragma once

#include <sys/types.h>

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>

#include "kvgraft/json.h"

/// Requests and replies as plain data, so that routes need not know the HTTP library.
namespace kvgraft::server {

inline constexpr size_t kMaxBodyBytes = size_t{8} << 20;

using Headers = std::map<std::string, std::string>;

struct HttpRequest {
  std::string method;
  std::string path;
  std::map<std::string, std::string> query;
  Headers headers;  ///< By lower-case name.
  std::string body;
  /// The user of this machine who sent the request, if the listener was told to find out.
  std::optional<uid_t> user;

  /// Requested when the client has gone or the server is stopping.
  std::stop_token cancel;
  /// Sends one line of data as a server-sent event, or with none a keepalive. Never blocks.
  /// The first call makes the reply a stream with status 200, whose last event is the reply's body.
  /// From then on, keepalives fill each silence by themselves.
  std::function<void(std::string_view name, std::string_view data)> send_named_event;

  void send_event(std::string_view data) const { send_named_event("", data); }

  /// Empty if the header is absent.
  std::string header(const std::string& name) const;
};

struct HttpReply {
  int status = 200;
  std::string content_type = "application/json";
  std::string body;
  Headers headers;
  std::string event;  ///< The name of the body, if it ends a stream.
};

/// A failure that only HTTP has a name for. Routes throw this or Error.
class HttpError : public std::runtime_error {
 public:
  /// `param` names the field of the request that is at fault, if one is.
  HttpError(int status, const char* code, const std::string& message, std::string param = "")
      : std::runtime_error(message), status_(status), code_(code), param_(std::move(param)) {}

  int status() const { return status_; }
  const char* code() const { return code_; }
  const std::string& param() const { return param_; }

 private:
  int status_;
  const char* code_;
  std::string param_;
};

HttpReply json_reply(const Json& json);

/// An exception as a status and a code. A failure of ours is logged, and its cause withheld.
/// No message keeps a folder of the server.
HttpError classify(const std::exception& error);

/// The reply to an exception, in OpenAI's shape.
HttpReply error_reply(const std::exception& error);

}  // namespace kvgraft::server
