#include "answering/label.h"

#include <fmt/format.h>

#include "base/text.h"
#include "documents/vanished.h"
#include "review/conflicts.h"
#include "values/answers.h"

namespace kvgraft::knowledge {
namespace {

/// What has become of the passage that a text was confirmed from, unless it is as it was.
std::optional<std::string> fate_of_passage(Library& library, const std::string& owner) {
  const std::optional<StoredEntry> document = library.find_key(key_of_owner(owner));
  if (!document) return "its document has been removed";
  if (std::ranges::count(library.owners(*document), owner) == 0)
    return fmt::format("its passage of {} has changed", excerpt(document->title, 400));
  if (documents::has_changed_on_disk(library, *document))
    return fmt::format("{} has changed since it was added", excerpt(document->title, 400));
  return std::nullopt;
}

bool is_corrected(const Fit& fit) {
  return !fit.deposit.correction.empty() && fit.arguments == fit.signature.example();
}

/// Whether a person confirmed this very question for the deposit as it is now.
bool is_confirmed(const Fit& fit) {
  return fit.confirmed && fit.confirmed->by_person && fit.confirmed->stamp == fit.deposit.stamp();
}

/// Why what was once checked of the deposit says nothing of this answer, or else nothing.
std::string doubt_about(Library& library, const Fit& fit, const Answer& answer) {
  const Deposit& deposit = fit.deposit;
  if (is_disputed(library, {deposit, fit.confirmed}))
    return fmt::format("Answers conflict in {}, and wait for review.", deposit.id);
  if (deposit.is_hearsay() && !is_confirmed(fit)) {
    return fmt::format("Nobody has checked {}, which came from {}.", deposit.id,
                       deposit.attestation.attested_by == Attester::Agent
                           ? "an agent"
                           : "a bundle that was not trusted");
  }
  if (fit.confirmed && (!is_confirmed(fit) || is_corrected(fit))) {
    return fit.confirmed->by_person
               ? fmt::format("{} has changed since this wording was confirmed.", deposit.id)
               : "This wording came from a bundle that was not trusted.";
  }
  if (is_corrected(fit) && answer.answer != deposit.correction)
    return fmt::format("The result has changed since it was corrected to {}.",
                       excerpt(deposit.correction));
  if (is_corrected(fit) || !deposit.runs_afresh()) return "";
  const bool is_own = answer.basis == Basis::Recalled && !fit.confirmed;
  if (is_own && same_answer(deposit.answer, answer.answer.value_or(""), {deposit.question}))
    return "";
  if (!deposit.is_its_file) {
    return fmt::format("{} may have been written for another {}.", deposit.id,
                       excerpt(deposit.file));
  }
  if (!deposit.knows_types) {
    return fmt::format(
        "{} may have been written for the cells of {} as text, and they now have types; check its "
        "query, and confirm it again.",
        deposit.id, excerpt(deposit.file));
  }
  // A person vouched for the code, whatever it gives; the other checks were of the old answer.
  if (!is_own || deposit.verifier.by_person) return "";
  return fmt::format("The answer has changed since it was {}.", excerpt(deposit.answer));
}

/// Those that the question which `fit` recalls has passed.
Checks earlier_checks(const Fit& fit) {
  const Deposit& deposit = fit.deposit;
  const bool is_a_persons = fit.confirmed || is_corrected(fit) || deposit.verifier.by_person;
  return is_a_persons ? Checks{{Check::Person, true}} : deposit.checks();
}

}  // namespace

std::optional<Bar> bar_to(Library& library, const Fit& fit) {
  const Deposit& deposit = fit.deposit;
  if (const auto fate =
          deposit.passage.empty() ? std::nullopt : fate_of_passage(library, deposit.passage)) {
    return Bar{fmt::format("The confirmed answer {} has lapsed: {}.", deposit.id, *fate), true};
  }
  const bool is_vouched_for = fit.arguments == fit.signature.example() || is_confirmed(fit);
  const std::optional<Deposit> other = is_vouched_for || !deposit.body.computes()
                                           ? std::nullopt
                                           : deposits::contradicting(library, deposit.stamp());
  if (!other) return std::nullopt;
  return Bar{fmt::format("{} takes no other values until it is reviewed, as it contradicts {}.",
                         deposit.id, describe_answer(*other))};
}

void label(Library& library, const std::optional<Fit>& fit, Checks checks, Answer& answer) {
  const std::string doubt = fit && answer.answer ? doubt_about(library, *fit, answer) : "";
  if (!doubt.empty()) {
    answer.caution = doubt;
    // Only the user's own checker owes nothing to the deposit.
    std::erase_if(checks,
                  [](const CheckResult& one) { return one.passed && one.check != Check::Command; });
  } else if (fit && answer.basis == Basis::Recalled) {
    const Checks earlier = earlier_checks(*fit);
    checks.insert(checks.begin(), earlier.begin(), earlier.end());
  }
  if (!answer.caution.empty()) answer.route.explanation.push_back(answer.caution);
  answer.checked_by = checked_by(checks);
  answer.verified = answer.checked_by.has_value();
}

}  // namespace kvgraft::knowledge
