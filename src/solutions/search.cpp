#include "solutions/search.h"

#include <algorithm>

#include "library/vector_index.h"
#include "solutions/solutions.h"

namespace kvgraft::knowledge::solutions {

std::vector<Candidate> nearest(Session& session, Meanings& meanings, std::string_view question,
                               size_t limit) {
  Library& library = session.library();
  if (is_empty(library)) return {};
  const auto* meaning = meanings.of(question);
  if (meaning == nullptr) return sharing_words(library, question, limit);

  VectorIndex index(library.database(), kVectors, meanings.embedder()->identity());
  std::vector<Candidate> found;
  for (const Neighbour& neighbour : index.nearest(session.vectors(), meaning->text, limit)) {
    if (std::optional<Candidate> candidate = wording_at(library, neighbour.row)) {
      candidate->cosine = meanings.rescaled(neighbour.cosine);
      found.push_back(std::move(*candidate));
    }
  }
  if (index.missing() == 0) return found;
  // Of the wordings that have no vector yet, a few are found by their words and embedded here.
  constexpr size_t kMaxUnembedded = 8;
  for (Candidate& candidate : sharing_words(library, question, std::min(limit, kMaxUnembedded))) {
    const bool is_found = std::ranges::any_of(found, [&](const Candidate& other) {
      return other.solution.key == candidate.solution.key && other.wording == candidate.wording;
    });
    if (is_found) continue;
    if (const auto* theirs = meanings.of(candidate.pattern())) {
      candidate.cosine = meanings.similarity(meaning->text, theirs->text);
    }
    found.push_back(std::move(candidate));
  }
  std::ranges::stable_sort(found, std::greater(), &Candidate::cosine);
  return found;
}

std::vector<Source> search(Session& session, std::string_view query, size_t limit) {
  Meanings meanings([&] { return session.embedder(); });
  std::vector<Source> sources;
  for (const Candidate& candidate : nearest(session, meanings, query, 2 * limit)) {
    if (sources.size() < limit &&
        std::ranges::count(sources, candidate.solution.id, &Source::id) == 0) {
      sources.push_back(candidate.solution.source());
    }
  }
  return sources;
}

void embed(Session& session) {
  Library& library = session.library();
  const engine::Encoder* embedder = is_empty(library) ? nullptr : session.embedder();
  if (embedder == nullptr) return;
  const auto vectors_of = [&](std::span<const int64_t> rows) {
    std::vector<std::string> texts;
    for (const int64_t row : rows) {
      const std::optional<Candidate> candidate = wording_at(library, row);
      texts.push_back(candidate ? text_to_embed(candidate->pattern()) : "?");
    }
    return embedder->embed(std::vector<std::string_view>(texts.begin(), texts.end()),
                           engine::Encoder::Role::Query);
  };
  VectorIndex(library.database(), kVectors, embedder->identity())
      .fill(vectors_of, session.request().cancel);
}

}  // namespace kvgraft::knowledge::solutions
