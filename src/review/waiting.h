#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "library/session.h"
#include "review/told.h"

/// The questions and proposals that wait in this store's ledger for a person. Like questions form
/// one *topic*. A question that the library did not answer is a *miss*.
namespace kvgraft::knowledge {

inline constexpr int64_t kMostMisses = 10'000;    ///< The least recently asked make room.
inline constexpr int64_t kMostProposals = 1'000;  ///< Further ones are refused.

struct Waiting {
  std::string id;
  ReviewItem::Why why = ReviewItem::Why::Unanswered;
  Told told = Told();
  int64_t topic = 0;
  int64_t tried = 0;  ///< The history's mark when the library last failed to answer it.

  bool is_a_miss() const { return why < ReviewItem::Why::Proposed; }
};

struct Topic {
  uint64_t asked = 0;
  std::vector<Waiting> proposals;
  std::vector<Waiting> misses;  ///< The few most asked, in that order.
};

/// Counts a miss, with the guess that it got if any. A failure is only a warning.
void note_miss(Session& session, const Told& told);
/// Returns the id of the item. Throws InvalidInput if too many wait.
std::string propose(Library& library, ReviewItem::Why why, const Told& told);
/// Keeps a deposit that lost to another for a person to look at. A failure is only a warning.
void note_conflict(Library& library, const Deposit& lost, const Deposit& kept);

/// The most asked first, and then the most recent.
std::vector<Topic> waiting_topics(Library& library, size_t limit);
std::optional<Waiting> waiting_called(Library& library, std::string_view id);
/// A miss, or else nothing.
std::optional<Waiting> miss_of(Library& library, std::string_view question);

/// The question has been answered, so it is no miss, and proposals of that `answer` are done with.
void stop_waiting(Library& library, std::string_view question, std::string_view answer = "");
/// Returns how many there were.
size_t drop_proposals(Library& library, std::string_view question);
/// Drops a proposal, or all misses of a topic.
void dismiss(Library& library, const Waiting& waiting);
void note_tried(Library& library, const Waiting& waiting, int64_t mark);

}  // namespace kvgraft::knowledge
