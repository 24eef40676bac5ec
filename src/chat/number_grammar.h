#pragma once

#include <optional>
#include <string>

#include "chat/gbnf.h"
#include "kvgraft/json.h"

namespace kvgraft::chat {

/// An expression for the numbers that a flat schema allows, or nothing if there are none. Some
/// cases of `multipleOf` are left to the check afterwards.
std::optional<std::string> number_expression(Gbnf& rules, const Json& flat);

}  // namespace kvgraft::chat
