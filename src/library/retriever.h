#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/encoder/encoder.h"
#include "library/session.h"
#include "library/text_index.h"
#include "library/vector_index.h"

namespace kvgraft::knowledge {

/// The two indexes on the rows of one table.
struct Indexes {
  std::string_view words;
  std::string_view vectors;
  engine::Encoder::Role role = engine::Encoder::Role::Passage;  ///< Of the rows' texts.
};

/// Finds the rows that are near one question, by its words and by its meaning. Some embedders give
/// unrelated texts a cosine of 0.7, so cosines are scaled until those have 0.
class Retriever {
 public:
  using Accept = std::function<bool(int64_t row)>;

  /// `rows` is about how many there are. Only those that `accept` takes are found.
  Retriever(Session& session, const Indexes& indexes, std::string_view question, size_t rows,
            const Accept& accept = nullptr);

  const WordSearch& words() const { return words_; }

  /// Embeds the question as `text`. The rest of this class needs that, and an embedder.
  void read_meaning(std::string_view text);

  /// Best first. Rows that have no vector yet are not found, and the user is told so once.
  std::vector<Neighbour> nearest(size_t limit);
  /// Nothing if the row has no vector.
  std::optional<double> cosine(int64_t row);
  /// With texts that need not be in the index.
  std::vector<double> cosines(std::span<const std::string> texts) const;
  /// The highest of those, and at least 0.
  double nearest_of(std::span<const std::string> texts) const;

 private:
  double scaled(double cosine) const { return (cosine - unrelated_) / (1 - unrelated_); }

  Session& session_;
  Indexes indexes_;
  Accept accept_;
  WordSearch words_;
  std::optional<VectorIndex> vectors_;
  Vector vector_;
  double unrelated_ = 0;
};

/// Whether a model knows the language of a question, for which the texts that match it by words are
/// further evidence. To an English model, any two Russian texts mean much the same.
bool can_read(const engine::Encoder& encoder, std::string_view question, std::string_view matches);

/// Computes the vectors that rows lack, if there is an embedder. Throws Cancelled.
void fill_vectors(Session& session, const Indexes& indexes,
                  const std::function<std::string(int64_t row)>& text_of);

}  // namespace kvgraft::knowledge
