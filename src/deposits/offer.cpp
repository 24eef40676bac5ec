#include "deposits/offer.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "deposits/edits.h"
#include "deposits/search.h"
#include "deposits/wording.h"
#include "values/answers.h"

namespace kvgraft::knowledge::deposits {
namespace {

/// Those of other deposits.
std::vector<Example> twins_of(Library& library, const Example& example) {
  std::vector<Example> twins = examples_of(library, example.question());
  std::erase_if(twins, [&](const Example& one) {
    return one.deposit.key == example.deposit.key || !holds(library, one) ||
           !differs_in_style_alone(example.question(), one.question(),
                                   example.deposit.task().program);
  });
  return twins;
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
    return holds(library, known) &&
           (ours < Attester::Check ||
            (ours < Attester::Person && told_to(known) && contradicts(deposit, known)));
  }
  if (ours >= known.deposit.attestation.attested_by) return false;
  // A checked program that bears a person's text out only adds a method to it.
  const bool adds_a_method = known.deposit.is(Body::Kind::Text) && agree(deposit, known.deposit);
  return ours < Attester::Check || (holds(library, known) && !adds_a_method);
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
    const bool is_a_persons = deposit.attestation.attested_by == Attester::Person;
    if (!known.confirmed || (differs && (told_to(known) || is_a_persons)))
      give_way(library, known, {act.by, "superseded", offered.event});
  }
  return offered;
}

bool holds(Library& library, const Example& example) {
  if (!example.confirmed) return !is_rejected(library, example.deposit, example.question());
  return example.confirmed->by_person && example.confirmed->stamp == example.deposit.stamp();
}

std::vector<Example> opponents_of(Library& library, const Example& example) {
  std::vector<Example> others = twins_of(library, example);
  std::erase_if(others, [&](const Example& other) {
    if (!example.confirmed && !other.confirmed) return agree(example.deposit, other.deposit);
    const std::optional<std::string> ours = told_to(example);
    const std::optional<std::string> theirs = told_to(other);
    if (ours && theirs) return same_answer(*ours, *theirs);
    // Without a run, only two persons are known to have meant different deposits.
    return std::min(example.rank(), other.rank()) < Attester::Person;
  });
  return others;
}

std::optional<std::string> told_to(const Example& example) {
  if (!example.confirmed) return example.deposit.told();
  if (!example.confirmed->answer.empty()) return example.confirmed->answer;
  if (example.pattern() != example.question() || example.deposit.runs_afresh()) return std::nullopt;
  return example.deposit.told();
}

void give_way(Library& library, const Example& example, const Act& act) {
  if (!example.confirmed) return void(withdraw(library, example.deposit, act));
  Ruling rejection = rejection_of(example.question(), example.deposit);
  rejection.question.clear();  // The wording that it replaces has its words.
  rule(library, example.deposit, rejection, act);
}

std::vector<StoredEntry> remnants_of(Library& library, const StoredEntry& entry) try {
  std::vector<StoredEntry> remnants;
  const std::optional<Deposit> deposit = at(library, entry);
  for (const Example& twin : deposit ? twins_of(library, {*deposit}) : std::vector<Example>()) {
    if (!twin.confirmed && agree(*deposit, twin.deposit))
      remnants.push_back(library.at(twin.deposit.row));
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
