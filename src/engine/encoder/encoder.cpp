#include "engine/encoder/encoder.h"

#include <llama.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "engine/encoder/bert.h"
#include "engine/encoder/subword_tokenizer.h"
#include "engine/exact/cpu_executor.h"
#include "engine/model_files.h"
#include "kernels/rows.h"

namespace kvgraft::engine {
namespace {

// Any change to the tokens or the bytes that this folder gives needs a new name here.
constexpr std::string_view kEncoderFormat = "kvgraft-encoder-1";

/// Sequences are run together until they have this many tokens: enough to share each read of the
/// weights, and few enough that their rows stay in the cores' caches.
constexpr size_t kBatchTokens = 128;
/// Only so many batches are tokenized at a time, and between such runs other models get the pool.
constexpr size_t kBatchesPerThread = 8;

using Pieces = std::vector<SubwordTokenizer::Piece>;

GgufFile open_encoder(const std::filesystem::path& path) {
  select_isa_from_environment();
  GgufFile file(path);
  const std::string_view architecture = file.text("general.architecture");
  if (architecture != "bert") {
    fail(ErrorKind::InvalidInput, "it is a {} model, not BERT or XLM-RoBERTa",
         excerpt(architecture));
  }
  return file;
}

void append_ids(Bert::Sequence& sequence, const Pieces& pieces) {
  for (const SubwordTokenizer::Piece& piece : pieces) sequence.tokens.push_back(piece.id);
}

Encoder::Vector unit_vector(std::span<const float> values) {
  Encoder::Vector unit(values.size());
  kernels::l2_norm(values, 1e-12F, unit);
  return unit;
}

}  // namespace

class Encoder::Impl {
 public:
  Impl(const std::filesystem::path& path, kernels::ThreadPool& pool)
      : pool(pool),
        name(path.string()),
        files(path),
        file(open_encoder(path)),
        loaded_sum(file.hash()),
        identity(to_hex(Sha256()
                            .field(kEncoderFormat)
                            .field(Executor::arithmetic())
                            .update(loaded_sum)
                            .finish())),
        tokenizer(file),
        bert(file, tokenizer.size(), pool),
        prefixes{tokenizer.split(file.text("kvgraft.prefix.query", "")),
                 tokenizer.split(file.text("kvgraft.prefix.passage", ""))} {
    const uint32_t pooling = file.integer("bert.pooling_type", LLAMA_POOLING_TYPE_MEAN);
    if (pooling == LLAMA_POOLING_TYPE_LAST)
      fail(ErrorKind::InvalidInput, "it pools the last token");
    if (pooling == LLAMA_POOLING_TYPE_CLS) pooled = Bert::Wanted::First;
    const size_t marks = !bert.has_classifier() ? 2 : tokenizer.is_unigram() ? 4 : 3;
    const size_t reserved = marks + std::max(prefixes[0].size(), prefixes[1].size());
    if (bert.positions() <= reserved) fail(ErrorKind::InvalidInput, "it has no room for a text");
    max_tokens = bert.positions() - reserved;
    files.check_untouched();
  }

  struct Batch {
    size_t first;  ///< The index of its first sequence in the call.
    std::vector<Bert::Sequence> sequences;
  };

  /// Runs the sequences `make(i)` for each i below `count`, and calls `use(i, states)` on any
  /// thread.
  template <class Make, class Use>
  void run(size_t count, Bert::Wanted wanted, const Make& make, const Use& use) const {
    for (size_t next = 0; next < count;) {
      std::vector<Batch> batches;
      while (next < count && batches.size() < kBatchesPerThread * pool.size()) {
        Batch& batch = batches.emplace_back(Batch{next});
        for (size_t tokens = 0; tokens < kBatchTokens && next < count;) {
          tokens += batch.sequences.emplace_back(make(next++)).tokens.size();
        }
      }
      // With enough batches each thread takes whole ones, and waits for no other between layers.
      // Otherwise the threads share each step of one batch.
      const auto run_one = [&](size_t b) { run_batch(batches[b], wanted, use); };
      const auto run_all = [&] {
        if (2 * batches.size() > pool.size()) return pool.run(batches.size(), run_one);
        for (size_t b = 0; b < batches.size(); ++b) run_one(b);
      };
      files.read(run_all, [this] { return file.hash() == loaded_sum; });
    }
  }

  template <class Use>
  void run_batch(const Batch& batch, Bert::Wanted wanted, const Use& use) const {
    const std::vector<float> states = bert.run(batch.sequences, wanted);
    if (!std::isfinite(kernels::sum(states))) {
      fail(ErrorKind::InvalidInput, "the model {} is damaged: it gives no numbers", name);
    }
    std::span<const float> rest = states;
    for (size_t i = 0; i < batch.sequences.size(); ++i) {
      const size_t size = batch.sequences[i].tokens.size() * bert.width();
      use(batch.first + i, rest.first(size));
      rest = rest.subspan(size);
    }
  }

