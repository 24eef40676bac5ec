#include "learning/keeping.h"

#include "deposits/edits.h"
#include "deposits/inference.h"
#include "deposits/wording.h"
#include "review/waiting.h"

namespace kvgraft::knowledge {

deposits::Offered keep(Session& session, Deposit& deposit) {
  Library& library = session.library();
  const Act act{session.by(), deposit.correction.empty() ? "" : "corrected"};
  deposit.attestation.by = act.by;
  // Ctrl-C must not lose a solution that is paid for, so this goes to its end.
  if (deposit.body.computes())
    deposit.settled = to_string(infer_signature(deposit, {.copies = library.table_folder()}));
  sqlite::Transaction transaction(library.database());
  deposits::Offered offered = deposits::offer(library, deposit, act);
  if (!offered.event.empty()) {
    deposits::keep_settled(library, deposit);
    if (deposit.attestation.attested_by == Attester::Person &&
        deposits::is_rejected(library, deposit, deposit.question))
      deposits::rule(library, deposit, {question_hash(deposit.question)},
                     {act.by, "", offered.event});
  }
  transaction.commit();
  session.forget_stale();
  if (!offered.outranked_by) {
    stop_waiting(library, deposit.question, deposit.told());
  } else if (!deposit.is_hearsay() || !deposits::agree(deposit, *offered.outranked_by)) {
    note_conflict(library, deposit, *offered.outranked_by);
  }
  return offered;
}

}  // namespace kvgraft::knowledge
