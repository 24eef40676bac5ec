#pragma once

#include <string>

#include "chat/tool_syntax.h"
#include "kvgraft/json.h"

/// Grammars, in llama.cpp's GBNF, that hold a reply to the form that a caller asks for.
namespace kvgraft::chat {

/// For JSON that fits a JSON Schema, with properties in the schema's order.
/// Throws InvalidInput for a keyword that a grammar cannot enforce, such as `pattern`.
std::string json_grammar(const Json& schema);

/// Whether a function, as in OpenAI's `tools[].function`, insists on its schema.
bool is_strict(const Json& function);

/// For a reply whose calls name one of `functions`.
/// With `required`, the reply is one call and nothing else.
///
/// The arguments of a `strict` function fit its schema, or else this throws InvalidInput.
std::string tool_grammar(ToolSyntax syntax, const Json& functions, bool required);

}  // namespace kvgraft::chat
