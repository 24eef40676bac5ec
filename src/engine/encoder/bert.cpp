#include "engine/encoder/bert.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/default_floats.h"
#include "base/error.h"
#include "kernels/attention.h"
#include "kernels/rows.h"
#include "kernels/scratch.h"

namespace kvgraft::engine {
namespace {

using kernels::Activation;
using kernels::Half;

std::vector<float> read_vector(const GgufFile& file, const std::string& name, size_t size) {
  const ggml_tensor& tensor = file.tensor(name, size, 1);
  std::vector<float> values(size);
  decode_row(tensor, 0, values);
  return values;
}

void add_to(std::span<float> sum, std::span<const float> term) {
  kernels::combine(kernels::Arithmetic::Add, sum, term, sum);
}

}  // namespace

/// One batch on its way through the layers. Each token's row is computed by itself, and attention
/// sees one sequence at a time, so that no result depends on the rest of the batch.
class Bert::Pass {
 public:
  Pass(const Bert& bert, std::span<const Sequence> batch) : bert_(bert), batch_(batch) {
    for (const Sequence& sequence : batch)
      starts_.push_back(starts_.back() + sequence.tokens.size());
    const size_t tokens = starts_.back();
    const size_t width = bert.width_;
    active_.resize(tokens);
    std::iota(active_.begin(), active_.end(), 0);

    result_.resize(tokens * width);
    state_ = {result_.data(), width};
    thread_local std::array<kernels::Scratch, 5> scratch;
    projected_ = {scratch[0].reserve<float>(tokens * width), width};
    attended_ = {scratch[1].reserve<float>(tokens * width), width};
    hidden_ = {scratch[2].reserve<float>(tokens * bert.ffn_width_), bert.ffn_width_};
    keys_ = {scratch[3].reserve<Half>(tokens * width), width};
    values_ = {scratch[4].reserve<Half>(tokens * width), width};
  }

  std::vector<float> run(Wanted wanted) && {
    embed();
    for (const Layer& layer : bert_.layers_) {
      apply(layer.key, state_, projected_,
            [&](size_t t) { kernels::to_halves(projected_[t], keys_[t]); });
      apply(layer.value, state_, projected_,
            [&](size_t t) { kernels::to_halves(projected_[t], values_[t]); });
      const bool first_only = wanted == Wanted::First && &layer == &bert_.layers_.back();
      if (first_only) active_.assign(starts_.begin(), starts_.end() - 1);
      apply(layer.query, state_, projected_, [](size_t) {});
      attend(first_only);
      apply(layer.mix, attended_, projected_, [&](size_t t) { merge(t, layer.attention_norm); });
      apply(layer.up, state_, hidden_,
            [&](size_t t) { kernels::activate(Activation::Gelu, hidden_[t], {}, hidden_[t]); });
      apply(layer.down, hidden_, projected_, [&](size_t t) { merge(t, layer.output_norm); });
    }
    return std::move(result_);
  }

 private:
  /// A row of `width` values for each token of a batch.
  template <class T>
  struct TokenRows {
    T* data;
    size_t width;

    std::span<T> operator[](size_t token) const { return {data + token * width, width}; }
  };

  void embed() {
    const ggml_tensor* segments = bert_.segment_embeddings_;
    for (size_t s = 0; s < batch_.size(); ++s) {
      const Sequence& sequence = batch_[s];
      bert_.pool_.for_each(sequence.tokens.size(), 4 * bert_.width_, [&](size_t position) {
        const size_t t = starts_[s] + position;
        decode_row(bert_.token_embeddings_, sequence.tokens[position], state_[t]);
        if (segments != nullptr) {
          const bool second = position >= sequence.second_segment && segments->ne[1] > 1;
          decode_row(*segments, second ? 1 : 0, projected_[t]);
          add_to(state_[t], projected_[t]);
        }
        decode_row(bert_.position_embeddings_, position, projected_[t]);
        merge(t, bert_.embedding_norm_);
      });
    }
  }

  /// to = weight from + bias, for each active token, which then goes to `finish`.
  template <class Finish>
  void apply(const Linear& linear, TokenRows<float> from, TokenRows<float> to,
             const Finish& finish) {
    products_.clear();
    for (const size_t t : active_) products_.push_back({0, from[t].data(), to[t].data()});
    linear.weight->multiply(bert_.pool_, products_);
    bert_.pool_.for_each(active_.size(), to.width, [&](size_t i) {
      add_to(to[active_[i]], linear.bias);
      finish(active_[i]);
    });
  }

