#pragma once

#include <array>
#include <span>

#include "deposits/kind.h"
#include "documents/documents.h"

namespace kvgraft::knowledge {

/// The kinds of entry that every Library is opened with.
inline std::span<const Kind> all_kinds() {
  static const std::array kKinds = {deposits::kind(), documents::kind()};
  return kKinds;
}

}  // namespace kvgraft::knowledge
