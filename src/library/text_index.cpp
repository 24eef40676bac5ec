#include "library/text_index.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <unordered_map>

#include "base/text.h"
#include "library/terms.h"

namespace kvgraft::knowledge {
namespace {

constexpr size_t kMaxQuestionWords = 64;
constexpr size_t kMaxNameBytes = 128;
constexpr size_t kMaxNamedRows = 8;
/// A term is very common if it is in more rows than this, and in more than 3% of all.
constexpr size_t kCommonRows = 2048;
/// In an index of a few rows, a word that is in one of them would count for next to nothing
/// beside a word that is in none. So we pretend that there are this many more rows.
constexpr double kPriorRows = 16;

/// How many of those rows hold a word. In every language the short words are the common ones, and
/// this stands in for a list of them.
double prior_rows_with(std::string_view word, size_t terms) {
  if (terms > 2 || std::ranges::any_of(word, is_digit)) return 0.5;
  return kPriorRows / 2 / static_cast<double>(terms);
}

// BM25's usual constants.
constexpr double kSaturation = 1.2;
constexpr double kLengthWeight = 0.75;
/// A text shorter than this is no better for it, or any stray line would beat a paragraph.
constexpr size_t kShortText = 384;
constexpr double kPairWeight = 0.2;
constexpr double kTitleWeight = 0.2;
/// Words in a row are compared by this many characters, which leaves out most endings.
constexpr size_t kStemLetters = 5;
constexpr size_t kFewestPhraseWords = 4;

/// The same for "git-stash" and "Git stash".
std::string name_term(std::span<const std::string> words) {
  return std::string(truncate_utf8(fmt::format("={}", fmt::join(words, "")), kMaxNameBytes));
}

std::string pair_of(std::string_view first, std::string_view second) {
  std::string pair;
  for (const std::string_view word : {first, second}) {
    size_t end = 0;
    for (size_t i = 0; i < kStemLetters && end < word.size(); ++i) next_character(word, end);
    pair.append(word.substr(0, end)).push_back(' ');
  }
  return pair;
}

/// How often each term, name and pair of words occurs. The three never look alike.
class Counts {
 public:
  void add_title(std::string_view title) {
    for (const std::string_view line : split_lines(title)) {
      const std::vector<std::string> words = search_words(line);
      add_terms(words);
      if (!words.empty()) ++counts_[name_term(words)];
    }
  }

  void add_terms(std::span<const std::string> words) {
    for (const std::string& word : words) {
      for (std::string& term : terms_of(word)) ++counts_[std::move(term)];
    }
  }

  void add_pairs(std::span<const std::string> words) {
    for (size_t i = 1; i < words.size(); ++i) ++counts_[pair_of(words[i - 1], words[i])];
  }

  double of(const std::string& term) const {
    const auto found = counts_.find(term);
    return found == counts_.end() ? 0 : found->second;
  }

  std::string joined() const {
    std::string text;
    for (const auto& [term, count] : counts_) text.append(term).push_back(' ');
    return text;
  }

