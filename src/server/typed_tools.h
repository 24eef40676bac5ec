#pragma once

#include <string_view>
#include <vector>

#include "base/fields.h"

/// Tools that a request gives by their type alone, since their maker's models know them by heart.
namespace kvgraft::server {

/// The `description` and `parameters` of one that the client runs, or null. One of OpenAI's also
/// has `holder`, the field of a call that holds its arguments.
const Json* anthropic_tool(std::string_view type);
const Json* openai_tool(std::string_view type);

/// Lets a request go on without these typed `tools`, or throws. Agents offer web search beside
/// their own tools, and can do without it. A request with no other tool is made for the search's
/// sake, and its client would take what the model invents for results.
void leave_out(std::vector<Fields>& tools, bool has_others);

}  // namespace kvgraft::server
