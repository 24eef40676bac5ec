#pragma once

#include <cstddef>
#include <ctime>
#include <vector>

#include "chat/jinja/syntax.h"
#include "chat/jinja/value.h"

namespace kvgraft::chat::jinja {

struct Output {
  Text text;
  /// The size of `text` before and after each pass of an outermost loop over messages, which are
  /// mappings with a `role`. Ascending, with repeats. This finds every turn in one rendering.
  std::vector<size_t> turn_edges;
};

/// Runs a template. Throws InvalidInput, naming the line, if it fails or exceeds a limit.
Output interpret(const Block& program, const Dict& globals, const std::tm& now);

}  // namespace kvgraft::chat::jinja
