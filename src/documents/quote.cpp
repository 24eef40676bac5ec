#include "documents/quote.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "base/text.h"
#include "documents/tables.h"
#include "library/terms.h"
#include "library/words.h"

namespace kvgraft::knowledge::documents {
namespace {

/// The share of the words that each further sentence must add.
constexpr double kWorthASentence = 0.05;
constexpr ptrdiff_t kMostSentences = 3;

struct Sentence {
  std::string_view text;
  std::set<std::string> terms;
};

std::set<std::string> terms_in(std::string_view text) {
  std::set<std::string> terms;
  for (const std::string& word : search_words(text)) {
    for (std::string& term : terms_of(word)) terms.insert(std::move(term));
  }
  return terms;
}

/// A heading, a question or a lead-in answers nothing, and lends its words to what follows it.
std::vector<Sentence> sentences_in(std::string_view text, std::string_view title,
                                   std::span<const Table> tables) {
  std::vector<Sentence> sentences;
  const auto add = [&](std::string_view part) {
    if (has_words(part)) sentences.push_back({trim(part), terms_in(part)});
  };
  const auto add_prose = [&](std::string_view prose) {
    const char* lead = prose.data();
    for (const std::string_view part : sentences_as_written(prose)) {
      const bool leads = part.starts_with('#') || title.ends_with(part) || part.ends_with(':') ||
                         part.ends_with('?') || part.ends_with("？");
      const char* end = part.data() + part.size();
      if (!leads) sentences.push_back({part, terms_in({std::exchange(lead, end), end})});
    }
  };
  size_t at = 0;
  for (const Table& table : tables) {
    add_prose(text.substr(at, table.begin - at));
    std::ranges::for_each(split_lines(text.substr(table.body, table.end - table.body)), add);
    at = table.end;
  }
  add_prose(text.substr(at));
  if (sentences.empty()) sentences.push_back({trim(text), terms_in(text)});
  return sentences;
}

}  // namespace

Quote quote_from(const Passage& passage, std::string_view question, std::string_view answer) {
  const std::string_view shown = passage.source.text;
  const std::string_view text = shown.substr(passage.text_begin);
  const std::vector<Table> tables = find_tables(passage.source.name, text);
  const std::vector<Sentence> sentences = sentences_in(text, split_lines(shown).front(), tables);

  std::map<std::string, double> weights;
  for (const std::string_view asked : {question, answer}) {
    std::map<std::string, double> rarities;
    double sum = 0;
    for (const std::string& term : terms_in(asked)) {
      const auto holders = static_cast<double>(std::ranges::count_if(
          sentences, [&](const Sentence& sentence) { return sentence.terms.contains(term); }));
      sum += rarities[term] = std::log(static_cast<double>(sentences.size() + 1) / (holders + 0.5));
    }
    for (const auto& [term, rarity] : rarities) weights[term] += rarity / sum;
  }

  Quote best{.coverage = -1};
  for (auto first = sentences.begin(); first != sentences.end(); ++first) {
    std::set<std::string> held;
    for (auto last = first; last != sentences.end() && last - first < kMostSentences; ++last) {
      held.insert(last->terms.begin(), last->terms.end());
      double coverage = -kWorthASentence * static_cast<double>(last - first);
      for (const auto& [term, weight] : weights) coverage += held.contains(term) ? weight : 0;
      if (coverage <= best.coverage) continue;
      best = {{first->text.begin(), last->text.end()},
              std::string(header_before(text, tables, first->text.data() - text.data())),
              coverage};
    }
  }
  return best;
}

}  // namespace kvgraft::knowledge::documents
