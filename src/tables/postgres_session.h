#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "sandbox/sandbox.h"
#include "tables/backend.h"

struct pg_conn;

namespace kvgraft::knowledge::tables {

/// A connection to PostgreSQL that runs each statement in a read-only transaction of its own, and
/// then rolls that back. Throws InvalidInput with the server's reason.
class PostgresSession {
 public:
  PostgresSession(std::string url, Limits limits);

  /// Runs one statement on the values of $1, $2 and so on, and returns the names of its columns.
  /// Without `take`, the server only checks it.
  std::vector<std::string> run(const std::string& sql, std::span<const Cell> values,
                               const Backend::Take& take);

 private:
  class Exchange;

  void connect();

  std::string url_;
  Limits limits_;
  std::unique_ptr<pg_conn, void (*)(pg_conn*)> connection_;
};

}  // namespace kvgraft::knowledge::tables
