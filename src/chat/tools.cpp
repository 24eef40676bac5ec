#include "chat/tools.h"

#include <algorithm>

#include "base/error.h"

namespace kvgraft::chat {

std::vector<Tool> read_tools(const Json& tools) {
  std::vector<Tool> result;
  for (const Json& tool : tools) {
    const Json& function = tool.contains("function") ? tool["function"] : tool;
    if (!tools.is_array() || !function.contains("name") || !function["name"].is_string()) {
      fail(ErrorKind::InvalidInput, "`tools` must be an array of functions, each with a `name`");
    }
    result.push_back({.name = function["name"],
                      .parameters = function.value("parameters", Json()),
                      .is_strict = function.value("strict", Json()) == true});
  }
  return result;
}

const Tool* find_tool(const std::vector<Tool>& tools, std::string_view name) {
  const auto found = std::ranges::find(tools, name, &Tool::name);
  return found == tools.end() ? nullptr : &*found;
}

}  // namespace kvgraft::chat
