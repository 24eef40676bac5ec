#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/sqlite.h"

namespace kvgraft::knowledge {

struct Hit {
  int64_t row = 0;
  /// The share of the question's IDF mass that the row contains, from 0 to 1. Unlike a BM25 score
  /// it compares across questions and indexes, so one can abstain on it.
  double coverage = 0;
};

/// Which rows hold which terms (see terms.h), in one FTS5 table that keeps no copy of the text.
/// This is a cheap view of a connection: make one where it is needed.
///
/// Each line of a row's `title` is also a name, which a question of just those words finds.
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

  /// The best rows first; see WordSearch.
  std::vector<Hit> search(std::string_view question, size_t rows, size_t limit);

  /// The first `limit` rows that hold `term`, in ascending order.
  std::vector<int64_t> rows_with(std::string_view term, size_t limit);

 private:
  sqlite::Database& database_;
  std::string table_;
};

/// One question's words, each weighted by how rare it is in an index.
class WordSearch {
 public:
  struct Text {
    std::string_view title;
    std::string_view text;
  };

  struct Match {
    /// BM25, and more for words in the question's order or in the title. It is near 1 for a text
    /// that has each word once.
    double score = 0;
    double coverage = 0;   ///< As in Hit.
    double in_title = 0;   ///< The part of that which the title covers.
    double phrase = 0;     ///< The share of the question in the longest run that the text has too.
    bool is_name = false;  ///< The question is a line of the title, and nothing else.
  };

  /// `rows` is about how many the index holds. Only rows that `accept` takes become hits.
  WordSearch(TextIndex index, std::string_view question, size_t rows,
             const std::function<bool(int64_t row)>& accept = nullptr);

  /// The rows with the most weight, best first. In a large index, very common terms do not count.
  std::vector<Hit> best(size_t limit) const;

  /// A closer look at a few texts, which need not be in the index.
  std::vector<Match> match(std::span<const Text> texts) const;

 private:
  struct Term {
    std::string text;
    double weight = 0;
  };

  double longest_phrase(std::span<const std::string> words) const;

  std::vector<Term> terms_;
  std::vector<Term> pairs_;      // Of words in a row.
  std::vector<double> weights_;  // Of each word.
  std::string name_;
  double mass_ = 0;
  std::vector<int64_t> named_;
  std::vector<Hit> hits_;  // In no order.
};

}  // namespace kvgraft::knowledge
