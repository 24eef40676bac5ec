#pragma once

#include <optional>
#include <string>

#include "chat/gbnf.h"
#include "kvgraft/json.h"

namespace kvgraft::chat {

/// An expression for the text of a string that has a flat schema's `pattern` or `format`, or
/// nothing if the schema asks for neither. With `is_json` the text is escaped as in JSON.
///
/// Lookarounds, word boundaries and some cases of `length` are left to the check afterwards.
/// Throws InvalidInput for a pattern that is malformed, or has a back reference.
std::optional<std::string> patterned_text(Gbnf& rules, const Json& flat, Count length,
                                          bool is_json);

}  // namespace kvgraft::chat
