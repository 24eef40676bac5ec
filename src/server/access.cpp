#include "server/access.h"

#include <arpa/inet.h>
#include <unistd.h>

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "base/text.h"
#include "library/entry.h"

namespace kvgraft::server {
namespace {

bool is_loopback(const std::string& host) {
  in_addr v4{};
  in6_addr v6{};
  if (inet_pton(AF_INET, host.c_str(), &v4) == 1) return ntohl(v4.s_addr) >> 24 == 127;
  if (inet_pton(AF_INET6, host.c_str(), &v6) == 1) return IN6_IS_ADDR_LOOPBACK(&v6);
  return host == "localhost";
}

std::string folded(std::string_view text) { return fold_case(repair_utf8(text)); }

/// "name" of "name:80", and "::1" of "[::1]:80".
std::string host_name(std::string_view authority) {
  const size_t colon = authority.find_last_not_of("0123456789");
  if (colon != authority.npos && authority[colon] == ':') authority = authority.substr(0, colon);
  if (authority.starts_with('[') && authority.ends_with(']')) {
    authority = authority.substr(1, authority.size() - 2);
  }
  return folded(authority);
}

std::string presented_key(const HttpRequest& request) {
  constexpr std::string_view kScheme = "bearer ";
  const std::string header = request.header("authorization");
  if (folded(header.substr(0, kScheme.size())) != kScheme) return request.header("x-api-key");
  return std::string(trim(std::string_view(header).substr(kScheme.size())));
}

/// `fields` are those of a key after the key itself. With no name it is called by its `number`.
Caller caller_with(std::span<const std::string_view> fields, const Caller& owner, size_t number) {
  Caller caller{owner.tenant, fmt::format("key {}", number)};
  if (fields.size() == 1 || (!fields.empty() && !fields[0].empty())) caller.tenant = fields[0];
  if (fields.size() > 1 && !fields[1].empty()) caller.name = knowledge::author_called(fields[1]);
  if (fields.size() > 2 && fields[2] != "curate" && fields[2] != "ask")
    fail(ErrorKind::InvalidInput, "a key's role is curate or ask, not '{}'", excerpt(fields[2]));
  caller.curates = fields.size() < 3 || fields[2] == "curate";
  return caller;
}

}  // namespace

Access::Access(const ServerOptions& options, Caller owner)
    : owner_(std::move(owner)), on_loopback_(is_loopback(options.host)) {
  for (const std::string_view entry : options.keys) {
    std::vector<std::string_view> fields;
    for (const auto field : std::views::split(entry, ':'))
      fields.emplace_back(field.begin(), field.end());
    if (fields.empty() || fields.size() > 4 || fields[0].empty() ||
        fields[0].find_first_of(" \t") != entry.npos) {
      fail(ErrorKind::InvalidInput,
           "an API key is KEY[:TENANT[:NAME[:ROLE]]], with no space in KEY");
    }
    const size_t number = std::ranges::find(options.keys, entry) - options.keys.begin() + 1;
    const Caller caller = caller_with(std::span(fields).subspan(1), owner_, number);
    if (callers_.emplace(sha256(bytes_of(fields[0])), caller).first->second != caller)
      fail(ErrorKind::InvalidInput, "one API key is given for two tenants, names or roles");
  }
  if (!on_loopback_ && callers_.empty()) {
    fail(ErrorKind::InvalidInput, "serving on '{}' reaches beyond this machine: give an --api-key",
         excerpt(options.host));
  }
  for (const std::string& host : options.hosts) hosts_.push_back(host_name(host));
  for (std::string_view origin : options.origins) {
    if (origin.find("://") == origin.npos) {
      fail(ErrorKind::InvalidInput, "an origin looks like http://localhost:3000, not '{}'",
           excerpt(origin));
    }
    if (origin.ends_with('/')) origin.remove_suffix(1);
    origins_.push_back(folded(origin));
  }
}

void Access::check_source(const HttpRequest& request) const {
  // Beyond loopback the server cannot know its names, and the key stops a rebound one.
  const std::string host = request.header("host");
  const std::string name = host_name(host);
  if (on_loopback_ && !is_loopback(name) && std::ranges::find(hosts_, name) == hosts_.end()) {
    throw HttpError(403, "host_not_allowed",
                    fmt::format("the host '{}' is not allowed; see --allow-host", excerpt(name)));
  }
  const std::string origin = request.header("origin");
  const bool is_own = origin == "http://" + host || origin == "https://" + host;
  if (!origin.empty() && !is_own && !is_listed(origin)) {
    throw HttpError(
        403, "origin_not_allowed",
        fmt::format("the origin '{}' is not allowed; see --allow-origin", excerpt(folded(origin))));
  }
}

const Caller& Access::caller_of(const HttpRequest& request) const {
  if (goes_by_user()) {
    if (request.user == geteuid()) return owner_;
    throw HttpError(403, "user_not_allowed",
                    "this server answers only the user who started it; see --api-key");
  }
  const auto found = callers_.find(sha256(bytes_of(presented_key(request))));
  if (found == callers_.end()) {
    throw HttpError(401, "invalid_api_key", "send a valid API key, as 'Authorization: Bearer KEY'");
  }
  return found->second;
}

Headers Access::reply_headers(const HttpRequest& request) const {
  Headers headers = {{"Cache-Control", "no-store"},
                     {"X-Content-Type-Options", "nosniff"},
                     {"Content-Security-Policy",
                      "default-src 'self'; img-src data:; base-uri 'none'; "
                      "form-action 'none'; frame-ancestors 'none'"}};
  if (const std::string origin = request.header("origin"); is_listed(origin)) {
    headers["Access-Control-Allow-Origin"] = origin;
    headers["Access-Control-Allow-Methods"] = "GET, POST, DELETE";
    headers["Access-Control-Allow-Headers"] = "*, Authorization";
    headers["Vary"] = "Origin";
  }
  return headers;
}

bool Access::is_listed(const std::string& origin) const {
  return std::ranges::find(origins_, origin) != origins_.end();
}

}  // namespace kvgraft::server
