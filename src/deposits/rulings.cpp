#include "deposits/rulings.h"

#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"
#include "deposits/wording.h"

namespace kvgraft::knowledge {

Event event_of(const Ruling& ruling) {
  Event event;
  event.subject = ruling.hash;
  event.rank = ruling.by_person ? Attester::Person : Attester::Import;
  event.at_ms = ruling.at_ms;
  event.act.action = "withdrawn";
  if (ruling.verdict == Ruling::Verdict::Withdrawn) return event;
  const bool is_confirmed = ruling.verdict == Ruling::Verdict::Confirmed;
  event.act.action = is_confirmed ? "confirmed" : "rejected";
  event.value = {{"confirmed", is_confirmed}, {"stamp", ruling.stamp}};
  if (is_confirmed) {
    event.value.update(
        {{"question", ruling.question}, {"pattern", ruling.pattern}, {"answer", ruling.answer}});
  } else {
    event.prompt = ruling.question;
  }
  return event;
}

Ruling ruling_of(const Event& event) {
  Ruling ruling{
      .hash = event.subject, .by_person = event.rank == Attester::Person, .at_ms = event.at_ms};
  if (event.value.is_null()) return ruling;
  const bool is_confirmed = event.value.at("confirmed");
  ruling.verdict = is_confirmed ? Ruling::Verdict::Confirmed : Ruling::Verdict::Rejected;
  ruling.question = event.value.value("question", event.prompt);
  ruling.pattern = event.value.value("pattern", "");
  ruling.answer = event.value.value("answer", "");
  ruling.stamp = event.value.at("stamp");
  return ruling;
}

std::vector<Ruling> rulings_in(const Json& content, const std::string& stamp) {
  using Texts = std::vector<std::string>;
  using Times = std::map<std::string, int64_t>;
  std::vector<Ruling> rulings;
  std::map<std::string, size_t> places;
  const auto ruling_on = [&](const std::string& hash) -> Ruling& {
    if (Digest digest; !from_hex(hash, digest))
      fail(ErrorKind::Corrupt, "'{}' is not the hash of a question", excerpt(hash));
    const auto [place, is_new] = places.try_emplace(hash, rulings.size());
    return is_new ? rulings.emplace_back(Ruling{hash}) : rulings[place->second];
  };
  for (const Json& item : content.value("wordings", Json::array())) {
    const std::string question = item.at("question");
    const std::string hash = question_hash(question);
    ruling_on(hash) = {hash,
                       Ruling::Verdict::Confirmed,
                       question,
                       item.at("pattern"),
                       item.at("answer"),
                       item.value("lapsed", false) ? "" : stamp};
  }
  for (const std::string& hash : content.value("rejected_sha256", Texts()))
    ruling_on(hash) = {hash, Ruling::Verdict::Rejected, "", "", "", stamp};
  for (const std::string& question : content.value("rejected", Texts())) {
    const std::string hash = question_hash(question);
    ruling_on(hash) = {hash, Ruling::Verdict::Rejected, question, "", "", stamp};
  }
  for (const auto& [hash, time_ms] : content.value("feedback_sha256_ms", Times()))
    ruling_on(hash).at_ms = time_ms;
  // Up to library format 4, the times went by the canonical questions themselves.
  for (const auto& [question, time_ms] : content.value("feedback_ms", Times()))
    ruling_on(to_hex(sha256(bytes_of(question)))).at_ms = time_ms;
  return rulings;
}

void add_rulings(Json& content, std::span<const Ruling> rulings, const std::string& stamp) {
  std::set<std::string> rejected;
  for (const Ruling& ruling : rulings) {
    if (ruling.verdict == Ruling::Verdict::Rejected) rejected.insert(ruling.hash);
    if (ruling.verdict != Ruling::Verdict::Confirmed) continue;
    content["wordings"].push_back(
        {{"question", ruling.question}, {"pattern", ruling.pattern}, {"answer", ruling.answer}});
    if (ruling.stamp != stamp) content["wordings"].back()["lapsed"] = true;
  }
  if (!rejected.empty()) content["rejected_sha256"] = rejected;
}

}  // namespace kvgraft::knowledge
