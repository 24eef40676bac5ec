#include "documents/ranking.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "library/words.h"

namespace kvgraft::knowledge::documents {
namespace {

// bench/documents.py measures what these achieve.

/// The words' score and the cosine that speak neither for a paragraph nor against it.
constexpr double kMiddlingWords = 0.3;
constexpr double kMiddlingCosine = 0.45;
/// Weights, beside that of the words.
constexpr double kMeaningWeight = 2;
constexpr double kAnswersWeight = 0.07;
/// Most of a question, word for word, outweighs a cosine, which one sentence hardly moves.
constexpr double kPhraseWeight = 6;

/// A cited paragraph has this cosine, to which its odds and their lead over any other document's
/// add by this weight.
constexpr double kCitedCosine = 0.63;
constexpr double kLeadWeight = 0.1;
/// Those of a paragraph on something else, which stand in where there is no other document.
constexpr double kUnrelatedOdds = -1.7;
/// A judge is asked already at this share of what would be cited without one.
constexpr double kJudgedShare = 0.75;

}  // namespace

double Evidence::odds() const {
  // A question that is just a document's name asks for that document, from its first paragraph on.
  if (words.is_name) return kPhraseWeight;
  const double by_words = words.score - kMiddlingWords;
  // Where no model has a say, the words stand in for them.
  const double by_models =
      meaning || answers ? kMeaningWeight * (meaning.value_or(kMiddlingCosine) - kMiddlingCosine) +
                               kAnswersWeight * answers.value_or(0)
                         : kMeaningWeight * by_words;
  return by_words + by_models + kPhraseWeight * std::max(0.0, words.phrase - 0.5);
}

// Like a logistic curve, but without exp, whose last bit differs between machines.
double Evidence::score() const { return 0.5 + 0.5 * odds() / (1 + std::abs(odds())); }

bool Evidence::is_relevant(bool is_judged) const {
  const double share = is_judged ? kJudgedShare : 1;
  if (words.is_name) return true;
  if (!meaning) return words.score + kAnswersWeight * answers.value_or(0) >= share * kMiddlingWords;
  const double lead = odds() - std::max(rival, kUnrelatedOdds);
  return std::max(*meaning, sentence) + kLeadWeight * (odds() + lead) >= share * kCitedCosine;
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
