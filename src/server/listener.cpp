// The only file that includes httplib.h, which is slow to compile.

#include "server/listener.h"

// With the default of 5, a burst of clients waits out TCP's retransmissions.
#define CPPHTTPLIB_LISTEN_BACKLOG 512
#include <httplib.h>

#include <condition_variable>
#include <future>
#include <mutex>
#include <optional>
#include <system_error>
#include <thread>
#include <vector>

#include "base/error.h"
#include "base/log.h"
#include "base/size.h"
#include "server/connections.h"
#include "server/peer.h"

namespace kvgraft::server {
namespace {

constexpr std::chrono::milliseconds kDisconnectCheck(100);
constexpr int kChecksPerKeepalive = 10;
constexpr std::chrono::seconds kSocketTimeout(30);
constexpr std::chrono::seconds kIdleTimeout(5);
constexpr std::chrono::seconds kPatienceWhenStopping(1);

/// httplib gives each connection a thread, and tells its handlers nothing of the socket.
thread_local Connections::Entry* this_connection = nullptr;
thread_local std::optional<uid_t> this_user;

/// Runs `work` on a new thread, which the future joins.
template <class Work>
std::future<void> on_new_thread(Work work) try {
  return std::async(std::launch::async, std::move(work));
} catch (const std::system_error& error) {
  fail(ErrorKind::Unavailable, "cannot start a thread: {}; see ulimit -v and -u", error.what());
}

/// A thread for each connection. httplib's pool starts all of its threads at once, or if it may
/// grow, leaves a client of a burst waiting behind a busy thread.
class ThreadsOnDemand : public httplib::TaskQueue {
 public:
  bool enqueue(std::function<void()> serve) override {
    std::erase_if(threads_, [](const std::future<void>& thread) {
      return thread.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    });
    try {
      threads_.push_back(on_new_thread(std::move(serve)));
      return true;
    } catch (const Error& error) {
      log::warn("a client was turned away: {}", error.what());
      return false;
    }
  }

  void shutdown() override { threads_.clear(); }

 private:
  std::vector<std::future<void>> threads_;
};

/// Runs a handler on its own thread. The connection's thread is then free to notice a disconnect,
/// and can choose the status after the handler has started: httplib sends it before a stream.
class Job {
 public:
  struct Output {
    std::string events;
    std::optional<HttpReply> reply;  ///< Set once the handler has returned.
  };

  Job(Site& site, HttpRequest request, std::stop_token stopping)
      : request_(std::move(request)), stopping_(std::move(stopping)) {
    thread_ = on_new_thread([this, &site]() noexcept {
      request_.cancel = cancel_.get_token();
      request_.send_named_event = [this](std::string_view name, std::string_view data) {
        publish(event(name, data), std::nullopt);
      };
      try {
        publish({}, site.answer(request_));
      } catch (const std::exception& error) {
        publish({}, site.explain(request_, error));
      }
    });
  }

  ~Job() { cancel_.request_stop(); }

  /// Waits for new events or the reply. Cancels the handler if nobody is left to read them.
  Output next(const std::function<bool()>& is_disconnected) {
    const Connections::Serving serving(*this_connection);
    for (int checks = 0; !is_streaming_ || checks < kChecksPerKeepalive; ++checks) {
      if (stopping_.stop_requested() || is_disconnected()) cancel_.request_stop();
      std::unique_lock lock(mutex_);
      const auto is_ready = [this] { return !output_.events.empty() || output_.reply; };
      if (!changed_.wait_for(lock, kDisconnectCheck, is_ready)) continue;
      is_streaming_ = true;
      return std::exchange(output_, {});
    }
    return {.events = event("", "")};
  }

  static std::string event(std::string_view name, std::string_view data) {
    if (data.empty()) return ": keepalive\n\n";
    return (name.empty() ? "" : fmt::format("event: {}\n", name)) +
           fmt::format("data: {}\n\n", data);
  }

