#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "base/hash.h"
#include "engine/context.h"
#include "engine/model.h"
#include "engine/probe.h"
#include "engine/vocabulary.h"
#include "kvgraft/options.h"

namespace kvgraft::engine {

/// At the pinned level, prompts are computed in chunks that end at multiples of this many tokens.
inline constexpr size_t kGrid = 256;

/// The number of threads that `ModelOptions::threads` stands for. Throws InvalidInput.
int thread_count(int wanted);

/// A model ready to compute, at the best level of exactness that it and this machine allow.
class Engine {
 public:
  /// Loads the GGUF at `path` and probes it. Throws InvalidInput for a damaged model or bad
  /// options. It computes on `pool`, which must outlive it, or else on threads of its own.
  Engine(const std::filesystem::path& path, const ModelOptions& options,
         kernels::ThreadPool* pool = nullptr);

  const Model& model() const { return model_; }
  const Vocabulary& vocabulary() const { return *vocabulary_; }
  Context& context() { return *context_; }
  Cache& cache() { return context_->cache(); }
  const Context::Shape& shape() const { return context_->shape(); }

  /// Why the level is not portable; empty if it is.
  const std::string& pinned_reason() const { return pinned_reason_; }

  /// Whether the probe took state out and put it back with no change in the logits.
  bool can_graft() const { return can_graft_; }

  /// A hash of all that decides the bytes of this engine's state.
  const Digest& identity() const { return identity_; }

 private:
  Findings start(Context::Shape shape);
  void warm_up(size_t expected_tokens);

  std::optional<kernels::ThreadPool> own_pool_;
  kernels::ThreadPool& pool_;
  Model model_;
  std::optional<Vocabulary> vocabulary_;  ///< Made last, as its loading takes longest.
  std::unique_ptr<Context> context_;
  std::string pinned_reason_;
  bool can_graft_ = false;
  Digest identity_{};
};

}  // namespace kvgraft::engine
