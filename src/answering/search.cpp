#include "answering/search.h"

#include <nlohmann/json.hpp>

#include "answering/results.h"
#include "base/error.h"
#include "deposits/search.h"
#include "documents/search.h"

namespace kvgraft {

std::vector<SearchResult> knowledge::search(Session& session, std::string_view query,
                                            const SearchOptions& options) {
  constexpr size_t kMostResults = 1000;
  if (options.limit < 1 || options.limit > kMostResults) {
    fail(ErrorKind::InvalidInput, "a search gives from 1 to {} results", kMostResults);
  }
  // Deposits are ranked among the passages, so that all scores are on one scale.
  const std::vector<Source> found = options.within.empty()
                                        ? deposits::search(session, query, options.limit)
                                        : std::vector<Source>();
  std::vector<SearchResult> results;
  for (auto& [passage, evidence] :
       documents::search(session, {query, options.within, options.limit, found})) {
    results.push_back({std::move(passage.source), evidence.score()});
  }
  return results;
}

void to_json(Json& json, const SearchResult& result) {
  json = {{"id", result.id},
          {"name", result.name},
          {"location", result.location.empty() ? Json() : Json(result.location)},
          {"text", result.text},
          {"score", result.score}};
  if (!result.caution.empty()) json["caution"] = result.caution;
  if (result.attestation) knowledge::add_attestation(json, result.attestation);
}

}  // namespace kvgraft
