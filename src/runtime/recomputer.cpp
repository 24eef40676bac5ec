#include "runtime/recomputer.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "engine/engine.h"
#include "kvgraft/hub.h"
#include "runtime/chain.h"

namespace kvgraft::runtime {

Recomputer::Recomputer(const ModelOptions& options)
    : engine_(std::make_unique<engine::Engine>(pull_model(options.name), options)),
      identity_(to_hex(engine_->identity())) {
  if (!engine_->can_graft()) fail(ErrorKind::Unavailable, "this model's state cannot be read");
}

Recomputer::~Recomputer() = default;

store::Block Recomputer::recompute(std::span<const store::BlockHeader> chain) {
  engine::Context& context = engine_->context();
  if (chain.back().end() > context.shape().tokens) {
    fail(ErrorKind::ContextOverflow, "a block ends at token {}, beyond the context of {} (see -c)",
         chain.back().end(), context.shape().tokens);
  }
  size_t kept =
      std::ranges::mismatch(computed_, chain, {}, {}, &store::BlockHeader::id).in2 - chain.begin();
  const bool can_go_back = !engine_->model().is_recurrent() && context.cache().window() == 0;
  if (!can_go_back && kept < computed_.size()) kept = 0;
  computed_.resize(kept);
  context.cache().truncate(0, kept == 0 ? 0 : chain[kept - 1].end());

  // A block at a time, as the pinned level requires.
  for (const store::BlockHeader& header : chain.subspan(kept)) {
    for (const Token token : header.tokens) engine_->vocabulary().check(token);
    context.compute(std::array{engine::Part{.position = header.start, .tokens = header.tokens}});
    computed_.push_back(header.id());
  }
  return block_from_slot(context.cache(), 0, chain.back(), context.cache().snapshot(0));
}

}  // namespace kvgraft::runtime
