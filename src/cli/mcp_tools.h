#pragma once

#include <string_view>

#include "kvgraft/knowledge.h"

/// What `kvgraft mcp` offers to an agent.
namespace kvgraft::cli {

/// Their names, descriptions and schemas, as `tools/list` gives them.
const Json& mcp_tools();

/// Runs one of them, and returns a JSON object. Throws Error, which the agent should read.
Json call_mcp_tool(Knowledge& knowledge, std::string_view name, const Json& arguments,
                   const Call& call);

}  // namespace kvgraft::cli
