#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string_view>

#include "answering/replies.h"
#include "deposits/deposit.h"
#include "sandbox/sandbox.h"
#include "tables/added.h"

/// Queries that the model writes where no deposit fits.
namespace kvgraft::knowledge {

/// The added table that a question is about: the one whose names and values it has most of. There
/// is none if its `passage` is of no table, and without a passage the nearest deposit's file
/// decides. Whoever may ask can read all of such a table in its passages, so a guess shows them
/// nothing new.
std::optional<tables::AddedTable> added_table_for(Library& library, std::string_view question,
                                                  const AskOptions& options, const Source* passage,
                                                  const std::filesystem::path& nearest_file);

/// Has the model write a query on `file`, and runs it. `check` sees each one that gives rows.
/// Nothing if it reads no table, since the question is then not about the data. Throws InvalidInput
/// or NotFound if the file cannot be read.
std::optional<Attempt> guess_query(Replies& replies, const std::filesystem::path& file,
                                   const Limits& limits, std::string_view question,
                                   std::span<const Message> history, std::span<const Deposit> near,
                                   const std::function<void(Attempt&)>& check);

}  // namespace kvgraft::knowledge
