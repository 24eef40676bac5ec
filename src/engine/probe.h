#pragma once

#include "base/hash.h"
#include "engine/context.h"

namespace kvgraft::engine {

/// What a few tokens show of a model in a context.
struct Findings {
  Digest logits{};
  /// Whether their state came out and went back in with no change in the logits.
  bool can_graft = false;
  bool needs_whole_blobs = false;  ///< For that; see `Cache::Adoption`.
};

/// Probes a new context, and teaches its cache how state lies and how to adopt it. Throws
/// InvalidInput if the model is damaged.
///
/// That reads all weights three times. So for our kernels on the CPU, the findings are remembered
/// under the model's hash, the graphs that llama.cpp builds of it, this build and this machine.
Findings probe(const Model& model, Context& context);

}  // namespace kvgraft::engine
