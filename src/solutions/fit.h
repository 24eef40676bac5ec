#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "solutions/dataset.h"
#include "solutions/meanings.h"
#include "solutions/pairing.h"
#include "solutions/solution.h"

namespace kvgraft::knowledge {

struct Fit {
  /// Empty if it does not fit. With several, the deposit may be used only if all give one answer.
  std::vector<Pairing> pairings;
  std::string objection;  ///< Why it does not fit, as a clause.

  explicit operator bool() const { return !pairings.empty(); }
};

/// Decides whether a deposit answers one question. It runs no program and no language model.
///
/// Similarity cannot decide this: a problem that needs another formula is usually nearer to a
/// deposit than a true rewording is. So each difference between the two must be accounted for.
class Judge {
 public:
  Judge(std::string_view question, Meanings& meanings, Limits limits)
      : question_(question), meanings_(meanings), limits_(std::move(limits)) {}

  /// Fits if the question has the candidate's wording with other values. It needs no embedder.
  Fit same_wording(const Candidate& candidate);

  /// Fits if the question asks the same in other words. `others` may hold further wordings of the
  /// same program or query, which show what words make no difference to it. Unless `thorough`,
  /// only words are compared, which is quick.
  Fit other_words(const Candidate& candidate, std::span<const Candidate> others, bool thorough);

  /// Pairs the values on a person's word that the question is the candidate's.
  Fit confirmed(const Candidate& candidate);

  /// Whether the question is one that was rejected for the deposit, or nearer to that than to it.
  bool is_near_a_rejection(const Candidate& candidate);

 private:
  struct Pair {
    Question known;
    Question asked;
  };
  /// Nothing if the question lacks a value for one of the deposit's text parameters.
  std::optional<Pair> prepare(const Candidate& candidate);
  Dataset* dataset_of(const Solution& solution);

  std::string question_;
  Meanings& meanings_;
  Limits limits_;
  std::map<std::string, std::unique_ptr<Dataset>> datasets_;
};

}  // namespace kvgraft::knowledge
