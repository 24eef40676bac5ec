#pragma once

#include <functional>
#include <string>
#include <vector>

#include "deposits/storage.h"

/// Changes to deposits, as events. Those that write need a transaction of the caller's, and return
/// the event's id. None asks whether the change may be made; see offer.h.
namespace kvgraft::knowledge::deposits {

/// Adds or replaces the deposit for its question, which keeps its rulings. `deposit.id` suggests
/// an id; the id, key and row that it gets are written back. One that was read from the library
/// still rests on the content that it had.
std::string put(Library& library, Deposit& deposit, Act act);
/// Changes the content that stands, without giving its answer anew.
std::string amend(Library& library, const Deposit& deposit, Act act,
                  const std::function<void(Deposit&)>& change);
/// Leaves only its history.
std::string withdraw(Library& library, const Deposit& deposit, Act act);

/// Gives a person's word for what the deposit tells its question, or `for_its_code` in place of a
/// correction. That lifts a rejection of its own question, and ends any conflict over its content.
void vouch(Library& library, const Deposit& deposit, const std::string& by,
           bool for_its_code = false);
/// Puts `ruling` in place of any other on its question.
std::string rule(Library& library, const Deposit& deposit, const Ruling& ruling, Act act);

Ruling rejection_of(const std::string& question, const Deposit& deposit);

// What `kind` is made of.
std::vector<Event> events_in(const Json& content);
Shown show(const Event& event);
bool disagree(const Event& standing, const Event& other);

/// Whether two deposits tell their question the same.
bool agree(const Deposit& one, const Deposit& other);

}  // namespace kvgraft::knowledge::deposits