 private:
  std::unordered_map<std::string, int> counts_;
};

std::string indexed_terms(std::string_view title, std::string_view text) {
  Counts counts;
  counts.add_title(title);
  counts.add_terms(search_words(text));
  return counts.joined();
}

}  // namespace

std::string TextIndex::schema(std::string_view table) {
  return fmt::format(
      "CREATE VIRTUAL TABLE {0} USING fts5(terms, content='', detail=none, columnsize=0, "
      "tokenize=\"ascii tokenchars '_='\");"
      "INSERT INTO {0}({0}, rank) VALUES ('secure-delete', 1);",
      table);
}

void TextIndex::insert(int64_t row, std::string_view title, std::string_view text) {
  database_.run(fmt::format("INSERT INTO {}(rowid, terms) VALUES (?, ?)", table_), row,
                indexed_terms(title, text));
}

void TextIndex::erase(int64_t row, std::string_view title, std::string_view text) {
  database_.run(fmt::format("INSERT INTO {0}({0}, rowid, terms) VALUES ('delete', ?, ?)", table_),
                row, indexed_terms(title, text));
}

void TextIndex::clear() {
  database_.run(fmt::format("INSERT INTO {0}({0}) VALUES ('delete-all')", table_));
}

std::vector<Hit> TextIndex::search(std::string_view question, size_t rows, size_t limit) {
  return WordSearch(*this, question, rows).best(limit);
}

std::vector<int64_t> TextIndex::rows_with(std::string_view term, size_t limit) {
  const std::string sql = fmt::format("SELECT rowid FROM {0} WHERE {0} MATCH ?", table_);
  std::vector<int64_t> rows;
  // In quotes, a term is never FTS5's syntax.
  auto found = database_.query(sql, fmt::format("\"{}\"", term));
  while (rows.size() < limit && found.step()) rows.push_back(found.integer(0));
  return rows;
}

WordSearch::WordSearch(TextIndex index, std::string_view question, size_t rows,
                       const std::function<bool(int64_t)>& accept) {
  std::vector<std::string> words = search_words(question);
  words.resize(std::min(words.size(), kMaxQuestionWords));
  if (words.empty()) return;
  const auto all = static_cast<double>(rows);
  // Among the few rows that `accept` may take, a common term can be the one that matters.
  const size_t most_rows = accept ? SIZE_MAX : std::max(kCommonRows, rows / 32);

  // A long word has many terms. It counts for more than a short one, but not by as much.
  std::map<std::string, double> shares;
  std::map<std::string, double> priors;
  for (const std::string& word : words) {
    const std::vector<std::string> terms = terms_of(word);
    for (const std::string& term : terms) {
      shares[term] = std::max(shares[term], 1 / std::sqrt(static_cast<double>(terms.size())));
      priors.try_emplace(term, prior_rows_with(word, terms.size()));
    }
  }

  std::vector<double> covered;  // By row.
  double counted_mass = 0;
  const auto count = [&](std::span<const int64_t> holders, double weight) {
    if (!holders.empty()) covered.resize(std::max<size_t>(covered.size(), holders.back() + 1));
    for (const int64_t row : holders) covered[row] += weight;
    counted_mass += weight;
  };
  std::vector<std::pair<std::vector<int64_t>, double>> common;
  for (auto& [term, weight] : shares) {
    std::vector<int64_t> holders = index.rows_with(term, most_rows);
    const bool is_common = holders.size() == most_rows;
    auto frequency = static_cast<double>(holders.size());
    if (is_common) frequency *= std::max(1.0, all / static_cast<double>(holders.back()));
    weight *= std::log((std::max(all, frequency) + kPriorRows) / (frequency + priors.at(term)));
    terms_.push_back({term, weight});
    mass_ += weight;
    is_common ? void(common.emplace_back(std::move(holders), weight)) : count(holders, weight);
  }
  // Only the first rows of a common term are known, and would have an unfair lead.
  if (covered.empty()) {
    for (const auto& [holders, weight] : common) count(holders, weight);
  }
  for (int64_t row = 0; row < std::ssize(covered); ++row) {
    if (covered[row] > 0 && (!accept || accept(row))) {
      hits_.push_back({row, covered[row] / counted_mass});
    }
  }

  name_ = name_term(words);
  for (const int64_t row : index.rows_with(name_, most_rows)) {
    if (named_.size() < kMaxNamedRows && (!accept || accept(row))) named_.push_back(row);
  }
  for (const std::string& word : words) {
    double& weight = weights_.emplace_back();
    for (const std::string& term : terms_of(word)) weight += shares.at(term);
  }
  for (size_t i = 1; i < words.size(); ++i) {
    pairs_.push_back({pair_of(words[i - 1], words[i]), (weights_[i - 1] + weights_[i]) / 2});
  }
}

std::vector<Hit> WordSearch::best(size_t limit) const {
  std::vector<Hit> hits(std::min(hits_.size(), limit));
  std::ranges::partial_sort_copy(hits_, hits, [](const Hit& a, const Hit& b) {
    return a.coverage != b.coverage ? a.coverage > b.coverage : a.row < b.row;
  });
  std::erase_if(hits, [&](const Hit& hit) { return std::ranges::count(named_, hit.row) > 0; });
  for (size_t i = 0; i < named_.size(); ++i) hits.insert(hits.begin() + i, {named_[i], 1});
  hits.resize(std::min(hits.size(), limit));
  return hits;
}

std::vector<WordSearch::Match> WordSearch::match(std::span<const Text> texts) const {
  const auto size_of = [](std::string_view text) {
    return static_cast<double>(std::max(text.size(), kShortText));
  };
  double bytes = 0;
  for (const Text& text : texts) bytes += size_of(text.text);
  std::vector<Match> matches;
  for (const auto& [title, text] : texts) {
    Counts in_title;
    in_title.add_title(title);
    Counts in_text;
    const std::vector<std::string> words = search_words(text);
    in_text.add_terms(words);
    in_text.add_pairs(words);

    const double length = size_of(text) * static_cast<double>(texts.size()) / bytes;
    const double damping = kSaturation * (1 - kLengthWeight + kLengthWeight * length);
    Match& match = matches.emplace_back(Match{.is_name = in_title.of(name_) > 0});
    for (const auto& [term, weight] : terms_) {
      const double count = in_title.of(term) + in_text.of(term);
      if (count == 0) continue;
      match.coverage += weight / mass_;
      match.score += weight / mass_ * count * (kSaturation + 1) / (count + damping);
      if (in_title.of(term) > 0) match.in_title += weight / mass_;
    }
    match.score += kTitleWeight * match.in_title;
    for (const auto& [pair, weight] : pairs_) {
      if (in_text.of(pair) > 0) match.score += kPairWeight * weight / mass_;
    }
    match.phrase = longest_phrase(words);
  }
  return matches;
}

double WordSearch::longest_phrase(std::span<const std::string> words) const {
  // For each of the question's pairs, the length of the shared run that ends with it here.
  std::vector<size_t> runs(pairs_.size());
  double most = 0;
  for (size_t i = 1; i < words.size(); ++i) {
    const std::string pair = pair_of(words[i - 1], words[i]);
    for (size_t j = runs.size(); j-- > 0;) {
      runs[j] = pairs_[j].text == pair ? 1 + (j > 0 ? runs[j - 1] : 0) : 0;
      if (runs[j] + 1 < kFewestPhraseWords) continue;
      const auto run = std::span(weights_).subspan(j + 1 - runs[j], runs[j] + 1);
      most = std::max(most, std::accumulate(run.begin(), run.end(), 0.0));
    }
  }
  return most > 0 ? most / std::accumulate(weights_.begin(), weights_.end(), 0.0) : 0;
}

}  // namespace kvgraft::knowledge
