#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/hash.h"
#include "server/exchange.h"
#include "server/options.h"

namespace kvgraft::server {

/// Whom a request is from.
struct Caller {
  std::string tenant;
  std::string name;
  bool curates = true;  ///< Otherwise they may ask and propose, and change nothing.

  bool operator==(const Caller&) const = default;
};

/// Who may call the server, and as which tenant. Immutable, so thread-safe.
class Access {
 public:
  /// `owner` is the user who started the server.
  /// Throws InvalidInput for a malformed key, or for an address beyond loopback with no key.
  Access(const ServerOptions& options, Caller owner);

  /// Throws a 403 for a request that a foreign web page may have made the user's browser send:
  /// across origins, or by pointing its own host name at loopback.
  void check_source(const HttpRequest& request) const;

  /// With no keys, only the user who started the server may call it.
  bool goes_by_user() const { return callers_.empty(); }

  /// Throws a 401 for a request with none of the keys, or if there are none a 403 for another user.
  const Caller& caller_of(const HttpRequest& request) const;

  /// Security headers, and CORS headers for an allowed origin.
  Headers reply_headers(const HttpRequest& request) const;

 private:
  bool is_listed(const std::string& origin) const;

  Caller owner_;
  std::map<Digest, Caller> callers_;  ///< By the key's hash, so that timing tells nothing.
  bool on_loopback_;
  std::vector<std::string> hosts_;
  std::vector<std::string> origins_;
};

}  // namespace kvgraft::server
