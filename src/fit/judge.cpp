#include "fit/judge.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "deposits/search.h"
#include "library/terms.h"

namespace kvgraft::knowledge {
namespace {

constexpr std::string_view kJudgeTask =
    "Each pair has two requests, A and B. Say yes if both ask for the same thing, so that the "
    "answer "
    "to one is the answer to the other. Wording, language, length and background do not matter. "
    "Say "
    "no if they ask for another quantity, action or subject, reverse a direction or a comparison, "
    "or "
    "if one has a condition that changes the answer.";
constexpr std::string_view kJudgedPairs =
#include "embedded/judge.txt.inc"
    ;

/// Of each question, once the sentences that both have are gone.
constexpr size_t kMostJudgedBytes = 2048;

/// A model finds two long texts alike if most of them is. So it is shown only the sentences that
/// differ, and the last of each, which mostly holds what is asked.
std::string without_sentences_of(std::string_view other, std::string_view text) {
  std::vector<std::string> sentences = sentences_of(text);
  const std::vector<std::string> theirs = sentences_of(other);
  if (sentences.empty() || std::ranges::is_permutation(sentences, theirs))
    return collapse_spaces(text);
  const std::string last = sentences.back();
  sentences.pop_back();
  std::erase_if(sentences,
                [&](const std::string& one) { return std::ranges::count(theirs, one) > 0; });
  sentences.push_back(last);
  return fmt::format("{}", fmt::join(sentences, " "));
}

}  // namespace

// A small model judges far better when it goes on with a list of its own than when it is asked.
Dialogue judge_dialogue() {
  const std::string pairs = fmt::format("{}\n\n", trim(kJudgedPairs));
  return {.messages = {from_system(kJudgeTask), from_user("Judge each pair.")},
          .opening = pairs,
          .shared_opening = pairs.size()};
}

double odds_of_the_same(Reader& reader, std::string_view asked, std::string_view restated,
                        double floor) {
  const std::string one = without_sentences_of(restated, asked);
  const std::string other = without_sentences_of(asked, restated);
  if (std::max(one.size(), other.size()) > kMostJudgedBytes) return -HUGE_VAL;
  const auto odds = [&](std::string_view first, std::string_view second) {
    Dialogue dialogue = judge_dialogue();
    dialogue.opening += fmt::format("A: {}\nB: {}\nSame intent:", first, second);
    return reader.odds_of_yes(dialogue);
  };
  const double first = odds(one, other);
  return first <= floor ? first : std::min(first, odds(other, one));
}

double bias_towards_yes(std::string_view asked, std::string_view restated) {
  return kBiasOfSharedWords * deposits::overlap(asked, restated);
}

bool Judge::finds_the_same(std::string_view asked, std::string_view restated) const {
  const double least = threshold + bias_towards_yes(asked, restated);
  return odds_of_the_same(*reader, asked, restated, least) > least;
}

bool Judge::finds_another_kind(std::string_view asked, std::string_view restated,
                               bool is_a_number) const {
  constexpr std::string_view kKinds =
      "Q: Which trains stop in Ulm?\nThe answer is a number: no\n\n"
      "Q: How heavy is the parcel?\nThe answer is a number: yes\n\n"
      "Q: fuel used Lyon depot\nThe answer is a number: yes\n\n"
      "Q: Who sold most?\nThe answer is a number: no\n\n"
      "Q: what is the price of the cheapest room\nThe answer is a number: yes\n\n";
  const auto odds_of_its_kind = [&](std::string_view question) {
    Dialogue dialogue = judge_dialogue();
    dialogue.shared_opening = dialogue.opening.append(kKinds).size();
    dialogue.opening += fmt::format("Q: {}\nThe answer is a number:", collapse_spaces(question));
    return (is_a_number ? 1 : -1) * reader->odds_of_yes(dialogue);
  };
  // "Which year" is answered by a number too, so the two questions must differ as well.
  const double odds = odds_of_its_kind(asked);
  return odds < 0 && odds_of_its_kind(restated) > std::max(odds + 1, 0.0);
}

}  // namespace kvgraft::knowledge
