#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/thread_pool.h"

namespace kvgraft::engine {

/// The bytes [begin, end) of a text that one token stands for.
struct TokenSpan {
  size_t begin = 0;
  size_t end = 0;
  bool unknown = false;  ///< The vocabulary cannot spell them, so the model does not see them.
};

/// An embedder or a cross-encoder: a BERT model that runs on our exact kernels.
///
/// A text's result has the same bytes in any batch, with any number of threads, on any machine.
/// Text is only ever text: "[SEP]" in it is no separator. Immutable, so thread-safe.
/// Once its file has been overwritten, whatever would run the model throws Busy.
class Encoder {
 public:
  /// Of length 1, so that the dot product of two is their cosine.
  using Vector = std::vector<float>;

  /// Some models are trained with another prefix before a query than before a passage. To compare
  /// like with like, such as two questions, make both queries.
  enum class Role { Query, Passage };

  /// A text's vector, and a vector for each of its tokens in their context.
  struct TokenVectors {
    Vector text;
    std::vector<TokenSpan> spans;
    std::vector<Vector> tokens;  ///< One for each span.
  };

  struct Pair {
    std::string_view query;
    std::string_view passage;
  };

  /// Loads a GGUF file. `pool` must outlive this. Throws NotFound or InvalidInput if the file is
  /// missing, damaged, or no encoder.
  Encoder(const std::filesystem::path& path, kernels::ThreadPool& pool);
  ~Encoder();

  /// A hash in hex of all that decides the results. Vectors of two identities cannot be compared.
  const std::string& identity() const;
  size_t dimensions() const;

  /// Whether this is a cross-encoder, which can `score`. Otherwise it can `embed`.
  bool scores_pairs() const;

  /// The most tokens of a text that the model reads. It ignores the rest.
  size_t max_tokens() const;

  /// All the tokens of `text`, however many. This does not run the model.
  std::vector<TokenSpan> tokenize(std::string_view text) const;

  /// A vector for each text. Many short texts are faster in one call than one by one.
  std::vector<Vector> embed(std::span<const std::string_view> texts, Role role) const;

  /// Like `embed`, with the vectors of each text's first `max_tokens()` tokens.
  std::vector<TokenVectors> embed_tokens(std::span<const std::string_view> texts, Role role) const;

  /// How well each passage answers its query, as a logit: above 0 means more likely than not.
  /// A pair that is too long loses the end of its longer text.
  std::vector<float> score(std::span<const Pair> pairs) const;

 private:
  class Impl;
  std::unique_ptr<const Impl> impl_;
};

}  // namespace kvgraft::engine
