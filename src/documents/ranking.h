#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/encoder/encoder.h"
#include "library/text_index.h"

namespace kvgraft::knowledge::documents {

/// What speaks for a paragraph as the answer to a question. A model that is missing, or cannot read
/// the text, has no say. Cosines are those of Meaning.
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

/// Whether a model knows the language of a question, for which the texts that match it by words are
/// further evidence. To an English model, any two Russian texts mean much the same.
bool can_read(const engine::Encoder& encoder, std::string_view question, std::string_view matches);

/// Whether `text` is largely numbers and codes, as in a table, of which models make little.
bool is_data(std::string_view text);

/// A question's vector, and cosines with it. Some embedders give unrelated texts a cosine of 0.7,
/// so cosines are scaled until those have 0.
class Meaning {
 public:
  Meaning(std::shared_ptr<const engine::Encoder> embedder, std::string_view question);

  const engine::Encoder& embedder() const { return *embedder_; }
  const engine::Encoder::Vector& vector() const { return vector_; }
  double scaled(double cosine) const { return (cosine - unrelated_) / (1 - unrelated_); }
  /// The highest scaled cosine of any of `texts`, and at least 0.
  double nearest_of(const std::vector<std::string>& texts) const;

 private:
  std::shared_ptr<const engine::Encoder> embedder_;
  engine::Encoder::Vector vector_;
  double unrelated_ = 0;
};

}  // namespace kvgraft::knowledge::documents
