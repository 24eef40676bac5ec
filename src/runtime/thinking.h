#pragma once

#include <string>
#include <string_view>

#include "kvgraft/runtime.h"

namespace kvgraft::runtime {

/// A reply in two requests: the model's thoughts, and then an answer whose opening we write. So the
/// thoughts can have a limit of their own, and the answer a grammar.
class Thinking {
 public:
  explicit Thinking(const Runtime& runtime) : runtime_(runtime) {}

  /// Whether the model's template has a place for thoughts.
  bool is_possible() const;

  /// `base` as a request that goes on inside the thoughts, and stops at their end.
  Request begin(Conversation conversation, Request base) const;

  /// The prompt of the answer. It ends the thoughts if the model has not.
  Prompt conclude(Prompt prompt, const Completion& thoughts, std::string_view opening) const;

 private:
  void append_markup(Prompt& prompt, std::string_view markup) const;

  const Runtime& runtime_;
};

}  // namespace kvgraft::runtime