 private:
  void publish(std::string_view events, std::optional<HttpReply> reply) {
    const std::scoped_lock lock(mutex_);
    output_.events += events;
    output_.reply = std::move(reply);
    changed_.notify_one();
  }

  HttpRequest request_;
  std::stop_token stopping_;
  std::stop_source cancel_;
  bool is_streaming_ = false;
  std::mutex mutex_;
  std::condition_variable changed_;
  Output output_;
  std::future<void> thread_;  // Last, so that it is joined first.
};

void write_reply(HttpReply reply, httplib::Response& response) {
  response.status = reply.status;
  for (const auto& [name, value] : reply.headers) response.set_header(name, value);
  response.set_content(std::move(reply.body), reply.content_type);
}

void write_stream(const std::shared_ptr<Job>& job, Job::Output first,
                  const httplib::Request& request, httplib::Response& response) {
  response.status = 200;
  response.set_header("X-Accel-Buffering", "no");
  const auto provide = [job, output = std::move(first), &request](size_t /*offset*/,
                                                                  httplib::DataSink& sink) mutable {
    for (;; output = job->next(request.is_connection_closed)) {
      if (output.reply) output.events += Job::event(output.reply->event, output.reply->body);
      if (!sink.write(output.events.data(), output.events.size())) return false;
      if (output.reply) break;
    }
    sink.done();
    return true;
  };
  response.set_chunked_content_provider("text/event-stream", provide);
}

HttpRequest convert(const httplib::Request& request) {
  HttpRequest result{.method = request.method == "HEAD" ? "GET" : request.method,
                     .path = request.path,
                     .query = {request.params.begin(), request.params.end()},
                     .user = this_user};
  for (const auto& [name, value] : request.headers) {
    result.headers.emplace(httplib::detail::case_ignore::to_lower(name), value);
  }
  return result;
}

HttpError too_large() {
  return {413, "body_too_large",
          fmt::format("the request's body is over the limit of {}", format_size(kMaxBodyBytes))};
}

/// Reads the body whatever its Content-Type says: `curl -d` calls JSON a form.
std::string read_body(const httplib::Request& request, const httplib::ContentReader& reader) {
  if (request.is_multipart_form_data()) {
    fail(ErrorKind::InvalidInput, "send the body by itself, not in a multipart form");
  }
  std::string body;
  bool fits = request.get_header_value_u64("Content-Length") <= kMaxBodyBytes;
  const bool complete = reader([&](const char* data, size_t size) {
    fits = fits && body.size() + size <= kMaxBodyBytes;
    if (fits) body.append(data, size);
    return fits;
  });
  if (!fits) throw too_large();
  if (!complete) fail(ErrorKind::InvalidInput, "the request's body is cut off or malformed");
  return body;
}

void exchange(Site& site, const std::stop_token& stop, const httplib::Request& request,
              const httplib::ContentReader* reader, httplib::Response& response) {
  try {
    HttpRequest converted = convert(request);
    site.screen(converted);
    if (reader != nullptr) converted.body = read_body(request, *reader);
    const auto job = std::make_shared<Job>(site, std::move(converted), stop);
    Job::Output first = job->next(request.is_connection_closed);
    if (first.events.empty()) return write_reply(std::move(*first.reply), response);
    write_stream(job, std::move(first), request, response);
  } catch (const std::exception& error) {
    write_reply(site.explain(convert(request), error), response);
  }
}

/// After a DELETE or POST that has no length, httplib would read on for a body until its timeout,
/// and swallow the connection's next request.
httplib::Server::HandlerResponse assume_no_body(const httplib::Request& request,
                                                httplib::Response& /*response*/) {
  if (!request.has_header("Content-Length") && !request.has_header("Transfer-Encoding")) {
    const_cast<httplib::Request&>(request).set_header("Content-Length", "0");
  }
  return httplib::Server::HandlerResponse::Unhandled;
}

/// Gives the site's shape to the refusals that httplib makes by itself.
void describe_refusal(Site& site, const httplib::Request& request, httplib::Response& response) {
  if (!response.body.empty()) return;
  const int status = response.status;
  const HttpError error =
      status == 413 ? too_large()
                    : HttpError(status, "invalid_request", httplib::status_message(status));
  write_reply(site.explain(convert(request), error), response);
}

}  // namespace

/// httplib's server, with each connection entered in `connections` while it lasts.
class Listener::Server : public httplib::Server {
 public:
  std::optional<Connections> connections;
  bool finds_user = false;

