#include "library/text_index.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "base/text.h"
#include "library/words.h"

namespace kvgraft::knowledge {
namespace {

constexpr std::string_view kStopWords =
    "a about after all also am an and any are as at be because been before being between both but "
    "by can could d did do does during each for from had has have he her here him his how i if in "
    "into is it its ll m many me much my not of on or our please re s she should so some such t "
    "tell than that the their them then there these they this those to ve was we were what when "
    "where which while who whom whose why will with would you your";

constexpr size_t kMaxTerms = 48;
/// A term's rows are counted up to here, and estimated beyond.
constexpr size_t kCountedRows = 256;
/// About the most rows that one search scores.
constexpr double kScoredRows = 2000;
/// How many rows are compared by coverage when only some of the terms could be scored.
constexpr size_t kShortlist = 8;
/// In an index of a few rows, a word that is in one of them would count for next to nothing
/// beside a word that is in none. So we pretend that there are this many more rows.
constexpr double kPriorRows = 16;

struct Term {
  std::string phrase;  ///< Quoted, so that it is never FTS5 syntax.
  double rows = 0;
  double weight = 0;
};

std::vector<Term> terms_of(std::string_view question) {
  const std::string text = fold_case(question);
  std::vector<Term> terms;
  for (const std::string_view word : split_words(text)) {
    std::string phrase = fmt::format("\"{}\"", word);
    if (is_one_of(word, kStopWords) || std::ranges::count(terms, phrase, &Term::phrase)) continue;
    terms.push_back({std::move(phrase)});
    if (terms.size() == kMaxTerms) break;
  }
  return terms;
}

std::string joined(std::span<const Term> terms, std::string_view separator) {
  std::string query;
  for (const Term& term : terms) query.append(query.empty() ? "" : separator).append(term.phrase);
  return query;
}

class Search {
 public:
  Search(sqlite::Database& database, std::string_view table, std::string_view question, size_t rows)
      : database_(database),
        select_(fmt::format("SELECT rowid FROM {0} WHERE {0} MATCH ?", table)),
        terms_(terms_of(question)) {
    const double all = static_cast<double>(rows);
    for (Term& term : terms_) {
      term.rows = rows_with(term, all);
      term.weight = std::log((std::max(all, term.rows) + kPriorRows) / (term.rows + 0.5));
      mass_ += term.weight;
    }
    std::erase_if(terms_, [](const Term& term) { return term.rows == 0; });
    std::ranges::stable_sort(terms_, {}, &Term::rows);
  }

  std::vector<Hit> best(size_t limit) {
    if (terms_.empty()) return {};
    size_t affordable = 0;
    for (double rows = 0; affordable < terms_.size(); ++affordable) {
      rows += terms_[affordable].rows;
      if (rows > kScoredRows) break;
    }
    std::vector<Hit> hits;
    if (affordable == terms_.size()) {
      for (const int64_t row : ranked(affordable, limit))
        hits.push_back({row, coverage_of(row, 0)});
      return hits;
    }

    // Scoring every row that has a common word would take time in proportion to the index. The
    // rare words nominate some rows, the rows with the most words nominate others, and coverage
    // decides.
    const size_t shortlist = std::max(limit, kShortlist);
    std::vector<int64_t> rows = with_most_terms(shortlist);
    for (const int64_t row : ranked(affordable, shortlist)) {
      if (std::ranges::count(rows, row) == 0) rows.push_back(row);
    }
    for (const int64_t row : rows) {
      const bool is_full = !hits.empty() && hits.size() == limit;
      hits.push_back({row, coverage_of(row, is_full ? hits.back().coverage : 0)});
      std::ranges::stable_sort(hits, std::greater(), &Hit::coverage);
      hits.resize(std::min(hits.size(), limit));
    }
    return hits;
  }

