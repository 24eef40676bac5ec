#include "server/exchange.h"

#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/log.h"
#include "kvgraft/error.h"

namespace kvgraft::server {
namespace {

HttpError classify(const std::exception& error) {
  if (const auto* http = dynamic_cast<const HttpError*>(&error)) return *http;
  if (const auto* ours = dynamic_cast<const Error*>(&error)) {
    switch (ours->kind()) {
      case ErrorKind::InvalidInput:
        return {400, "invalid_request", error.what()};
      case ErrorKind::ContextOverflow:
        return {400, "context_length_exceeded", error.what()};
      case ErrorKind::NotFound:
        return {404, "not_found", error.what()};
      case ErrorKind::Busy:
        return {429, "queue_full", error.what()};
      case ErrorKind::Cancelled:
        return {503, "cancelled", error.what()};
      case ErrorKind::Corrupt:
      case ErrorKind::Io:
      case ErrorKind::Unavailable:
        return {503, "unavailable", error.what()};
    }
  }
  return {500, "internal_error", error.what()};
}

std::string_view type_of(int status) {
  if (status == 401) return "authentication_error";
  if (status == 403) return "permission_error";
  if (status == 429) return "rate_limit_error";
  return status < 500 ? "invalid_request_error" : "server_error";
}

}  // namespace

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
  if (reply.status == 500) log::warn("a request failed: {}", http.what());
  if (reply.status == 401) reply.headers["WWW-Authenticate"] = "Bearer";
  if (reply.status == 429) reply.headers["Retry-After"] = "1";
  return reply;
}

}  // namespace kvgraft::server
