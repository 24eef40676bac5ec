#include "server/exchange.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/fields.h"
#include "base/json.h"
#include "base/log.h"
#include "kvgraft/error.h"

namespace kvgraft::server {
namespace {

/// The cause may name the server's files, so it goes to the log and not to the client.
HttpError our_failure(int status, const char* code, const std::exception& cause) {
  log::warn("a request failed: {}", cause.what());
  return {status, code, "the server could not do this; its log has the cause"};
}

/// The cause with each path cut down to its file's name. A path may hold spaces, so it is taken to
/// reach to the last slash of its clause.
std::string without_folders(const std::exception& cause) {
  std::string text = cause.what();
  for (size_t slash = text.find('/'); slash != text.npos; slash = text.find('/')) {
    const size_t start = text.find_last_of(" '\"`(", slash) + 1;
    const size_t clause_end = std::min(text.find(": ", slash), text.find("; ", slash));
    text.erase(start, text.rfind('/', clause_end) + 1 - start);
  }
  if (text != cause.what()) log::warn("a request was refused: {}", cause.what());
  return text;
}

std::string_view type_of(int status) {
  if (status == 401) return "authentication_error";
  if (status == 403) return "permission_error";
  if (status == 429) return "rate_limit_error";
  return status < 500 ? "invalid_request_error" : "server_error";
}

}  // namespace

HttpError classify(const std::exception& error) {
  if (const auto* http = dynamic_cast<const HttpError*>(&error)) return *http;
  if (const auto* field = dynamic_cast<const FieldError*>(&error)) {
    return {400, "invalid_request", error.what(), field->path()};
  }
  if (const auto* ours = dynamic_cast<const Error*>(&error)) {
    switch (ours->kind()) {
      case ErrorKind::InvalidInput:
        return {400, "invalid_request", without_folders(error)};
      case ErrorKind::ContextOverflow:
        // Several clients know an overflow by these words of llama-server's.
        return {400, "context_length_exceeded",
                std::string("the request exceeds the available context size: ") + error.what()};
      case ErrorKind::NotFound:
        return {404, "not_found", without_folders(error)};
      case ErrorKind::Cancelled:
        return {503, "cancelled", "the server is stopping, or the client left"};
      case ErrorKind::Busy:
      case ErrorKind::Corrupt:
      case ErrorKind::Io:
      case ErrorKind::Unavailable:
        return our_failure(503, "unavailable", error);
    }
  }
  return our_failure(500, "internal_error", error);
}

std::string HttpRequest::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

HttpReply json_reply(const Json& json) { return {.body = dump_json(json)}; }

HttpReply error_reply(const std::exception& error) {
  const HttpError http = classify(error);
  HttpReply reply = json_reply({{"error",
                                 {{"message", http.what()},
                                  {"type", type_of(http.status())},
                                  {"param", http.param().empty() ? Json() : Json(http.param())},
                                  {"code", http.code()}}}});
  reply.status = http.status();
  if (reply.status == 401) reply.headers["WWW-Authenticate"] = "Bearer";
  if (reply.status == 429) reply.headers["Retry-After"] = "1";
  return reply;
}

}  // namespace kvgraft::server
