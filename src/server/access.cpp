#include "server/access.h"

#include <arpa/inet.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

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

}  // namespace

Access::Access(const ServerOptions& options, std::string default_tenant)
    : default_tenant_(std::move(default_tenant)), on_loopback_(is_loopback(options.host)) {
  for (const std::string_view entry : options.keys) {
    const size_t colon = entry.find(':');
    const std::string_view key = entry.substr(0, colon);
    if (key.empty() || key.find_first_of(" \t") != key.npos) {
      fail(ErrorKind::InvalidInput, "an API key is KEY or KEY:TENANT, with no space in KEY");
    }
    const std::string tenant(colon == entry.npos ? default_tenant_ : entry.substr(colon + 1));
    if (tenants_.emplace(sha256(bytes_of(key)), tenant).first->second != tenant) {
      fail(ErrorKind::InvalidInput, "one API key is given for two tenants");
    }
  }
  if (!on_loopback_ && tenants_.empty()) {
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

const std::string& Access::tenant_of(const HttpRequest& request) const {
  if (goes_by_user()) {
    if (request.user == geteuid()) return default_tenant_;
    throw HttpError(403, "user_not_allowed",
                    "this server answers only the user who started it; see --api-key");
  }
  const auto found = tenants_.find(sha256(bytes_of(presented_key(request))));
  if (found == tenants_.end()) {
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
