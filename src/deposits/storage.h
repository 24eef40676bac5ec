#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "deposits/deposit.h"
#include "deposits/rulings.h"
#include "library/library.h"

/// The deposits' tables in a library, which hold what their events add up to; see edits.h.
namespace kvgraft::knowledge::deposits {

/// Nothing if the entry is no deposit, or is damaged.
std::optional<Deposit> at(Library& library, const StoredEntry& entry);
/// Throws NotFound.
Deposit called(Library& library, std::string_view id);

/// The deposit that has this `stamp`, and one that `contradicts` it.
std::optional<Deposit> stamped(Library& library, std::string_view stamp);
std::optional<Deposit> contradicting(Library& library, std::string_view stamp);
/// Those that contradict any.
std::vector<Deposit> contradictions(Library& library, size_t limit);
std::vector<Deposit> reading(Library& library, std::string_view file_name);

/// One wording of a deposit.
struct Example {
  Deposit deposit;
  /// Nothing for the deposit's own question. If it was given for other code, it has no answer.
  std::optional<Ruling> confirmed;

  Attester rank() const {
    if (!confirmed) return deposit.attestation.attested_by;
    return confirmed->by_person ? Attester::Person : Attester::Import;
  }
  bool is_hearsay() const { return rank() < Attester::Check; }
  const std::string& question() const { return confirmed ? confirmed->question : deposit.question; }
  const std::string& pattern() const { return confirmed ? confirmed->pattern : deposit.question; }
};
/// For a row of the index. A damaged deposit is passed over with a warning.
std::optional<Example> example_at(Library& library, int64_t row);

/// Keeps `deposit.settled`, unless the deposit has changed or somebody is writing to the library.
/// It needs no transaction, and never waits.
void keep_settled(Library& library, const Deposit& deposit);

/// The words of the questions that were rejected on this machine, newest first.
std::vector<std::string> rejected_questions(Library& library, const Deposit& deposit, size_t limit);
bool is_rejected(Library& library, const Deposit& deposit, std::string_view question);

/// Keeps `deposit.path` for as long as it has this stamp, and for whenever it has it again.
void keep_path(Library& library, const Deposit& deposit);

/// A solver's whole effort on a task, named by a hash, can be noted as having been in vain.
void note_failure(Library& library, std::string_view attempt);
bool has_failed(Library& library, std::string_view attempt);

// What `kind` is made of.
Json content(Library& library, const StoredEntry& entry);
std::vector<std::string> apply(Library& library, const StoredEntry& entry,
                               std::string_view subject);
std::vector<std::string> owners(Library& library, const StoredEntry& entry);
void erase(Library& library, const StoredEntry& entry);
/// Visits each sound deposit, and returns what is wrong with the others.
std::vector<std::string> for_each(Library& library,
                                  const std::function<void(const Deposit&)>& visit);
/// Brings a deposit's rows of the index up to date; see `index_wording`.
bool index_deposit(Library& library, const Deposit& deposit, bool dry_run);

}  // namespace kvgraft::knowledge::deposits
