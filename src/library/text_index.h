#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/sqlite.h"

namespace kvgraft::knowledge {

struct Hit {
  int64_t row = 0;
  /// The share of the question's IDF mass that the row contains, from 0 to 1. Unlike a BM25 score
  /// it compares across questions and indexes, so the router abstains on it.
  double coverage = 0;
};

/// Ranked retrieval over one FTS5 table, with Porter stemming and stop words. The table keeps no
/// copy of the text. This is a cheap view of a connection: make one where it is needed.
class TextIndex {
 public:
  /// `table` is a constant of ours, never a user's text.
  TextIndex(sqlite::Database& database, std::string_view table)
      : database_(database), table_(table) {}

  /// The SQL that creates such a table.
  static std::string schema(std::string_view table);

  void insert(int64_t row, std::string_view title, std::string_view text);
  /// Takes exactly what was inserted, and leaves none of its words behind.
  void erase(int64_t row, std::string_view title, std::string_view text);
  void clear();

  /// The best rows first. `rows` is about how many the index holds. The work is bounded however
  /// large that is.
  std::vector<Hit> search(std::string_view question, size_t rows, size_t limit);

  /// The first rows that hold all of the question's words, however they would rank.
  std::vector<int64_t> with_every_word(std::string_view question, size_t limit);

 private:
  sqlite::Database& database_;
  std::string table_;
};

}  // namespace kvgraft::knowledge
