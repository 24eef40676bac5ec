#pragma once

#include <string>

#include "chat/tool_syntax.h"
#include "kvgraft/json.h"

namespace kvgraft::chat {

/// Whether a function, as in OpenAI's `tools[].function`, insists on its schema.
bool is_strict(const Json& function);

/// A grammar for a reply whose calls name one of `functions`.
/// With `required`, the reply is one call and nothing else. Otherwise a `schema` that is not null
/// makes it either that, or JSON that fits the schema.
///
/// The arguments of a `strict` function fit its schema, or else this throws InvalidInput.
std::string tool_grammar(ToolSyntax syntax, const Json& functions, bool required,
                         const Json& schema);

}  // namespace kvgraft::chat
