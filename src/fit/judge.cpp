#include "fit/judge.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "deposits/search.h"
#include "fit/differences.h"

namespace kvgraft::knowledge {
namespace {

constexpr std::string_view kJudgeTask =
    "Each pair has two requests, A and B. Say yes if both ask for the same thing, so that the "
    "answer to one is the answer to the other. Wording, language, length and background do not "
    "matter. Say no if they ask for another quantity, action or subject, reverse a direction or a "
    "comparison, or if one has a condition that changes the answer.";
constexpr std::string_view kJudgedPairs =
#include "embedded/judge.txt.inc"
    ;

/// Of each question, once the sentences that both have are gone.
constexpr size_t kMostJudgedBytes = 2048;

/// Odds on the sentences this far below or above what is needed spare the look at their words.
constexpr double kFirmNo = 0.5;
constexpr double kFirmYes = 4;
/// One order seldom says yes more firmly than the other by this much.
constexpr double kWidestGap = 8;

/// Between the odds of both orders: the lower at a `lean` of 0, and the higher at 1. The second
/// order is spared if it would hardly lift them above `floor`.
double odds_in_both_orders(Reader& reader, std::string_view one, std::string_view other,
                           double floor, double lean) {
  const auto odds = [&](std::string_view first, std::string_view second) {
    Dialogue dialogue = judge_dialogue();
    dialogue.opening += fmt::format("A: {}\nB: {}\nSame intent:", first, second);
    return reader.odds_of_yes(dialogue);
  };
  const double first = odds(one, other);
  if (first + lean * kWidestGap <= floor) return first;
  const auto [lower, higher] = std::minmax({first, odds(other, one)});
  return std::isfinite(lower) ? std::lerp(lower, higher, lean) : lower;
}

/// Something that holds of one request or not, and that a verdict on a pair overlooks.
struct Trait {
  std::string_view label;
  std::string_view claim;
  std::vector<std::pair<std::string_view, bool>> examples;

  double odds(Reader& reader, std::string_view request) const {
    Dialogue dialogue = judge_dialogue();
    for (const auto& [example, holds] : examples)
      dialogue.opening +=
          fmt::format("{}: {}\n{}: {}\n\n", label, example, claim, holds ? "yes" : "no");
    dialogue.shared_opening = dialogue.opening.size();
    dialogue.opening += fmt::format("{}: {}\n{}:", label, collapse_spaces(request), claim);
    return reader.odds_of_yes(dialogue);
  }
};

/// Whether `yes` is a yes, and clearly so beside the no.
bool are_opposed(double no, double yes) { return no < 0 && yes > std::max(no + 1, 0.0); }

}  // namespace

// A small model judges far better when it goes on with a list of its own than when it is asked.
Dialogue judge_dialogue() {
  const std::string pairs = fmt::format("{}\n\n", trim(kJudgedPairs));
  return {.messages = {from_system(kJudgeTask), from_user("Judge each pair.")},
          .opening = pairs,
          .shared_opening = pairs.size()};
}

double odds_of_the_same(Reader& reader, std::string_view asked, std::string_view restated,
                        std::optional<double> needed, double lean) {
  const std::string one = without_sentences_of(restated, asked);
  const std::string other = without_sentences_of(asked, restated);
  if (std::max(one.size(), other.size()) > kMostJudgedBytes) return -HUGE_VAL;
  const double floor = needed.value_or(-HUGE_VAL) - kFirmNo;
  const double whole = odds_in_both_orders(reader, one, other, floor, lean);
  if (whole <= floor || whole > needed.value_or(HUGE_VAL) + kFirmYes) return whole;
  const std::string less_of_one = without_phrases_of(other, one);
  const std::string less_of_other = without_phrases_of(one, other);
  if (less_of_one == one && less_of_other == other) return whole;
  const double still_needed = 2 * needed.value_or(-HUGE_VAL) - whole;
  return (whole + odds_in_both_orders(reader, less_of_one, less_of_other, still_needed, lean)) / 2;
}

double bias_towards_yes(std::string_view asked, std::string_view restated) {
  return kBiasOfSharedWords * deposits::overlap(asked, restated);
}

// The threshold is for texts that share no words. A passage shares most of an answer's.
bool Judge::agrees(const Dialogue& dialogue, double doubt) const {
  return reader->odds_of_yes(dialogue) > threshold + 0.75 * kBiasOfSharedWords * (1 + 2 * doubt);
}

bool Judge::finds_the_same(std::string_view asked, std::string_view restated, bool is_text) const {
  // A text also answers a question that is put more narrowly than its own, and then one order says
  // yes far more firmly. So may a trap's, but that shares most of its words.
  const double lean = is_text ? std::min(0.5, 1 - deposits::overlap(asked, restated)) : 0;
  const double least = threshold + bias_towards_yes(asked, restated);
  return odds_of_the_same(*reader, asked, restated, least, lean) > least;
}

bool Judge::finds_a_follow_up(std::string_view earlier, std::string_view message,
                              std::string_view restated) const {
  // A message that leaves out most of a question never reads quite like it.
  constexpr double kAllowance = 4;
  const double least = threshold - kAllowance;
  const std::string asked = fmt::format("[Earlier: {}] {}", earlier, message);
  return asked.size() <= kMostJudgedBytes &&
         odds_in_both_orders(*reader, without_sentences_of(restated, asked),
                             without_sentences_of(asked, restated), least, 0) > least;
}

bool Judge::finds_another_kind(std::string_view asked, std::string_view restated,
                               bool is_a_number) const {
  const Trait number{"Q",
                     "The answer is a number",
                     {{"Which trains stop in Ulm?", false},
                      {"How heavy is the parcel?", true},
                      {"fuel used Lyon depot", true},
                      {"Who sold most?", false},
                      {"what is the price of the cheapest room", true}}};
  const double sign = is_a_number ? 1 : -1;
  // "Which year" is answered by a number too, so the two questions must differ as well.
  const double odds = sign * number.odds(*reader, asked);
  return odds < 0 && are_opposed(odds, sign * number.odds(*reader, restated));
}

bool Judge::finds_one_an_order(std::string_view asked, std::string_view restated) const {
  const Trait inquiry{"Text",
                      "It asks for information",
                      {{"Start the pump in hall 2", false},
                       {"läuft die Pumpe noch", true},
                       {"Show me last week's orders", true},
                       {"水泵关了吗", true},
                       {"die Schranke bitte öffnen", false},
                       {"Spell the name backwards", true},
                       {"sind die Schranken offen", true},
                       {"把合同发给王伟", false},
                       {"can you book the room for me?", false},
                       {"how warm is the cold store", true},
                       {"Band 2 langsamer", false},
                       {"lock the gate", false},
                       {"给仓库上锁", false}}};
  const auto [lower, higher] =
      std::minmax({inquiry.odds(*reader, asked), inquiry.odds(*reader, restated)});
  return are_opposed(lower, higher);
}

}  // namespace kvgraft::knowledge
