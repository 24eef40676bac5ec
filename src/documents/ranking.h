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
  std::optional<double> answers;  ///< The reranker's logit.

  // Only the best paragraph has these.
  double sentence = 0;  ///< The cosine of its best sentence.
  double rival =
      -11;  ///< The highest of `answers` in another document, or else the lowest that occurs.

  /// All of it as one number to rank by. The words stand in for a missing cosine.
  double weight() const;
  /// The same from 0 to 1.
  double score() const;
  /// Whether the best paragraph is good enough to cite, or else to be put before a judge.
  bool is_relevant(bool is_judged = false) const;
  /// How little the words say, if they are all there is: 1 where they just suffice to cite, and 0
  /// from twice that on. A judge must be the surer for it.
  double doubt() const;
  /// For an explanation, as "covers 80% of its words, has a cosine of 0.61".
  std::string describe() const;
};

/// Whether `text` is largely numbers and codes, as in a table, of which models make little.
bool is_data(std::string_view text);

}  // namespace kvgraft::knowledge::documents
