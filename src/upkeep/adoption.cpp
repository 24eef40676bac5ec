#include "upkeep/adoption.h"

#include "base/error.h"
#include "base/text.h"
#include "deposits/edits.h"
#include "deposits/offer.h"
#include "deposits/wording.h"
#include "documents/documents.h"
#include "review/waiting.h"

namespace kvgraft::knowledge {
namespace {

void adopt_document(Library& library, const Incoming& record, const Act& act, bool trusted,
                    Merged& merged) {
  const StoredEntry& head = record.head;
  const std::string sha256 = record.content.at("sha256");
  if (const std::optional<StoredEntry> ours = library.find_key(head.key)) {
    if (documents::origin(library, *ours).value_or(documents::Origin()).sha256 != sha256)
      merged.notes.push_back(fmt::format("kept our {}, which differs", name_of(library, *ours)));
    return;
  }
  const StoredEntry entry = library.put(head.kind, head.key, head.id, head.title);
  Event event = documents::event_of(sha256, act);
  if (!trusted) event.rank = Attester::Import;
  library.record(entry, std::move(event));
  documents::put_content(library, entry, record.content);
  ++merged.added;
}

void adopt_deposit(Library& library, const Incoming& record, const Act& act, bool trusted,
                   Merged& merged) {
  Deposit deposit = deposit_from_json(record.content);
  deposit.id = record.head.id;
  if (deposit_key(deposit.question) != record.head.key)
    fail(ErrorKind::Corrupt, "the key of '{}' is not that of its question", excerpt(deposit.id));
  if (!trusted) {
    deposit.attestation = {Attester::Import, act.by};
    deposit.verifier.by_person = deposit.verifier.by_command = false;
    deposit.contradicts.reset();  // Or it could put a deposit of ours out of use.
  }
  // An entry that was withdrawn or is damaged has no answer to compare, and is ours all the same.
  const std::optional<StoredEntry> ours = library.find_key(record.head.key);
  if (ours && !deposits::at(library, *ours)) return;
  const deposits::Offered offered = deposits::offer(library, deposit, act);
  if (const std::optional<Deposit>& kept = offered.outranked_by) {
    if (deposits::agree(deposit, *kept)) return;
    merged.notes.push_back(fmt::format(
        "kept our answer in {}; the bundle's conflicts, and waits for `kvgraft review`", kept->id));
    return note_conflict(library, deposit, *kept);
  }
  for (Ruling& ruling : rulings_in(record.content, deposit.stamp())) {
    ruling.by_person = trusted;
    if (ruling.verdict != Ruling::Verdict::Withdrawn)
      deposits::rule(library, deposit, ruling, {act.by, act.action, offered.event});
  }
  ++merged.added;
}

}  // namespace

void adopt(Library& library, const Incoming& record, const std::string& by, bool trusted,
           Merged& merged) try {
  if (record.content.is_null()) return;
  const auto take = record.head.kind == EntryKind::Document ? adopt_document : adopt_deposit;
  take(library, record, {by, "imported"}, trusted, merged);
} catch (const Json::exception& error) {
  refuse_malformed(error);
}

}  // namespace kvgraft::knowledge
