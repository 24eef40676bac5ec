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

/// The item is the twin that would lose if they were one entry.
std::optional<Conflict> of_twin(Library& library, const Deposit& deposit) {
  for (const Deposit& twin : deposits::twins_of(library, deposit)) {
    if (deposits::agree(deposit, twin)) continue;
    Event own = library.history().standing(deposit.key).value();
    if (outranks(own, library.history().standing(twin.key).value())) continue;
    Conflict conflict = conflict_over(library, Conflict::Kind::Twin, std::move(own), deposit);
    conflict.item.note =
        fmt::format("In another spelling, the question has {}.", describe_answer(twin));
    return conflict;
  }
  return std::nullopt;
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
  library.record(entry, std::move(chosen));
  const std::optional<Deposit> now = deposits::at(library, entry);
  if (keep && event.subject.empty() && !now->verifier.by_person &&
      library.history().rivals_of(event.key).empty())
    deposits::vouch(library, *now, act.by);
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
    if (const auto example = deposits::example_at(library, row))
      add(of_twin(library, example->deposit));
  }
  return all;
}

std::optional<Conflict> conflict_called(Library& library, std::string_view id) {
  const std::optional<Event> event = library.history().find(id);
  if (!event || !event->is_head) return std::nullopt;
  const std::vector<Event> rivals = library.history().rivals_of(event->key);
  if (std::ranges::count(rivals, id, &Event::id) > 0) return of_rival(library, *event);
  const std::optional<Deposit> deposit =
      deposits::at(library, library.find_key(event->key).value());
  if (!deposit || !event->subject.empty()) return std::nullopt;
  std::optional<Conflict> conflict = of_contradiction(library, *deposit);
  return conflict ? conflict : of_twin(library, *deposit);
}

Feedback settle(Library& library, const Conflict& conflict, bool keep, const std::string& by) {
  const ReviewItem& item = conflict.item;
  const Act act{by, "settled"};
  std::string effect = keep ? fmt::format("{} now gives this answer.", item.entry)
                            : "That answer is dropped, and stays in the history.";
  if (conflict.kind == Conflict::Kind::Rival) {
    settle_rival(library, conflict, keep, act);
    return {item.entry, keep, effect};
  }
  const Deposit deposit =
      deposits::at(library, library.find_key(conflict.event.key).value()).value();
  if (keep && conflict.kind == Conflict::Kind::Twin) {
    for (const Deposit& twin : deposits::twins_of(library, deposit)) {
      if (!deposits::agree(deposit, twin)) deposits::withdraw(library, twin, act);
    }
  } else if (keep) {
    deposits::amend(library, deposit, act, [](Deposit& same) { same.contradicts.reset(); });
    effect = fmt::format("The answer stays as an exception, and {} takes other values again.",
                         item.entry);
  } else if (deposit.correction.empty()) {
    deposits::withdraw(library, deposit, act);
  } else {
    deposits::amend(library, deposit, act, [&](Deposit& same) {
      same.contradicts.reset();
      same.correction.clear();
      same.attestation = {Attester::Person, by};
      same.verifier.by_person = true;
    });
  }
  return {item.entry, keep, effect};
}

bool is_disputed(Library& library, const Deposit& deposit, std::string_view question) {
  const auto disputes = [&](const Event& rival) {
    return rival.subject.empty() ? rival.rank >= deposit.attestation.attested_by
                                 : rival.subject == question_hash(question);
  };
  const auto differs = [&](const Deposit& twin) {
    return twin.attestation.attested_by >= deposit.attestation.attested_by &&
           !deposits::agree(deposit, twin);
  };
  return std::ranges::any_of(library.history().rivals_of(deposit.key), disputes) ||
         std::ranges::any_of(deposits::twins_of(library, deposit), differs);
}

std::string describe_answer(const Deposit& deposit) {
  return fmt::format("{} answer {:?} in {}", whose(deposit.attestation.by), excerpt(deposit.told()),
                     deposit.id);
}

}  // namespace kvgraft::knowledge
