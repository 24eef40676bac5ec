#pragma once

#include <cstddef>
#include <span>
#include <stop_token>
#include <string>

#include "kvgraft/runtime.h"
#include "library/library.h"
#include "library/vector_index.h"

namespace kvgraft::engine {
class Encoder;
}

namespace kvgraft::knowledge {

/// What one call of `Knowledge` works with: its tenant's library, and models loaded on first use.
class Session {
 public:
  virtual ~Session() = default;

  virtual const Options& options() const = 0;
  virtual Library& library() = 0;
  virtual Runtime& runtime() = 0;
  virtual Runtime& teacher(const std::string& name) = 0;
  virtual runtime::Resources& resources() = 0;
  /// Null if the options name none, or if it cannot be had.
  virtual const engine::Encoder* embedder() = 0;
  virtual VectorCache& vectors() = 0;

  /// Who makes this call's changes.
  virtual std::string by() const = 0;
  virtual bool keeps_prompts() const { return true; }

  /// An empty request for this call's tenant, which ends when the call is cancelled.
  virtual Request request() const = 0;
  bool cancelled() const { return request().cancel.stop_requested(); }

  /// Whether the state of `tokens` more fits the budget. The first refusal is logged.
  virtual bool has_room(size_t tokens) = 0;
  /// Removes these owners' state from the store. It loads no model.
  virtual void forget(std::span<const std::string> owners) = 0;
  /// That of all that changes to the library have replaced. Call it after their transaction.
  void forget_stale() { forget(library().take_stale_owners()); }
};

}  // namespace kvgraft::knowledge
