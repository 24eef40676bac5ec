#pragma once

#include <string>
#include <string_view>

#include "documents/documents.h"

namespace kvgraft::knowledge::documents {

struct Quote {
  std::string text;    ///< Cut from the passage, byte for byte.
  std::string header;  ///< Of its table, with the line end, if it is a row.
  double coverage = 0;
};

/// The sentence or row of a passage, or the two in a row, that hold most of the words of a question
/// and of an answer to it, which may be empty. A word counts the more, the fewer sentences have it.
Quote quote_from(const Passage& passage, std::string_view question, std::string_view answer);

}  // namespace kvgraft::knowledge::documents
