#pragma once

#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

#include "documents/documents.h"
#include "documents/ranking.h"
#include "library/retriever.h"
#include "library/session.h"

namespace kvgraft::knowledge::documents {

inline constexpr Indexes kParagraphIndexes{kParagraphWords, kParagraphVectors};

struct Query {
  std::string_view text;
  std::string_view within;  ///< A document's name or a folder; empty for all documents.
  size_t limit = 1;
  /// Texts from elsewhere, to be ranked among the passages. They come back without an owner.
  std::span<const Source> others;
};

struct Ranked {
  Passage passage;
  Evidence evidence;  ///< Of its best paragraph.
};

/// The best passages by words and by meaning, best first, whether or not they are relevant.
std::vector<Ranked> search(Session& session, const Query& query);

/// Computes the vectors that paragraphs lack, if there is an embedder. Throws Cancelled.
void embed(Session& session);

}  // namespace kvgraft::knowledge::documents
