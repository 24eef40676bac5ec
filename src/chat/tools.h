#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "kvgraft/json.h"

namespace kvgraft::chat {

/// A function that the model may call.
struct Tool {
  std::string name;
  Json parameters;         ///< A JSON schema, or null if it takes none.
  bool is_strict = false;  ///< Whether a call must fit that schema.
};

/// Reads OpenAI's `tools` array. Throws InvalidInput.
std::vector<Tool> read_tools(const Json& tools);

/// Null if there is none of that name.
const Tool* find_tool(const std::vector<Tool>& tools, std::string_view name);

}  // namespace kvgraft::chat