  /// state = norm(state + projected)
  void merge(size_t token, const Norm& norm) const {
    const std::span<float> x = state_[token];
    add_to(x, projected_[token]);
    kernels::layer_norm(x, bert_.epsilon_, x);
    kernels::combine(kernels::Arithmetic::Multiply, x, norm.gain, x);
    add_to(x, norm.bias);
  }

  void attend(bool first_only) const {
    const size_t width = bert_.width_;
    const size_t head = width / bert_.heads_;
    for (size_t s = 0; s < batch_.size(); ++s) {
      const size_t start = starts_[s];
      const size_t length = batch_[s].tokens.size();
      const std::vector<kernels::Window> windows(first_only ? 1 : length, {0, length});
      kernels::attend(bert_.pool_, {.tokens = windows.size(),
                                    .heads = bert_.heads_,
                                    .kv_heads = bert_.heads_,
                                    .key_size = head,
                                    .value_size = head,
                                    .scale = 1 / std::sqrt(static_cast<float>(head)),
                                    .queries = {projected_[start].data(), 0, width, head},
                                    .keys = {keys_[start].data(), 0, width, head},
                                    .values = {values_[start].data(), 0, width, head},
                                    .output = {attended_[start].data(), 0, width, head},
                                    .windows = windows});
    }
  }

  const Bert& bert_;
  std::span<const Sequence> batch_;
  std::vector<size_t> starts_ = {0};  ///< The first token of each sequence, and then the end.
  std::vector<size_t> active_;        ///< The tokens whose states are still needed.
  std::vector<kernels::Product> products_;
  std::vector<float> result_;
  TokenRows<float> state_{}, projected_{}, attended_{}, hidden_{};
  TokenRows<Half> keys_{}, values_{};
};

Bert::Bert(const GgufFile& file, size_t vocabulary, kernels::ThreadPool& pool)
    : pool_(pool),
      width_(file.integer("bert.embedding_length")),
      ffn_width_(file.integer("bert.feed_forward_length")),
      heads_(file.integer("bert.attention.head_count")),
      epsilon_(file.real("bert.attention.layer_norm_epsilon")),
      token_embeddings_(file.tensor("token_embd.weight", width_, vocabulary)),
      position_embeddings_(file.tensor("position_embd.weight", width_)),
      embedding_norm_(read_norm(file, "token_embd_norm")) {
  if (heads_ == 0 || width_ % heads_ != 0) {
    fail(ErrorKind::InvalidInput, "its {} heads do not divide its width", heads_);
  }
  if (file.has_tensor("token_types.weight")) {
    segment_embeddings_ = &file.tensor("token_types.weight", width_);
  }
  for (uint32_t i = 0; i < file.integer("bert.block_count"); ++i) {
    const std::string layer = fmt::format("blk.{}.", i);
    layers_.push_back({.query = read_linear(file, layer + "attn_q", width_, width_),
                       .key = read_linear(file, layer + "attn_k", width_, width_),
                       .value = read_linear(file, layer + "attn_v", width_, width_),
                       .mix = read_linear(file, layer + "attn_output", width_, width_),
                       .attention_norm = read_norm(file, layer + "attn_output_norm"),
                       .up = read_linear(file, layer + "ffn_up", width_, ffn_width_),
                       .down = read_linear(file, layer + "ffn_down", ffn_width_, width_),
                       .output_norm = read_norm(file, layer + "layer_output_norm")});
  }
  if (file.has_tensor("cls.output.weight")) {
    classifier_ = {read_linear(file, "cls", width_, width_),
                   read_linear(file, "cls.output", width_, 1)};
  }
}

std::vector<float> Bert::run(std::span<const Sequence> batch, Wanted wanted) const {
  const DefaultFloats floats;
  return Pass(*this, batch).run(wanted);
}

float Bert::classify(std::span<const float> state) const {
  if (!classifier_) fail(ErrorKind::InvalidInput, "the model has no classifier");
  std::vector<float> pooled(width_);
  classifier_->pooler.weight->multiply(pool_, {{{0, state.data(), pooled.data()}}});
  add_to(pooled, classifier_->pooler.bias);
  kernels::activate(Activation::Tanh, pooled, {}, pooled);
  float logit = 0;
  classifier_->output.weight->multiply(pool_, {{{0, pooled.data(), &logit}}});
  return logit + classifier_->output.bias[0];
}

Bert::Linear Bert::read_linear(const GgufFile& file, const std::string& name, size_t inputs,
                               size_t outputs) {
  return {&weights_.matrix(pool_, file.tensor(name + ".weight", inputs, outputs)),
          read_vector(file, name + ".bias", outputs)};
}

Bert::Norm Bert::read_norm(const GgufFile& file, const std::string& name) const {
  return {read_vector(file, name + ".weight", width_), read_vector(file, name + ".bias", width_)};
}

}  // namespace kvgraft::engine
