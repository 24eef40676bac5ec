#include "documents/ranking.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "library/words.h"

namespace kvgraft::knowledge::documents {
namespace {

/// How one kind of evidence counts.
struct Scale {
  double neutral;  ///< The value at which it speaks neither for a paragraph nor against it.
  double weight;   ///< Of each unit beyond that, as log odds.

  double operator()(std::optional<double> value) const {
    return value ? (*value - neutral) * weight : 0;
  }
};

// bench/documents.py measures what these weights achieve.

// For ranking.
constexpr Scale kWords{0.45, 3};
constexpr Scale kWordsAlone{0.45, 10};
/// Beside prose that models have judged, data with none of the words must not pass for middling.
constexpr Scale kWordsOfData{0.45, 16};
constexpr Scale kMeaning{0.45, 7};
constexpr Scale kOpening{0.35, 4};
constexpr Scale kAnswers{-2, 0.25};
/// Most of a question, word for word, outweighs a cosine, which one sentence hardly moves.
constexpr Scale kPhrase{0.55, 20};
/// A question that is just a document's name asks for that document.
constexpr double kNameOdds = 20;
/// A list of results helps more if it is not all from one document.
constexpr double kRepeatOdds = -1.5;

// For citing.
constexpr Scale kCitedMeaning{0.49, 16};
constexpr Scale kCitedAnswers{0, 0.1};
constexpr Scale kCitedAnswersLead{3, 0.25};
constexpr double kMostAnswersLead = 8;
constexpr Scale kCitedLead{0, 2.5};
constexpr double kLeastLead = -0.1;
/// A question that shares words with a title is near in meaning even if it only has the same
/// topic, so it has to be nearer.
constexpr Scale kCitedTitle{0, -5};
constexpr double kMostInTitle = 0.3;
/// What is needed where the reranker is the only model, and where there is none.
constexpr double kMinLogit = -4;
constexpr double kMinCoverage = 0.28;
/// One year or count that happens to be in a table covers about as much as that.
constexpr double kMinCoverageOfData = 0.36;

}  // namespace

double Evidence::score() const {
  // Equal for all of the named document's paragraphs, so that its first ones lead.
  double odds = kNameOdds;
  if (!words.is_name) {
    odds = (is_data              ? kWordsOfData
            : meaning || answers ? kWords
                                 : kWordsAlone)(words.score) +
           kMeaning(meaning) + (meaning ? kOpening(opening) : 0) + kAnswers(answers) +
           std::max(0.0, kPhrase(words.phrase));
  }
  odds += kRepeatOdds * std::sqrt(repeats);
  // Like a logistic curve, but without exp, whose last bit differs between machines.
  return 0.5 + 0.5 * odds / (2 + std::abs(odds));
}

bool Evidence::is_relevant() const {
  if (words.is_name) return true;
  if (is_data && words.coverage >= kMinCoverageOfData) return true;
  if (!meaning && !is_data) return answers ? *answers >= kMinLogit : words.coverage >= kMinCoverage;
  return kCitedMeaning(std::max(meaning.value_or(0), sentence)) + kCitedAnswers(answers) +
             (answers ? kCitedAnswersLead(std::clamp(answers_lead, -1.0, kMostAnswersLead)) : 0) +
             kCitedLead(std::max(lead, kLeastLead)) +
             kCitedTitle(std::min(words.in_title, kMostInTitle)) >=
         0;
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
