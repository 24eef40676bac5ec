#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <stop_token>
#include <string>

#include "server/exchange.h"

namespace kvgraft::server {

/// What a listener serves. Its functions are called from many threads at once.
class Site {
 public:
  virtual ~Site() = default;

  /// Whether requests must have `user`.
  virtual bool needs_user() const = 0;
  /// Throws to refuse a request before its body is read.
  virtual void screen(const HttpRequest& request) = 0;
  /// Runs on a thread of its own, and may throw.
  virtual HttpReply answer(const HttpRequest& request) = 0;
  /// The reply to a failure, in the shape that the request's protocol gives errors.
  virtual HttpReply explain(const HttpRequest& request, const std::exception& error) = 0;
  /// Sees the status of each reply, streams and refusals included, and gives it further headers.
  virtual Headers send_off(const HttpRequest& request, int status) = 0;
};

/// The HTTP transport. It knows no route.
class Listener {
 public:
  /// Binds the port, or for 0 any free one. Throws Unavailable if it cannot.
  Listener(const std::string& host, int port);
  ~Listener();

  int port() const { return port_; }

  /// Serves until `stop`, then cancels the requests in progress and waits for them. Beyond
  /// `connections`, each new client displaces the one that has kept the server waiting longest.
  /// Throws Unavailable in place of calling `on_ready` if the process's limits leave no threads.
  void run(Site& site, size_t connections, const std::stop_token& stop,
           const std::function<void()>& on_ready);

 private:
  class Server;

  std::unique_ptr<Server> server_;
  int port_;
};

}  // namespace kvgraft::server
