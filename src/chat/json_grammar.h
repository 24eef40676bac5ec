#pragma once

#include <string>

#include "chat/gbnf.h"
#include "kvgraft/json.h"

namespace kvgraft::chat {

/// A grammar for JSON that fits a JSON Schema, with properties in the schema's order.
/// Throws InvalidInput for a keyword that it cannot enforce, such as `pattern`.
std::string json_grammar(const Json& schema);

/// The same as an expression over `rules`, for use within a larger grammar.
std::string schema_expression(Gbnf& rules, const Json& schema);

}  // namespace kvgraft::chat
