#pragma once

#include <string_view>
#include <vector>

#include "library/text_index.h"

namespace kvgraft::knowledge::documents {

/// Rows of the table `paragraphs`, best first, enough to find `passages` different ones among them.
/// Empty if none is about the question.
std::vector<Hit> rank_paragraphs(sqlite::Database& database, TextIndex& index,
                                 std::string_view question, size_t passages);

}  // namespace kvgraft::knowledge::documents
