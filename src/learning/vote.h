#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "values/answers.h"

namespace kvgraft::knowledge {

/// A majority vote over the answers of several replies, which knows when further replies would be
/// wasted.
class Vote {
 public:
  /// A lead that chance is unlikely to give to a wrong answer.
  static constexpr size_t kConfidentLead = 3;

  explicit Vote(size_t most_replies) : remaining_(most_replies) {}

  /// A reply without an answer uses up a turn and casts no vote.
  void add(const std::optional<std::string>& answer) {
    --remaining_;
    const size_t reply = replies_++;
    if (!answer) return;
    auto same = std::ranges::find_if(
        tallies_, [&](const Tally& tally) { return same_answer(tally.answer, *answer); });
    if (same == tallies_.end()) same = tallies_.insert(same, {*answer, reply});
    ++same->votes;
    std::ranges::stable_sort(tallies_, std::greater(), &Tally::votes);
  }

  bool is_confident() const { return lead() >= kConfidentLead; }
  bool is_decided() const { return remaining_ == 0 || is_confident() || lead() > remaining_; }

  /// The first reply that gave the leading answer.
  size_t winner() const { return tallies_.empty() ? 0 : tallies_.front().first_reply; }
  size_t votes() const { return tallies_.empty() ? 0 : tallies_.front().votes; }

 private:
  struct Tally {
    std::string answer;
    size_t first_reply = 0;
    size_t votes = 0;
  };

  size_t lead() const { return votes() - (tallies_.size() > 1 ? tallies_[1].votes : 0); }

  size_t remaining_;
  size_t replies_ = 0;
  std::vector<Tally> tallies_;  // Most votes first.
};

}  // namespace kvgraft::knowledge
