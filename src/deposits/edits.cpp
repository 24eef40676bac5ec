#include "deposits/edits.h"

#include "base/error.h"
#include "base/text.h"
#include "deposits/wording.h"
#include "values/answers.h"

namespace kvgraft::knowledge::deposits {
namespace {

Event content_event(const Deposit& deposit, Act act) {
  Event event;
  event.value = json_of(deposit);
  event.rank = deposit.attestation.attested_by;
  event.act = std::move(act);
  return event;
}

/// Records an event that rests on the deposit's content.
std::string follow(Library& library, const Deposit& deposit, Event event) {
  event.since_ms = library.history().standing(deposit.key).value().since_ms;
  return library.record(library.at(deposit.row), std::move(event)).id;
}

}  // namespace

std::string put(Library& library, Deposit& deposit, Act act) {
  constexpr size_t kTitleBytes = 100;
  const StoredEntry entry = library.put(EntryKind::Solution, deposit_key(deposit.question),
                                        deposit.id, excerpt(deposit.question, kTitleBytes));
  if (act.action.empty())
    act.action = entry.updated_ms == 0 || entry.withdrawn ? "learned" : "replaced";
  Event event = content_event(deposit, std::move(act));
  if (deposit.row == entry.row)
    event.since_ms = library.history().standing(entry.key).value_or(Event()).since_ms;
  deposit.id = entry.id;
  deposit.key = entry.key;
  deposit.row = entry.row;
  std::string id = library.record(entry, std::move(event)).id;
  if (!deposit.path.empty()) keep_path(library, deposit);
  return id;
}

std::string amend(Library& library, const Deposit& deposit, Act act,
                  const std::function<void(Deposit&)>& change) {
  const Event standing = library.history().standing(deposit.key).value();
  Deposit amended = deposit_from_json(standing.value);
  change(amended);
  Event event = content_event(amended, std::move(act));
  event.replaces = {standing.id};  // Its rivals stay so.
  return follow(library, deposit, std::move(event));
}

std::string withdraw(Library& library, const Deposit& deposit, Act act) {
  return follow(library, deposit,
                {.rank = deposit.attestation.attested_by, .act = Act(std::move(act))});
}

void vouch(Library& library, const Deposit& deposit, const std::string& by, bool for_its_code) {
  std::string cause;
  const Event standing = library.history().standing(deposit.key).value();
  Deposit vouched = deposit_from_json(standing.value);
  if (for_its_code) vouched.drop_correction();
  vouched.verifier.by_person |= vouched.correction.empty();
  const bool is_news = json_of(vouched) != json_of(deposit) || standing.rank != Attester::Person;
  if (is_news) vouched.attestation = {Attester::Person, by};
  if (is_news || library.history().heads(deposit.key, "").size() > 1)
    cause =
        follow(library, deposit, content_event(vouched, {by, is_news ? "confirmed" : "settled"}));
  vouched.key = deposit.key;
  vouched.row = deposit.row;
  if (is_rejected(library, vouched, vouched.question))
    rule(library, deposit, {question_hash(deposit.question)}, {by, "", cause});
}

std::string rule(Library& library, const Deposit& deposit, const Ruling& ruling, Act act) {
  Event event = event_of(ruling);
  if (act.action.empty()) act.action = event.act.action;
  event.act = std::move(act);
  return follow(library, deposit, std::move(event));
}

Ruling rejection_of(const std::string& question, const Deposit& deposit) {
  return {question_hash(question), Ruling::Verdict::Rejected, question, "", "",
          deposit.answer_stamp()};
}

std::vector<Event> events_in(const Json& content) {
  const Deposit deposit = deposit_from_json(content);
  std::vector<Event> events = {content_event(deposit, {.action = "learned"})};
  for (const Ruling& ruling : rulings_in(content, deposit.stamp()))
    events.push_back(event_of(ruling));
  return events;
}

Shown show(const Event& event) {
  if (event.value.is_null()) return {};
  if (!event.subject.empty()) {
    const Ruling ruling = ruling_of(event);
    return {ruling.question,
            ruling.verdict == Ruling::Verdict::Rejected ? "rejected" : "confirmed"};
  }
  const Deposit deposit = deposit_from_json(event.value);
  if (deposit_key(deposit.question) != event.key)
    fail(ErrorKind::Corrupt, "the key of '{}' is not that of its question",
         excerpt(deposit.question));
  return {deposit.question, deposit.told(), deposit.body.code};
}

bool disagree(const Event& standing, const Event& other) {
  if (other.value.is_null()) return false;
  if (!standing.subject.empty()) {
    return other.rank == Attester::Person && !standing.value.is_null() &&
           ruling_of(standing).verdict != ruling_of(other).verdict;
  }
  if (standing.value.is_null()) return true;
  // Whoever corrected an answer had it before them, so another's word for it is no news.
  if (other.act.action == "confirmed" && standing.rank == Attester::Person &&
      standing.act.action != "confirmed")
    return false;
  const Deposit ours = deposit_from_json(standing.value);
  const Deposit theirs = deposit_from_json(other.value);
  // A person's code is their answer for all other values.
  const bool has_other_code =
      other.rank == Attester::Person && !theirs.body.code.empty() && ours.stamp() != theirs.stamp();
  return has_other_code || !agree(ours, theirs);
}

bool agree(const Deposit& one, const Deposit& other) {
  if (one.is(Body::Kind::Text) && other.is(Body::Kind::Text)) return one.told() == other.told();
  if (one.is(Body::Kind::Function) && other.is(Body::Kind::Function)) return true;
  const bool is_the_same_code = one.stamp() == other.stamp() && one.correction == other.correction;
  return is_the_same_code || same_answer(one.told(), other.told());
}

}  // namespace kvgraft::knowledge::deposits
