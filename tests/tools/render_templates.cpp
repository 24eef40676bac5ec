// Renders chat templates for the tests that compare them with Python's jinja2.
// Reads one {"source", "conversations"} a line, and writes one array of renderings a line.

#include <iostream>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "chat/chat_template.h"
#include "kvgraft/error.h"

namespace kvgraft {
namespace {

Conversation read_conversation(const Json& json) {
  Conversation conversation{.tools = json.contains("tools") ? json["tools"].dump() : "",
                            .variables = json.value("variables", Json::object()).dump(),
                            .add_generation_prompt = json.value("add_generation_prompt", true)};
  for (const Json& item : json["messages"]) {
    Message message{.role = item["role"],
                    .content = item["content"],
                    .reasoning = item.value("reasoning_content", ""),
                    .tool_call_id = item.value("tool_call_id", ""),
                    .name = item.value("name", "")};
    for (const Json& call : item.value("tool_calls", Json::array())) {
      message.tool_calls.push_back(
          {call["id"], call["function"]["name"], call["function"]["arguments"].dump()});
    }
    conversation.messages.push_back(std::move(message));
  }
  return conversation;
}

Json render(const std::string& source, const Json& conversation) {
  try {
    const chat::Rendering rendering =
        chat::ChatTemplate(source, "<s>", "</s>").render(read_conversation(conversation));
    Json markup = Json::array();
    for (const chat::Segment& segment : rendering.segments) {
      if (!segment.markup) continue;
      markup.push_back(rendering.text.substr(segment.begin, segment.end - segment.begin));
    }
    return {{"text", rendering.text}, {"markup", markup}, {"turn_ends", rendering.turn_ends}};
  } catch (const Error& error) {
    return {{"error", error.what()}};
  }
}

}  // namespace
}  // namespace kvgraft

int main() {
  using kvgraft::Json;
  for (std::string line; std::getline(std::cin, line);) {
    const Json job = Json::parse(line);
    Json renderings = Json::array();
    for (const Json& conversation : job["conversations"]) {
      renderings.push_back(kvgraft::render(job["source"], conversation));
    }
    std::cout << kvgraft::dump_json(renderings) << '\n';
  }
}
