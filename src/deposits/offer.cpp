#include "deposits/offer.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "deposits/edits.h"
#include "deposits/search.h"
#include "deposits/wording.h"
#include "values/answers.h"

namespace kvgraft::knowledge::deposits {
namespace {

/// What a wording is told, if that is known without a run.
std::optional<std::string> told_to(const Example& wording) {
  if (!wording.confirmed->answer.empty()) return wording.confirmed->answer;
  if (wording.pattern() != wording.question() || wording.deposit.runs_afresh()) return std::nullopt;
  return wording.deposit.told();
}

bool contradicts(const Deposit& deposit, const Example& known) {
  if (!known.confirmed) return !agree(deposit, known.deposit);
  const std::optional<std::string> told = told_to(known);
  return !told || !same_answer(*told, deposit.told());
}

bool must_yield(Library& library, const Deposit& deposit, const Example& known) {
  const Attester ours = deposit.attestation.attested_by;
  if (ours == Attester::Import) return true;
  if (known.confirmed) {
    const bool holds =
        known.confirmed->by_person && known.confirmed->stamp == known.deposit.stamp();
    return holds && (ours < Attester::Check ||
                     (ours < Attester::Person && told_to(known) && contradicts(deposit, known)));
  }
  if (ours >= known.deposit.attestation.attested_by) return false;
  // A checked program that bears a person's text out only adds a method to it.
  const bool is_spent = is_rejected(library, known.deposit, known.question());
  return ours < Attester::Check ||
         !(is_spent || (known.deposit.is(Body::Kind::Text) && agree(deposit, known.deposit)));
}

}  // namespace

Offered offer(Library& library, Deposit& deposit, const Act& act) {
  std::vector<Example> others = examples_of(library, deposit.question);
  const std::string key = deposit_key(deposit.question);
  std::erase_if(others, [&](const Example& one) {
    return one.deposit.key == key
               ? one.confirmed.has_value()
               : !differs_in_style_alone(deposit.question, one.question(), deposit.task().program);
  });
  Offered offered;
  for (const Example& known : others) {
    if (!must_yield(library, deposit, known)) continue;
    offered.outranked_by = known.deposit;
    if (known.confirmed) offered.outranked_by->correction = told_to(known).value_or("");
    return offered;
  }
  const auto is_this = [&](const Example& known) {
    return json_of(known.deposit) == json_of(deposit) && known.deposit.path == deposit.path &&
           library.history().heads(key, "").size() == 1;
  };
  if (others.size() == 1 && is_this(others[0])) {
    deposit = others[0].deposit;
    return offered;
  }
  offered.event = put(library, deposit, act);
  for (const Example& known : others) {
    const bool differs = contradicts(deposit, known);
    if (differs && !known.confirmed) offered.replaced = known.deposit;
    if (known.deposit.key == key) continue;
    if (!known.confirmed) {
      withdraw(library, known.deposit, {act.by, "superseded", offered.event});
    } else if (differs && (told_to(known) || deposit.attestation.attested_by == Attester::Person)) {
      Ruling rejection = rejection_of(deposit.question, known.deposit);
      rejection.question.clear();  // Its words go when this deposit does.
      rule(library, known.deposit, rejection, {act.by, "superseded", offered.event});
    }
  }
  return offered;
}

std::vector<Deposit> twins_of(Library& library, const Deposit& deposit) {
  std::vector<Deposit> twins;
  for (Example& one : examples_of(library, deposit.question)) {
    if (!one.confirmed && one.deposit.key != deposit.key &&
        differs_in_style_alone(deposit.question, one.question(), deposit.task().program) &&
        !is_rejected(library, one.deposit, one.question()))
      twins.push_back(std::move(one.deposit));
  }
  return twins;
}

std::vector<StoredEntry> remnants_of(Library& library, const StoredEntry& entry) try {
  std::vector<StoredEntry> remnants;
  const std::optional<Deposit> deposit = at(library, entry);
  for (const Deposit& twin : deposit ? twins_of(library, *deposit) : std::vector<Deposit>()) {
    if (agree(*deposit, twin)) remnants.push_back(library.at(twin.row));
  }
  for (const Event& event : library.history().of(entry.key)) {
    for (const Event& side : library.history().caused_by(event)) {
      const StoredEntry other = library.find_key(side.key).value();
      if (other.withdrawn && side.subject.empty()) remnants.push_back(other);
    }
  }
  return remnants;
} catch (const Error& error) {
  if (error.kind() != ErrorKind::Corrupt) throw;
  return {};  // What is damaged can still be removed.
}

}  // namespace kvgraft::knowledge::deposits
