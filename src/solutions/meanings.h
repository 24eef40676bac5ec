#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "engine/encoder/encoder.h"

namespace kvgraft::knowledge {

/// `question` as the embedder is given it. All numbers look alike, since they say nothing about
/// which method fits, and every byte keeps its offset.
std::string text_to_embed(std::string_view question);

/// The embedder's vectors for the questions that one call looks at, each computed once.
class Meanings {
 public:
  using Vector = engine::Encoder::Vector;

  /// `load` is called on first use, and returns null if there is no embedder.
  explicit Meanings(std::function<const engine::Encoder*()> load) : load_(std::move(load)) {}

  const engine::Encoder* embedder();

  /// Null without an embedder, or if the question is in a language that it cannot read.
  const engine::Encoder::TokenVectors* of(std::string_view question);

  /// A cosine on a scale that suits every embedder: about 0 for unrelated texts, and 1 for equal.
  double rescaled(double cosine) const { return (cosine - unrelated_) / (1 - unrelated_); }
  /// The rescaled cosine of two unit vectors; 0 if either is empty.
  double similarity(const Vector& one, const Vector& other) const;

 private:
  std::function<const engine::Encoder*()> load_;
  std::optional<const engine::Encoder*> embedder_;
  double unrelated_ = 0;
  std::map<std::string, std::optional<engine::Encoder::TokenVectors>> known_;
};

}  // namespace kvgraft::knowledge
