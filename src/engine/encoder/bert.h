#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/exact/packed_weights.h"
#include "engine/gguf_file.h"
#include "kernels/thread_pool.h"

namespace kvgraft::engine {

/// The BERT network, on our kernels.
///
/// llama.cpp has a graph for it, but one that gives every token the first segment's embedding,
/// which is wrong for a cross-encoder, and whose attention is masked across the whole batch.
class Bert {
 public:
  struct Sequence {
    std::vector<uint32_t> tokens;      ///< At least 1, and at most `positions()`.
    size_t second_segment = SIZE_MAX;  ///< Where the second text of a pair begins.
  };

  /// Whose states the caller reads. With `First`, the last layer computes no others.
  enum class Wanted { All, First };

  /// `file` and `pool` must outlive this.
  Bert(const GgufFile& file, size_t vocabulary, kernels::ThreadPool& pool);

  size_t width() const { return width_; }
  size_t positions() const { return position_embeddings_.ne[1]; }
  bool has_classifier() const { return classifier_.has_value(); }

  /// The last layer's states, [token][width], with the sequences one after another.
  std::vector<float> run(std::span<const Sequence> batch, Wanted wanted) const;

  /// A cross-encoder's logit, from the state of a sequence's first token.
  float classify(std::span<const float> state) const;

 private:
  struct Linear {
    const kernels::Matrix* weight;
    std::vector<float> bias;
  };
  struct Norm {
    std::vector<float> gain;
    std::vector<float> bias;
  };
  struct Layer {
    Linear query, key, value, mix;
    Norm attention_norm;
    Linear up, down;
    Norm output_norm;
  };
  struct Classifier {
    Linear pooler, output;
  };
  class Pass;

  Linear read_linear(const GgufFile& file, const std::string& name, size_t inputs, size_t outputs);
  Norm read_norm(const GgufFile& file, const std::string& name) const;

  kernels::ThreadPool& pool_;
  exact::PackedWeights weights_;
  size_t width_;
  size_t ffn_width_;
  size_t heads_;
  float epsilon_;
  const ggml_tensor& token_embeddings_;
  const ggml_tensor& position_embeddings_;
  const ggml_tensor* segment_embeddings_ = nullptr;
  Norm embedding_norm_;
  std::vector<Layer> layers_;
  std::optional<Classifier> classifier_;
};

}  // namespace kvgraft::engine
