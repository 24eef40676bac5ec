#pragma once

#include <span>
#include <string_view>

#include "documents/documents.h"
#include "kvgraft/runtime.h"

/// All that a model is told about documents. Each function returns `base` with a prompt and an
/// owner. The prompt opens with the one preamble and then one passage, whatever follows.
namespace kvgraft::knowledge::documents {

/// A passage and nothing after it: the state that `add` captures.
Request capture_request(const Runtime& runtime, const Passage& passage, Request base);

/// Asks about the first passage. The others follow as text, as many as the context holds.
Request question_request(const Runtime& runtime, std::span<const Passage> passages,
                         std::span<const Message> history, std::string_view question,
                         const Request& base);

}  // namespace kvgraft::knowledge::documents
