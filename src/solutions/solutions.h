#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "library/library.h"
#include "solutions/solution.h"

namespace kvgraft::knowledge {

/// The solutions' tables in a library.
namespace solutions {

/// The VectorIndex of their wordings.
inline constexpr std::string_view kVectors = "wording_vectors";

/// What the library needs to know of solutions.
Kind kind();
/// Their tables in format 1. Later changes are the migrations of `kind`.
std::string schema();
/// The SQL that gives each wording a row of its own, with a vector.
std::string wordings_schema();

/// Adds or replaces the solution to its question, in the caller's transaction. `task.id` suggests
/// its id; the id and key that it gets are written back. Returns the owners of stale state.
std::vector<std::string> put(Library& library, Solution& solution);

struct Lookup {
  std::optional<Solution> solution;
  bool ambiguous = false;  ///< Deposits of the same canonical form have different answers.
  size_t wording = 0;      ///< That matched; see `Solution::question`.
};
/// The deposit that has this very question, or else one that differs in style alone if all those
/// agree. Confirmed wordings count, and so does a deposit's own though it has been rejected.
Lookup find(Library& library, std::string_view question);

/// Nothing if the entry is no solution, or is damaged.
std::optional<Solution> at(Library& library, const StoredEntry& entry);
std::optional<Candidate> wording_at(Library& library, int64_t row);
bool is_empty(Library& library);

/// The wordings that may differ from this question in their values alone, newest first.
std::vector<Candidate> with_same_words(Library& library, std::string_view question, size_t limit);

/// The wordings that have the most of its words, best first.
std::vector<Candidate> sharing_words(Library& library, std::string_view question, size_t limit);

/// Gives `path` to the deposits that read a file of its name and lack it. Returns how many.
size_t attach(Library& library, const std::filesystem::path& path);

/// A solver's whole effort on a task, named by a hash, can be noted as having been in vain.
void note_failure(Library& library, std::string_view attempt);
bool has_failed(Library& library, std::string_view attempt);

// What Library needs of each kind of entry.
Json content(Library& library, const StoredEntry& entry);
std::vector<std::string> put_content(Library& library, const StoredEntry& entry,
                                     const Json& content);
std::vector<std::string> owners(Library& library, const StoredEntry& entry);
std::vector<std::string> texts(Library& library, const StoredEntry& entry);
void erase(Library& library, const StoredEntry& entry);
void forget_prompts(Library& library);
/// Whether this release derives anything else from a question than what is stored.
bool has_stale_index(Library& library);
void reindex(Library& library);
std::vector<std::string> problems(Library& library);

}  // namespace solutions
}  // namespace kvgraft::knowledge
