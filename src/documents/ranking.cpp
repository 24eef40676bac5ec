#include "documents/ranking.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "library/words.h"

namespace kvgraft::knowledge::documents {
namespace {

// bench/documents.py measures what these achieve.

/// Weights, beside that of the words.
constexpr double kMeaningWeight = 3;
constexpr double kAnswersWeight = 0.05;
/// Most of a question, word for word, outweighs a cosine, which one sentence hardly moves.
constexpr double kPhraseWeight = 6;

/// What a cited paragraph has of the evidence, or of the words where no cosine is known.
constexpr double kCited = 3.1;
constexpr double kCitedWords = 0.28;
/// The reranker's lead over any other document counts from a middling one on.
constexpr double kLeadWeight = 0.1;
constexpr double kMiddlingLead = 4;
/// A judge is asked already at this share of what would be cited without one.
constexpr double kJudgedShare = 0.75;

}  // namespace

double Evidence::weight() const {
  // A question that is just a document's name asks for that document, from its first paragraph on.
  if (words.is_name) return 2 * kPhraseWeight;
  return words.score + kMeaningWeight * meaning.value_or(words.score) +
         kAnswersWeight * answers.value_or(0) + kPhraseWeight * std::max(0.0, words.phrase - 0.5);
}

// Like a logistic curve, but without exp, whose last bit differs between machines.
double Evidence::score() const {
  const double odds = weight() - kCited / 2;
  return 0.5 + 0.5 * odds / (1 + std::abs(odds));
}

bool Evidence::is_relevant(bool is_judged) const {
  const double share = is_judged ? kJudgedShare : 1;
  if (words.is_name) return true;
  if (!meaning) return words.coverage + kLeadWeight * answers.value_or(0) >= share * kCitedWords;
  // A question that shares words with a title is near in meaning even if it only has its topic.
  const double nearness = std::max(*meaning, sentence) - words.in_title;
  const double lead = answers ? *answers - rival - kMiddlingLead : 0;
  return weight() + kMeaningWeight * nearness + kLeadWeight * lead >= share * kCited;
}

double Evidence::doubt() const {
  return meaning ? 0 : std::max(0.0, 2 - words.coverage / kCitedWords);
}

std::string Evidence::describe() const {
  std::string text = fmt::format("covers {:.0f}% of its words", 100 * words.coverage);
  if (words.is_name) text += ", has it as its name";
  if (meaning) text += fmt::format(", has a cosine of {:.2f}", std::max(*meaning, sentence));
  if (answers) text += fmt::format(", is reranked at {:+.1f}", *answers);
  return text;
}

bool is_data(std::string_view text) {
  const std::vector<std::string_view> words = split_words(text);
  const auto numbers = std::ranges::count_if(
      words, [](std::string_view word) { return std::ranges::any_of(word, is_digit); });
  return 3 * numbers > std::ssize(words);
}

}  // namespace kvgraft::knowledge::documents