  std::vector<TokenVectors> embed(std::span<const std::string_view> texts, Role role,
                                  bool with_tokens) const {
    if (bert.has_classifier()) {
      fail(ErrorKind::InvalidInput, "{} is a cross-encoder, and gives no vectors", name);
    }
    const Pieces& prefix = prefixes[role == Role::Query ? 0 : 1];
    const size_t width = bert.width();
    std::vector<TokenVectors> results(texts.size());
    const auto make = [&](size_t i) {
      const Pieces pieces = tokenizer.split(texts[i], max_tokens);
      if (with_tokens) results[i].spans = spans_of(pieces);
      Bert::Sequence sequence{{tokenizer.opener()}};
      append_ids(sequence, prefix);
      append_ids(sequence, pieces);
      sequence.tokens.push_back(tokenizer.separator());
      return sequence;
    };
    const auto use = [&](size_t i, std::span<const float> states) {
      Vector sum(states.begin(), states.begin() + static_cast<ptrdiff_t>(width));
      for (size_t at = width; pooled == Bert::Wanted::All && at < states.size(); at += width) {
        kernels::combine(kernels::Arithmetic::Add, sum, states.subspan(at, width), sum);
      }
      results[i].text = unit_vector(sum);
      for (size_t t = 0; t < results[i].spans.size(); ++t) {
        const size_t position = 1 + prefix.size() + t;
        results[i].tokens.push_back(unit_vector(states.subspan(position * width, width)));
      }
    };
    run(texts.size(), with_tokens ? Bert::Wanted::All : pooled, make, use);
    return results;
  }

  Bert::Sequence join(const Pair& pair) const {
    Pieces query = tokenizer.split(pair.query, max_tokens);
    const size_t kept = std::min(query.size(), max_tokens / 2);
    const Pieces passage = tokenizer.split(pair.passage, max_tokens - kept);
    query.resize(std::min(query.size(), max_tokens - passage.size()));

    Bert::Sequence sequence{{tokenizer.opener()}};
    append_ids(sequence, query);
    sequence.tokens.push_back(tokenizer.separator());
    // XLM-RoBERTa marks the second text with another separator, and BERT with an embedding.
    if (tokenizer.is_unigram()) {
      sequence.tokens.push_back(tokenizer.separator());
    } else {
      sequence.second_segment = sequence.tokens.size();
    }
    append_ids(sequence, passage);
    sequence.tokens.push_back(tokenizer.separator());
    return sequence;
  }

  std::vector<TokenSpan> spans_of(const Pieces& pieces) const {
    std::vector<TokenSpan> spans;
    for (const auto& [id, begin, end] : pieces) {
      spans.push_back({begin, end, id == tokenizer.unknown()});
    }
    return spans;
  }

  kernels::ThreadPool& pool;
  std::string name;
  ModelFiles files;
  GgufFile file;
  Checksum loaded_sum;
  std::string identity;
  SubwordTokenizer tokenizer;
  Bert bert;
  std::array<Pieces, 2> prefixes;           ///< Of a query, and of a passage.
  Bert::Wanted pooled = Bert::Wanted::All;  ///< The tokens whose mean is a text's vector.
  size_t max_tokens = 0;
};

Encoder::Encoder(const std::filesystem::path& path, kernels::ThreadPool& pool) try
    : impl_(std::make_unique<Impl>(path, pool)) {
} catch (const Error& error) {
  fail(error.kind(), "{} cannot be an embedder or a reranker: {}", path.string(), error.what());
}

Encoder::~Encoder() = default;

const std::string& Encoder::identity() const { return impl_->identity; }

size_t Encoder::dimensions() const { return impl_->bert.width(); }

bool Encoder::scores_pairs() const { return impl_->bert.has_classifier(); }

size_t Encoder::max_tokens() const { return impl_->max_tokens; }

std::vector<TokenSpan> Encoder::tokenize(std::string_view text) const {
  return impl_->spans_of(impl_->tokenizer.split(text));
}

std::vector<Encoder::Vector> Encoder::embed(std::span<const std::string_view> texts,
                                            Role role) const {
  std::vector<Vector> vectors;
  for (TokenVectors& result : impl_->embed(texts, role, /*with_tokens=*/false)) {
    vectors.push_back(std::move(result.text));
  }
  return vectors;
}

std::vector<Encoder::TokenVectors> Encoder::embed_tokens(std::span<const std::string_view> texts,
                                                         Role role) const {
  return impl_->embed(texts, role, /*with_tokens=*/true);
}

std::vector<float> Encoder::score(std::span<const Pair> pairs) const {
  if (!scores_pairs()) {
    fail(ErrorKind::InvalidInput, "{} is an embedder, not a cross-encoder", impl_->name);
  }
  std::vector<float> logits(pairs.size());
  impl_->run(
      pairs.size(), Bert::Wanted::First, [&](size_t i) { return impl_->join(pairs[i]); },
      [&](size_t i, std::span<const float> states) {
        logits[i] = impl_->bert.classify(states.first(dimensions()));
      });
  return logits;
}

}  // namespace kvgraft::engine
