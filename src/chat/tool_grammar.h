#pragma once

#include <string>

#include "chat/tool_syntax.h"
#include "kvgraft/json.h"

namespace kvgraft::chat {

/// Whether a function, as in OpenAI's `tools[].function`, insists on its schema.
bool is_strict(const Json& function);

/// A grammar for a reply whose calls name one of `functions`.
/// With `required`, the reply is one call and nothing else.
///
/// The arguments of a `strict` function fit its schema, or else this throws InvalidInput.
std::string tool_grammar(ToolSyntax syntax, const Json& functions, bool required);

}  // namespace kvgraft::chat
