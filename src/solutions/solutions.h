#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "library/library.h"
#include "solutions/checks.h"

namespace kvgraft::knowledge {

/// A deposit: a question, the program that passed its checks, and the evidence.
struct Solution {
  std::string id;
  std::string key;
  Task task;           ///< Its `program` is the solution; its `answer` and `test` the checks.
  std::string answer;  ///< What a repeat of the question is told.

  bool checked_by_command = false;
  std::string rung;
  std::string model;  ///< That wrote the program; empty if it came ready.
  uint64_t tokens_spent = 0;

  /// Whether the answer is what the program prints, rather than the program itself.
  bool prints_answer() const { return task.test.empty() || !task.answer.empty(); }
  /// Those that it passed when it was deposited.
  Checks checks() const;
  Source source() const;
  /// Of its state. It lasts as long as its question, program, answer and checks do.
  std::string owner() const;
};

/// Questions have the same key only if they have the same bytes, but for their line ends and the
/// space around them.
std::string solution_key(std::string_view question);

/// The inverse of `solutions::content`. Throws Corrupt if it is malformed or fails its own hashes.
Solution solution_from_json(const Json& content);

/// The solutions' tables in a library.
namespace solutions {

/// What the library needs to know of solutions.
Kind kind();
/// Their tables in format 1. Later changes are the migrations of `kind`.
std::string schema();

/// Adds or replaces the solution to its question, in the caller's transaction. `task.id` suggests
/// its id; the id and key that it gets are written back. Returns the owners of stale state.
std::vector<std::string> put(Library& library, Solution& solution);

struct Lookup {
  std::optional<Solution> solution;
  bool ambiguous = false;  ///< Deposits of the same canonical form have different answers.
};
/// The deposit of this very question, or else one that differs in style alone if all those agree.
Lookup find(Library& library, std::string_view question);

/// Nothing if the entry is no solution, or is damaged.
std::optional<std::string> question_of(Library& library, const StoredEntry& entry);

/// Those whose question differs from this one in its numbers alone, newest first.
std::vector<Solution> with_same_wording(Library& library, std::string_view question, size_t limit);

struct Similar {
  Solution solution;
  double coverage = 0;  ///< See Hit.
};
std::optional<Similar> most_similar(Library& library, std::string_view question);

/// A solver's whole effort on a task, named by a hash, can be noted as having been in vain.
void note_failure(Library& library, std::string_view attempt);
bool has_failed(Library& library, std::string_view attempt);

// What Library needs of each kind of entry.
Json content(Library& library, const StoredEntry& entry);
std::vector<std::string> put_content(Library& library, const StoredEntry& entry,
                                     const Json& content);
std::vector<std::string> owners(Library& library, const StoredEntry& entry);
void erase(Library& library, const StoredEntry& entry);
/// Whether this release derives anything else from a question than what is stored.
bool has_stale_index(Library& library);
void reindex(Library& library);
std::vector<std::string> problems(Library& library);

}  // namespace solutions
}  // namespace kvgraft::knowledge
