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
  // Words also find the wordings that have no vector yet, and those that take a name or a date:
  // another such value moves a short question's vector far.
  constexpr size_t kMaxUnembedded = 8;
  size_t unembedded = 0;
  for (Candidate& candidate : sharing_words(library, question, limit)) {
    const std::optional<double> cosine = index.cosine(candidate.row, meaning->text);
    if (cosine && candidate.solution.parameters.empty()) continue;
    const auto twin = std::ranges::find(found, candidate.row, &Candidate::row);
    if (twin != found.end()) {
      twin->coverage = candidate.coverage;
      continue;
    }
    if (cosine) {
      candidate.cosine = meanings.rescaled(*cosine);
    } else if (const auto* theirs =
                   ++unembedded <= kMaxUnembedded ? meanings.of(candidate.pattern()) : nullptr) {
      candidate.cosine = meanings.similarity(meaning->text, theirs->text);
    }
    found.push_back(std::move(candidate));
  }
  std::ranges::stable_sort(found, std::greater(), [](const Candidate& candidate) {
    return std::max(candidate.cosine,
                    candidate.solution.parameters.empty() ? 0 : candidate.coverage);
  });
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
