#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "documents/documents.h"
#include "library/session.h"

namespace kvgraft::knowledge::documents {

struct Routed {
  std::vector<Passage> passages;         ///< Best first; empty to abstain.
  std::vector<std::string> explanation;  ///< As in Route.
  bool needs_a_judge = false;            ///< They match too weakly to be cited without one.
  std::optional<Passage>
      spare;  ///< The next best, if it matches well, should a judge drop them all.
};

/// Up to `count` passages to answer a question from. After earlier turns, a question that brings no
/// subject of its own stays with their document. Small talk gets none. `within` is as in Query.
Routed route(Session& session, std::string_view question, std::span<const Message> history,
             std::string_view within, size_t count);

}  // namespace kvgraft::knowledge::documents
