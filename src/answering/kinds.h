#pragma once

#include <array>
#include <span>

#include "documents/documents.h"
#include "deposits/kind.h"

namespace kvgraft::knowledge {

/// The kinds of entry that every Library is opened with.
inline std::span<const Kind> all_kinds() {
  static const std::array kKinds = {deposits::kind(), documents::kind()};
  return kKinds;
}

}  // namespace kvgraft::knowledge
