#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "deposits/storage.h"

/// Disagreements within the library itself, which every machine that shares it sees alike.
namespace kvgraft::knowledge {

struct Conflict {
  enum class Kind {
    Rival,          ///< An event that was made without knowing of the one that stands.
    Twin,           ///< A question that another deposit answers otherwise.
    Contradiction,  ///< A person's answer that a program or query does not give.
  };

  Kind kind = Kind::Rival;
  Event event = Event();  ///< That gave the item's answer.
  ReviewItem item = ReviewItem();
};

/// Up to `limit` of each kind.
std::vector<Conflict> conflicts(Library& library, size_t limit);
std::optional<Conflict> conflict_called(Library& library, std::string_view id);

/// Keeps the item's answer, or else what it conflicts with. It needs a transaction of the caller's.
Feedback settle(Library& library, const Conflict& conflict, bool keep, const std::string& by);

/// Whether someone of the same rank answers this question otherwise.
bool is_disputed(Library& library, const deposits::Example& example);

/// Such as `alice's answer "12" in postage`.
std::string describe_answer(const Deposit& deposit);

}  // namespace kvgraft::knowledge
