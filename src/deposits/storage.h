#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "deposits/deposit.h"
#include "deposits/rulings.h"
#include "library/library.h"

/// The deposits' tables in a library. Functions that write need a transaction of the caller's.
namespace kvgraft::knowledge::deposits {

/// Adds or replaces the deposit for its question, which keeps its rulings. `deposit.id` suggests
/// an id; the id, key and row that it gets are written back. Returns the owners of stale state.
std::vector<std::string> put(Library& library, Deposit& deposit);

/// Nothing if the entry is no deposit, or is damaged.
std::optional<Deposit> at(Library& library, const StoredEntry& entry);
/// Throws NotFound.
Deposit called(Library& library, std::string_view id);

/// One wording of a deposit.
struct Example {
  Deposit deposit;
  std::optional<Ruling> confirmed;  ///< Nothing for the deposit's own question.

  const std::string& question() const { return confirmed ? confirmed->question : deposit.question; }
  const std::string& pattern() const { return confirmed ? confirmed->pattern : deposit.question; }
};
/// For a row of the index. A damaged deposit is passed over with a warning.
std::optional<Example> example_at(Library& library, int64_t row);

/// Keeps `deposit.settled`, unless the deposit has changed or somebody is writing to the library.
/// It needs no transaction, and never waits.
void keep_settled(Library& library, const Deposit& deposit);

std::vector<Ruling> rulings_of(Library& library, int64_t entry);
/// The words of the questions that were rejected on this machine, newest first.
std::vector<std::string> rejected_questions(Library& library, const Deposit& deposit, size_t limit);
bool is_rejected(Library& library, const Deposit& deposit, std::string_view question);
/// Puts `ruling` in place of any other on its question, and dates it.
void rule(Library& library, const Deposit& deposit, Ruling ruling);

/// Gives `path` to the deposits that read a file of its name and lack it. Returns how many.
size_t attach(Library& library, const std::filesystem::path& path);

/// A solver's whole effort on a task, named by a hash, can be noted as having been in vain.
void note_failure(Library& library, std::string_view attempt);
bool has_failed(Library& library, std::string_view attempt);

// What `kind` is made of.
Json content(Library& library, const StoredEntry& entry);
std::vector<std::string> put_content(Library& library, const StoredEntry& entry,
                                     const Json& content);
std::vector<std::string> owners(Library& library, const StoredEntry& entry);
void erase(Library& library, const StoredEntry& entry);
/// Visits each sound deposit, and returns what is wrong with the others.
std::vector<std::string> for_each(Library& library,
                                  const std::function<void(const Deposit&)>& visit);
/// Brings a deposit's rows of the index up to date; see `index_wording`.
bool index_deposit(Library& library, const Deposit& deposit, bool dry_run);

}  // namespace kvgraft::knowledge::deposits
