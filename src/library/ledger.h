#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/sqlite.h"
#include "kvgraft/knowledge.h"

namespace kvgraft::knowledge {

/// What answering writes: the ledger's counters, last answers, and the tables of `Chats`. They have
/// a file of their own, where no long write to the library keeps an answer waiting. It is created
/// on first use.
class LedgerFile {
 public:
  explicit LedgerFile(std::filesystem::path path) : path_(std::move(path)) {}

  bool exists() const;
  sqlite::Database& database();

  /// These are not worth the loss of an answer, so a failure is only a warning.
  void charge(const Ledger& change);
  void add_to(Ledger& total);
  /// Keeps the newest thousand last answers. `fields` is a JSON array that opens with the answer,
  /// and `source` is the id of the entry that gave it, if one did.
  void remember(std::string_view key, std::string_view fields, std::string_view source);

  std::optional<std::string> recollect(std::string_view key);
  std::vector<std::string> answers_from(std::string_view source);
  void forget_answers();
  /// Leaves no trace of what was deleted.
  void scrub();

 private:
  void write(const std::function<void(sqlite::Database&)>& change);

  std::filesystem::path path_;
  std::optional<sqlite::Database> database_;
};

/// Adds the counters in the table `ledger`, which a library had to itself in format 1.
void add_counters(sqlite::Database& database, Ledger& total);

}  // namespace kvgraft::knowledge
