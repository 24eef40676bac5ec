#include "deposits/rulings.h"

#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "base/hash.h"
#include "deposits/deposit.h"
#include "deposits/wording.h"

namespace kvgraft::knowledge {

std::vector<Ruling> rulings_in(const Json& content) {
  using Texts = std::vector<std::string>;
  using Times = std::map<std::string, int64_t>;
  std::vector<Ruling> rulings;
  std::map<std::string, size_t> places;
  const auto ruling_on = [&](const std::string& hash) -> Ruling& {
    const auto [place, is_new] = places.try_emplace(hash, rulings.size());
    return is_new ? rulings.emplace_back(Ruling{hash}) : rulings[place->second];
  };
  for (const Json& item : content.value("wordings", Json::array())) {
    const std::string question = item.at("question");
    const std::string hash = question_hash(question);
    ruling_on(hash) = {hash, Ruling::Verdict::Confirmed, question, item.at("pattern"),
                       item.at("answer")};
  }
  for (const std::string& hash : content.value("rejected_sha256", Texts()))
    ruling_on(hash) = {hash, Ruling::Verdict::Rejected};
  for (const std::string& question : content.value("rejected", Texts())) {
    const std::string hash = question_hash(question);
    ruling_on(hash) = {hash, Ruling::Verdict::Rejected, question};
  }
  for (const auto& [hash, time_ms] : content.value("feedback_sha256_ms", Times()))
    ruling_on(hash).at_ms = time_ms;
  // Up to library format 4, the times went by the canonical questions themselves.
  for (const auto& [question, time_ms] : content.value("feedback_ms", Times()))
    ruling_on(to_hex(sha256(bytes_of(question)))).at_ms = time_ms;
  return rulings;
}

void add_rulings(Json& content, std::span<const Ruling> rulings) {
  std::set<std::string> rejected;
  std::map<std::string, int64_t> times;
  for (const Ruling& ruling : rulings) {
    if (ruling.at_ms) times[ruling.hash] = *ruling.at_ms;
    if (ruling.verdict == Ruling::Verdict::Rejected) rejected.insert(ruling.hash);
    if (ruling.verdict != Ruling::Verdict::Confirmed) continue;
    content["wordings"].push_back(
        {{"question", ruling.question}, {"pattern", ruling.pattern}, {"answer", ruling.answer}});
  }
  if (!rejected.empty()) content["rejected_sha256"] = rejected;
  if (!times.empty()) content["feedback_sha256_ms"] = times;
}

Json combine_records(const Json& later, const Json& earlier) {
  Deposit kept = deposit_from_json(later);
  const Deposit other = deposit_from_json(earlier);
  const bool same_answer = kept.digest() == other.digest();
  bool changed = same_answer && other.verifier.by_person && !kept.verifier.by_person;
  kept.verifier.by_person |= changed;

  std::vector<Ruling> rulings = rulings_in(later);
  for (const Ruling& theirs : rulings_in(earlier)) {
    const auto ours = std::ranges::find(rulings, theirs.hash, &Ruling::hash);
    if (!theirs.at_ms || (ours != rulings.end() && ours->at_ms >= theirs.at_ms)) continue;
    // A wording was paired with one program's values, and to reject a deposit's own question is to
    // reject its answer. Neither says anything of another answer.
    const bool carries_over = theirs.hash != question_hash(kept.question) &&
                              (theirs.verdict == Ruling::Verdict::Rejected ||
                               (kept.is(Body::Kind::Text) && other.is(Body::Kind::Text)));
    if (!same_answer && !carries_over) continue;
    if (ours != rulings.end()) rulings.erase(ours);
    rulings.push_back(theirs);
    changed = true;
  }
  if (!changed) return later;
  Json combined = json_of(kept);
  add_rulings(combined, rulings);
  return combined;
}

}  // namespace kvgraft::knowledge