 private:
  bool process_and_close_socket(socket_t socket) override {
    Connections::Entry entry(*connections, socket);
    this_connection = &entry;
    if (finds_user) this_user = user_at_other_end(socket);
    return httplib::detail::process_server_socket(
        svr_sock_, socket, keep_alive_max_count_, kIdleTimeout.count(), kSocketTimeout.count(), 0,
        kSocketTimeout.count(), 0, [this](httplib::Stream& stream, bool is_last, bool& has_closed) {
          return process_request(stream, "", 0, "", 0, is_last, has_closed, nullptr);
        });
  }
};

Listener::Listener(const std::string& host, int port)
    : server_(std::make_unique<Server>()), port_(port) {
  // httplib's default, SO_REUSEPORT, would let a second server take half of this one's clients.
  server_->set_socket_options([](socket_t socket) {
    const int on = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  });
  server_->set_tcp_nodelay(true);
  errno = 0;
  if (port == 0) port_ = server_->bind_to_any_port(host);
  if (port_ < 0 || (port != 0 && !server_->bind_to_port(host, port))) {
    fail(ErrorKind::Unavailable, "cannot listen on {} port {}: {}", host, port,
         errno == 0 ? "unknown address" : std::generic_category().message(errno));
  }
}

Listener::~Listener() = default;

void Listener::run(Site& site, size_t connections, const std::stop_token& stop,
                   const std::function<void()>& on_ready) {
  const httplib::Server::Handler without_body = [&](const auto& request, auto& response) {
    exchange(site, stop, request, nullptr, response);
  };
  const httplib::Server::HandlerWithContentReader with_body = [&](const auto& request,
                                                                  auto& response, auto& reader) {
    exchange(site, stop, request, &reader, response);
  };
  constexpr const char* kAnyPath = ".*";
  server_->Get(kAnyPath, without_body).Options(kAnyPath, without_body);
  server_->Delete(kAnyPath, without_body).Post(kAnyPath, with_body);
  server_->Put(kAnyPath, with_body).Patch(kAnyPath, with_body);
  server_->set_pre_routing_handler(assume_no_body);
  server_->set_error_handler(
      httplib::Server::Handler(std::bind_front(describe_refusal, std::ref(site))));
  server_->set_post_routing_handler([&](const auto& request, auto& response) {
    for (const auto& [name, value] : site.send_off(convert(request), response.status)) {
      response.set_header(name, value);
    }
  });
  server_->set_payload_max_length(kMaxBodyBytes);
  server_->connections.emplace(connections);
  server_->set_keep_alive_timeout(kIdleTimeout);
  server_->finds_user = site.needs_user();
  server_->new_task_queue = [] { return new ThreadsOnDemand(); };

  // A request takes three threads at once: one accepts it, one reads it, and one answers it.
  on_new_thread([] { on_new_thread([] { on_new_thread([] {}).get(); }).get(); }).get();
  on_ready();
  auto accepting = on_new_thread([this] { server_->listen_after_bind(); });
  server_->wait_until_ready();  // Until then, `stop` would do nothing.
  const std::stop_callback on_stop(stop, [this] { server_->stop(); });
  while (accepting.wait_for(kDisconnectCheck) != std::future_status::ready) {
    if (stop.stop_requested()) server_->connections->drop_slow(kPatienceWhenStopping);
  }
  accepting.get();
}

}  // namespace kvgraft::server
