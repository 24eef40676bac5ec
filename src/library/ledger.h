#pragma once

#include <filesystem>
#include <optional>

#include "base/sqlite.h"
#include "kvgraft/knowledge.h"

namespace kvgraft::knowledge {

/// The ledger's counters. Every answer adds to them, so they have a file of their own, where no
/// long write to the library keeps an answer waiting. It is created by the first charge.
class LedgerFile {
 public:
  explicit LedgerFile(std::filesystem::path path) : path_(std::move(path)) {}

  /// The counters are not worth the loss of an answer, so in both a failure is only a warning.
  void charge(const Ledger& change);
  void add_to(Ledger& total);

 private:
  sqlite::Database& database();

  std::filesystem::path path_;
  std::optional<sqlite::Database> database_;
};

/// Adds the counters in the table `ledger`, which a library had to itself in format 1.
void add_counters(sqlite::Database& database, Ledger& total);

}  // namespace kvgraft::knowledge
