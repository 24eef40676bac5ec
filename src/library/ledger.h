#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/sqlite.h"
#include "kvgraft/knowledge.h"

namespace kvgraft::knowledge {

/// What answering writes: counters, last answers, questions in review, and chats. They have
/// a file of their own, where no long write to the library keeps an answer waiting. It is created
/// on first use.
class LedgerFile {
 public:
  explicit LedgerFile(std::filesystem::path path) : path_(std::move(path)) {}

  bool exists() const;
  sqlite::Database& database();

  /// For what is not worth the loss of an answer: a failure is only a warning.
  void write(const std::function<void(sqlite::Database&)>& change);

  void charge(const Ledger& change);
  void add_to(Ledger& total);
  /// Counts a question in this week, and as a use of the entry with `key` if that is given.
  void count(Basis basis, std::string_view key);
  /// All but `most_used`.
  Demand demand();
  /// Keys with their uses, the most used first.
  std::vector<std::pair<std::string, uint64_t>> most_used(size_t limit);
  uint64_t uses_of(std::string_view key);

  /// The last answers that came from the entry with this id.
  std::vector<std::string> answers_from(std::string_view source);
  void forget_answers();
  void forget_waiting();
  /// Drops their uses, and whatever answers in review may quote them.
  void forget_entries(const std::set<std::string>& ids, std::span<const std::string> keys);
  /// Leaves no trace of what was deleted.
  void scrub();

 private:
  /// For counters, which read as none if the file is damaged.
  template <class... Args>
  void read(std::string_view sql, const std::function<void(sqlite::Statement&)>& take,
            const Args&... args);
  void empty(std::string_view table);

  std::filesystem::path path_;
  std::optional<sqlite::Database> database_;
};

/// Adds the counters in the table `ledger`, which a library had to itself in format 1.
void add_counters(sqlite::Database& database, Ledger& total);

}  // namespace kvgraft::knowledge