 private:
  std::vector<int64_t> matching(const std::string& query, std::string_view order, size_t limit) {
    std::vector<int64_t> rows;
    const std::string sql = fmt::format("{} ORDER BY {} LIMIT ?", select_, order);
    for (auto found = database_.query(sql, query, limit); found.step();) {
      rows.push_back(found.integer(0));
    }
    return rows;
  }

  /// A common term's count is extrapolated from how densely its first rows lie.
  double rows_with(const Term& term, double all) {
    const std::vector<int64_t> first = matching(term.phrase, "rowid", kCountedRows);
    const double counted = static_cast<double>(first.size());
    if (first.size() < kCountedRows) return counted;
    return std::max(counted, all * counted / static_cast<double>(first.back() - first.front() + 1));
  }

  /// By BM25 over the `count` rarest terms.
  std::vector<int64_t> ranked(size_t count, size_t limit) {
    if (count == 0) return {};
    return matching(joined(std::span(terms_).first(count), " OR "), "rank", limit);
  }

  /// Requires one term after another, rarest first, and passes over any that would leave no row.
  std::vector<int64_t> with_most_terms(size_t limit) {
    std::vector<Term> required;
    std::vector<int64_t> rows;
    for (const Term& term : terms_) {
      required.push_back(term);
      std::vector<int64_t> fewer = matching(joined(required, " AND "), "rowid", limit + 1);
      if (fewer.empty()) {
        required.pop_back();
        continue;
      }
      rows = std::move(fewer);
      if (rows.size() <= limit) break;
    }
    return rows;
  }

  /// 0 as soon as it cannot reach `needed`. The heaviest terms come first, so that is early.
  double coverage_of(int64_t row, double needed) {
    const std::string contains = select_ + " AND rowid = ?";
    double possible = 0;
    for (const Term& term : terms_) possible += term.weight;
    double covered = 0;
    for (const Term& term : terms_) {
      if (database_.query(contains, term.phrase, row).step()) {
        covered += term.weight;
      } else {
        possible -= term.weight;
        if (possible < needed * mass_) return 0;
      }
    }
    return covered / mass_;
  }

  sqlite::Database& database_;
  std::string select_;
  std::vector<Term> terms_;  // Those that occur, rarest first.
  double mass_ = 0;          // Of all terms.
};

}  // namespace

std::string TextIndex::schema(std::string_view table) {
  return fmt::format(
      "CREATE VIRTUAL TABLE {0} USING fts5(title, text, content='', "
      "tokenize='porter unicode61 remove_diacritics 2');"
      "INSERT INTO {0}({0}, rank) VALUES ('secure-delete', 1);",
      table);
}

// FTS5 folds case by an older and simpler table than ours, so both sides are folded here first.
void TextIndex::insert(int64_t row, std::string_view title, std::string_view text) {
  database_.run(fmt::format("INSERT INTO {}(rowid, title, text) VALUES (?, ?, ?)", table_), row,
                fold_case(title), fold_case(text));
}

void TextIndex::erase(int64_t row, std::string_view title, std::string_view text) {
  database_.run(
      fmt::format("INSERT INTO {0}({0}, rowid, title, text) VALUES ('delete', ?, ?, ?)", table_),
      row, fold_case(title), fold_case(text));
}

void TextIndex::clear() {
  database_.run(fmt::format("INSERT INTO {0}({0}) VALUES ('delete-all')", table_));
}

std::vector<Hit> TextIndex::search(std::string_view question, size_t rows, size_t limit) {
  return Search(database_, table_, question, rows).best(limit);
}

std::vector<int64_t> TextIndex::with_every_word(std::string_view question, size_t limit) {
  const std::vector<Term> terms = terms_of(question);
  if (terms.empty()) return {};
  const std::string sql = fmt::format("SELECT rowid FROM {0} WHERE {0} MATCH ? LIMIT ?", table_);
  std::vector<int64_t> rows;
  for (auto found = database_.query(sql, joined(terms, " AND "), limit); found.step();) {
    rows.push_back(found.integer(0));
  }
  return rows;
}

}  // namespace kvgraft::knowledge
