#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "deposits/deposit.h"
#include "library/library.h"
#include "library/retriever.h"

/// The table `wordings`, by which deposits are found. It has a row for each deposit's own question,
/// at position 0, and for each that was confirmed. All of it is derived from the content.
namespace kvgraft::knowledge::deposits {

inline constexpr Indexes kWordingIndexes{"solution_index", "wording_vectors",
                                         engine::Encoder::Role::Query};

/// Adds the row, or brings it up to date. Returns whether it had to, and with `dry_run` only that.
bool index_wording(Library& library, const Deposit& deposit, int64_t position,
                   std::string_view question, std::string_view pattern, bool dry_run = false);
/// Removes an entry's rows from position `first` to `last`.
void unindex_wordings(Library& library, int64_t entry, int64_t first, int64_t last);

/// The rows whose questions have the same canonical form, newest first.
std::vector<int64_t> rows_like(Library& library, std::string_view question);
/// The rows that share their canonical form with another deposit's, or did.
std::vector<int64_t> rows_with_namesakes(Library& library, size_t limit);
/// The rows that begin and end like this question, before their first value and after their last.
/// Those that share more come first.
std::vector<int64_t> rows_with_same_ends(Library& library, std::string_view question, size_t limit);

/// A question without the mark that closes it.
std::string_view without_closing_mark(std::string_view question);

}  // namespace kvgraft::knowledge::deposits
