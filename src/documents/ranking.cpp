#include "documents/ranking.h"

#include <algorithm>
#include <map>
#include <span>

#include "base/text.h"
#include "library/words.h"

namespace kvgraft::knowledge::documents {
namespace {

/// A paragraph that covers less of a question is not about it.
constexpr double kMinCoverage = 0.3;
/// What a sum of all weights may come to, after rounding.
constexpr double kFullCoverage = 1 - 1e-9;
/// Several of the best paragraphs may lie in one passage.
constexpr size_t kHitsPerRunnerUp = 8;
constexpr size_t kMaxFullMatches = 32;
constexpr size_t kMaxComparedWords = 64;

/// The most words in a row that the two have in common.
size_t longest_shared_run(std::span<const std::string_view> question,
                          std::span<const std::string_view> text) {
  std::vector<size_t> run_up_to(question.size() + 1);
  size_t longest = 0;
  for (const std::string_view word : text) {
    for (size_t i = question.size(); i > 0; --i) {
      run_up_to[i] = word == question[i - 1] ? run_up_to[i - 1] + 1 : 0;
      longest = std::max(longest, run_up_to[i]);
    }
  }
  return longest;
}

std::string text_of(sqlite::Database& database, int64_t paragraph) {
  auto row = database.query(
      "SELECT substr(CAST(text AS BLOB), start + 1, size) FROM paragraphs JOIN passages "
      "ON passages.number = passage WHERE paragraphs.number = ?",
      paragraph);
  return row.step() ? row.text(0) : "";
}

}  // namespace

std::vector<Hit> rank_paragraphs(sqlite::Database& database, TextIndex& index,
                                 std::string_view question, size_t passages) {
  const int64_t rows = database.integer("SELECT max(number) FROM paragraphs");
  if (rows == 0) return {};
  std::vector<Hit> hits = index.search(question, rows, 1 + (passages - 1) * kHitsPerRunnerUp);

  // BM25 gladly trades a common word for a shorter paragraph, though that word may be all that
  // tells two look-alikes apart. So paragraphs with every word lead, by how closely they echo the
  // question.
  for (const int64_t row : index.with_every_word(question, kMaxFullMatches)) {
    if (std::ranges::count(hits, row, &Hit::row) == 0) hits.push_back({row, 1});
  }
  const std::string folded = fold_case(question);
  std::vector<std::string_view> words = split_words(folded);
  words.resize(std::min(words.size(), kMaxComparedWords));
  std::map<int64_t, size_t> echo;
  for (const Hit& hit : hits) {
    if (hit.coverage < kFullCoverage) continue;
    const std::string text = fold_case(text_of(database, hit.row));
    echo[hit.row] = 1 + longest_shared_run(words, split_words(text));
  }
  std::ranges::stable_sort(hits, std::greater(), [&](const Hit& hit) { return echo[hit.row]; });

  if (hits.empty() || hits.front().coverage < kMinCoverage) return {};
  return hits;
}

}  // namespace kvgraft::knowledge::documents
