#include "review/conflicts.h"

#include <fmt/format.h>

#include "base/text.h"
#include "deposits/edits.h"
#include "deposits/index.h"
#include "deposits/offer.h"
#include "deposits/wording.h"

namespace kvgraft::knowledge {
namespace {

std::string whose(const std::string& by) { return by.empty() ? "the" : excerpt(by) + "'s"; }

Conflict conflict_over(Library& library, Conflict::Kind kind, Event event, const Deposit& deposit) {
  Conflict conflict;
  conflict.kind = kind;
  ReviewItem& item = conflict.item;
  item.id = event.id;
  item.why = ReviewItem::Why::Conflict;
  item.question = deposit.question;
  item.answer = deposit.told();
  item.asked = std::max<uint64_t>(library.ledger_file().uses_of(event.key), 1);
  item.code = deposit.correction.empty() ? deposit.body.code : "";
  item.attestation = deposit.attestation;
  item.entry = library.find_key(event.key).value().id;
  conflict.event = std::move(event);
  return conflict;
}

std::optional<Conflict> of_rival(Library& library, const Event& rival) {
  const std::optional<Deposit> now = deposits::at(library, library.find_key(rival.key).value());
  if (rival.subject.empty()) {
    Conflict conflict =
        conflict_over(library, Conflict::Kind::Rival, rival, deposit_from_json(rival.value));
    conflict.item.note =
        now ? fmt::format("It was given without knowing of {}.", describe_answer(*now))
            : "It was given without knowing that the deposit was withdrawn.";
    return conflict;
  }
  if (!now) return std::nullopt;
  // The item is the confirmation, whichever of the two stands.
  Event confirmed = library.history().standing(rival.key, rival.subject).value();
  Event rejected = rival;
  if (ruling_of(rival).verdict == Ruling::Verdict::Confirmed) std::swap(confirmed, rejected);
  const Ruling wording = ruling_of(confirmed);
  Conflict conflict = conflict_over(library, Conflict::Kind::Rival, confirmed, *now);
  ReviewItem& item = conflict.item;
  item.id = rival.id;
  item.question = wording.question;
  if (wording.pattern != wording.question) item.answer = wording.answer;
  item.attestation = {confirmed.rank, confirmed.act.by};
  item.note = fmt::format("It was confirmed for {}, against {} rejection.", now->id,
                          whose(rejected.act.by));
  return conflict;
}

std::optional<Conflict> of_contradiction(Library& library, const Deposit& deposit) {
  const std::optional<Deposit> other =
      deposit.contradicts ? deposits::stamped(library, deposit.contradicts->stamp) : std::nullopt;
  if (!other) return std::nullopt;
  Conflict conflict = conflict_over(library, Conflict::Kind::Contradiction,
                                    library.history().standing(deposit.key).value(), deposit);
  conflict.item.entry = other->id;
  conflict.item.note =
      fmt::format("It contradicts {}, which gives {:?} and takes no other values meanwhile.",
                  other->id, excerpt(deposit.contradicts->result));
  return conflict;
}

Event event_behind(Library& library, const deposits::Example& example) {
  return library.history()
      .standing(example.deposit.key, example.confirmed ? example.confirmed->hash : "")
      .value();
}

/// An earlier release let a deposit take a question over, and left it a wording of the other.
std::vector<deposits::Example> open_opponents(Library& library, const deposits::Example& example) {
  std::vector<deposits::Example> others = deposits::opponents_of(library, example);
  const auto is_old_wording = [&](const deposits::Example& one) {
    return one.confirmed && event_behind(library, one).act.by.empty();
  };
  std::erase_if(
      others, [&](const auto& other) { return is_old_wording(other) || is_old_wording(example); });
  return others;
}

/// The item is the one of the two that would lose if they were of one entry.
std::optional<Conflict> of_twin(Library& library, const deposits::Example& example) {
  if (!deposits::holds(library, example)) return std::nullopt;
  for (deposits::Example& other : open_opponents(library, example)) {
    const Event own = event_behind(library, example);
    const Event theirs = event_behind(library, other);
    if (std::tie(own.rank, own.at_ms, own.id) > std::tie(theirs.rank, theirs.at_ms, theirs.id))
      continue;
    Conflict conflict = conflict_over(library, Conflict::Kind::Twin, own, example.deposit);
    conflict.item.question = example.question();
    conflict.item.answer = deposits::told_to(example).value_or("");
    if (example.confirmed) conflict.item.attestation = {own.rank, own.act.by};
    other.deposit.correction = deposits::told_to(other).value_or("");
    conflict.item.note = fmt::format("The question also has {}.", describe_answer(other.deposit));
    return conflict;
  }
  return std::nullopt;
}

/// The deposit's own question, or the wording, that a standing event gives.
std::optional<deposits::Example> example_of(Library& library, const Event& event) {
  std::optional<Deposit> deposit = deposits::at(library, library.find_key(event.key).value());
  if (!deposit) return std::nullopt;
  if (event.subject.empty()) return deposits::Example{Deposit(std::move(*deposit))};
  const Ruling ruling = ruling_of(event);
  if (ruling.verdict != Ruling::Verdict::Confirmed) return std::nullopt;
  return deposits::Example{Deposit(std::move(*deposit)), ruling};
}

/// What gives way goes with what stays, so that `rm` of that erases both.
void settle_twins(Library& library, const Conflict& conflict, bool keep, const std::string& by) {
  const deposits::Example own = example_of(library, conflict.event).value();
  const std::vector<deposits::Example> others = open_opponents(library, own);
  if (!keep) return give_way(library, own, {by, "settled", event_behind(library, others.at(0)).id});
  for (const deposits::Example& other : others)
    give_way(library, other, {by, "settled", conflict.event.id});
}

/// The code is attested again as it was before the correction.
void drop_correction(Library& library, const Deposit& deposit, const Act& act) {
  Attestation earlier{deposit.verifier.by_person ? Attester::Person : Attester::Check};
  for (const Event& event : library.history().of(deposit.key)) {
    if (!event.subject.empty() || event.value.is_null()) continue;
    const Deposit one = deposit_from_json(event.value);
    if (one.answer_stamp() == deposit.stamp() &&
        one.verifier.by_person == deposit.verifier.by_person)
      earlier = one.attestation;
  }
  deposits::amend(library, deposit, act, [&](Deposit& same) {
    same.drop_correction();
    same.attestation = earlier;
  });
}

void settle_rival(Library& library, const Conflict& conflict, bool keep, const Act& act) {
  const Event& event = conflict.event;
  const StoredEntry entry = library.find_key(event.key).value();
  const std::vector<Event> heads = library.history().heads(event.key, event.subject);
  const auto other = std::ranges::find_if(
      heads, [&](const Event& head) { return head.id != event.id && head.value != event.value; });
  Event chosen = keep || other == heads.end() ? event : *other;
  chosen.replaces.clear();
  for (const Event& head : heads) {
    // Any third answer goes on waiting.
    if (!event.subject.empty() || head.value == event.value || head.value == heads.front().value)
      chosen.replaces.push_back(head.id);
  }
  chosen.act = act;
  if (keep && event.subject.empty()) {
    Deposit vouched = deposit_from_json(chosen.value);
    vouched.verifier.by_person |= vouched.correction.empty();
    if (chosen.rank != Attester::Person) vouched.attestation = {Attester::Person, act.by};
    chosen.value = json_of(vouched);
    chosen.rank = Attester::Person;
  }
  library.record(entry, std::move(chosen));
}

}  // namespace

std::vector<Conflict> conflicts(Library& library, size_t limit) {
  std::vector<Conflict> all;
  const auto add = [&](std::optional<Conflict> one) {
    if (one && std::ranges::none_of(
                   all, [&](const Conflict& known) { return known.item.id == one->item.id; }))
      all.push_back(std::move(*one));
  };
  for (const Event& rival : library.history().rivals(limit)) add(of_rival(library, rival));
  for (const Deposit& deposit : deposits::contradictions(library, limit))
    add(of_contradiction(library, deposit));
  for (const int64_t row : deposits::rows_with_namesakes(library, 2 * limit)) {
    if (const auto example = deposits::example_at(library, row)) add(of_twin(library, *example));
  }
  return all;
}

std::optional<Conflict> conflict_called(Library& library, std::string_view id) {
  const std::optional<Event> event = library.history().find(id);
  if (!event || !event->is_head) return std::nullopt;
  const std::vector<Event> rivals = library.history().rivals_of(event->key);
  if (std::ranges::count(rivals, id, &Event::id) > 0) return of_rival(library, *event);
  const std::optional<deposits::Example> example = example_of(library, *event);
  if (!example || event_behind(library, *example).id != id) return std::nullopt;
  std::optional<Conflict> conflict =
      example->confirmed ? std::nullopt : of_contradiction(library, example->deposit);
  return conflict ? conflict : of_twin(library, *example);
}

Feedback settle(Library& library, const Conflict& conflict, bool keep, const std::string& by) {
  const ReviewItem& item = conflict.item;
  const Act act{by, "settled"};
  std::string effect = keep ? fmt::format("{} now gives this answer.", item.entry)
                            : "That answer is dropped, and stays in the history.";
  if (conflict.kind != Conflict::Kind::Contradiction) {
    conflict.kind == Conflict::Kind::Rival ? settle_rival(library, conflict, keep, act)
                                           : settle_twins(library, conflict, keep, by);
    return {item.entry, keep, effect};
  }
  const Deposit deposit = example_of(library, conflict.event).value().deposit;
  if (keep) {
    deposits::amend(library, deposit, act, [](Deposit& same) { same.contradicts.reset(); });
    effect = fmt::format("The answer stays as an exception, and {} takes other values again.",
                         item.entry);
  } else if (deposit.correction.empty()) {
    deposits::withdraw(library, deposit, act);
  } else {
    drop_correction(library, deposit, act);
  }
  return {item.entry, keep, effect};
}

bool is_disputed(Library& library, const deposits::Example& example) {
  const auto disputes = [&](const Event& rival) {
    return rival.subject.empty() ? rival.rank >= example.deposit.attestation.attested_by
                                 : rival.subject == question_hash(example.question());
  };
  const auto counts = [&](const deposits::Example& other) {
    return other.rank() >= example.rank();
  };
  return std::ranges::any_of(library.history().rivals_of(example.deposit.key), disputes) ||
         std::ranges::any_of(open_opponents(library, example), counts);
}

std::string describe_answer(const Deposit& deposit) {
  return fmt::format("{} answer {:?} in {}", whose(deposit.attestation.by), excerpt(deposit.told()),
                     deposit.id);
}

}  // namespace kvgraft::knowledge
