#pragma once

#include "kvgraft/runtime.h"

namespace kvgraft::runtime {

/// `given`, with what the model's file recommends for each setting that is at its default. The seed
/// then depends on the prompt, so that equal requests still get equal replies.
Sampling with_recommended(Sampling given, const ModelInfo& model);

/// Warns if `sampling` is greedy, and the model's makers advise against that.
void warn_if_greedy(const Sampling& sampling, const ModelInfo& model);

}  // namespace kvgraft::runtime
