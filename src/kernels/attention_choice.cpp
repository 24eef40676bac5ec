// Chooses between the two ways to compute attention.

#include "kernels/attention_parts.h"

namespace kvgraft::kernels {

void attend(ThreadPool& pool, const Attention& attention) {
  constexpr size_t kFewTokens = 16;
  (attention.tokens <= kFewTokens ? attend_across_keys : attend_across_queries)(pool, attention);
}

}  // namespace kvgraft::kernels
