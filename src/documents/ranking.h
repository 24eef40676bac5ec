#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "library/text_index.h"

namespace kvgraft::knowledge::documents {

/// What speaks for a paragraph as the answer to a question. A model that is missing, or cannot read
/// the text, has no say. Cosines are those of Retriever.
struct Evidence {
  WordSearch::Match words;
  std::optional<double> meaning;  ///< The paragraph's cosine.
  double opening = 0;             ///< That of its document's opening, which says what that is for.
  std::optional<double> answers;  ///< The reranker's logit.
  bool is_data = false;  ///< The embedder knows the language, but this is a table of numbers.
  size_t repeats = 0;    ///< Passages of the same document that rank higher.

  // Only the best paragraph has these.
  double sentence = 0;      ///< The cosine of its best sentence.
  double lead = 0;          ///< How far its `words.score` is ahead of any in another document.
  double answers_lead = 0;  ///< The same for `answers`.

  /// As one number from 0 to 1, to rank by.
  double score() const;
  /// Whether the best paragraph is good enough to cite.
  bool is_relevant() const;
  /// For an explanation, as "covers 80% of its words, has a cosine of 0.61".
  std::string describe() const;
};

/// Whether `text` is largely numbers and codes, as in a table, of which models make little.
bool is_data(std::string_view text);

}  // namespace kvgraft::knowledge::documents
