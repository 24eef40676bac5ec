#include "server/typed_tools.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/text.h"

namespace kvgraft::server {
namespace {

// By their type without its date.
constexpr std::string_view kAnthropicTools = R"json({
"bash": {
  "description": "Run a command in a bash session, which keeps its state between calls.",
  "parameters": {"type": "object", "properties": {
    "command": {"type": "string"},
    "restart": {"type": "boolean", "description": "Start a new session, and run nothing"}}}},
"text_editor": {
  "description": "View a file or a folder, or create or edit a file.",
  "parameters": {"type": "object", "required": ["command", "path"], "properties": {
    "command": {"type": "string", "enum": ["view", "create", "str_replace", "insert"]},
    "path": {"type": "string"},
    "view_range": {"type": "array", "items": {"type": "integer"}, "description": "For view: the first and last line"},
    "file_text": {"type": "string", "description": "For create"},
    "old_str": {"type": "string", "description": "For str_replace: text that the file has once"},
    "new_str": {"type": "string", "description": "For str_replace"},
    "insert_line": {"type": "integer", "description": "For insert: the line after which to insert"},
    "insert_text": {"type": "string", "description": "For insert"}}}},
"memory": {
  "description": "Read and write notes in files under /memories, which outlast this conversation.",
  "parameters": {"type": "object", "required": ["command"], "properties": {
    "command": {"type": "string", "enum": ["view", "create", "str_replace", "insert", "delete", "rename"]},
    "path": {"type": "string", "description": "For all but rename"},
    "view_range": {"type": "array", "items": {"type": "integer"}, "description": "For view: the first and last line"},
    "file_text": {"type": "string", "description": "For create"},
    "old_str": {"type": "string", "description": "For str_replace: text that the file has once"},
    "new_str": {"type": "string", "description": "For str_replace"},
    "insert_line": {"type": "integer", "description": "For insert: the line after which to insert"},
    "insert_text": {"type": "string", "description": "For insert"},
    "old_path": {"type": "string", "description": "For rename"},
    "new_path": {"type": "string", "description": "For rename"}}}}
})json";

constexpr std::string_view kOpenAiTools = R"json({
"shell": {
  "holder": "action",
  "description": "Run shell commands, one after another.",
  "parameters": {"type": "object", "required": ["commands"], "properties": {
    "commands": {"type": "array", "items": {"type": "string"}},
    "timeout_ms": {"type": "integer"}}}},
"local_shell": {
  "holder": "action",
  "description": "Run a program.",
  "parameters": {"type": "object", "required": ["type", "command", "env"], "properties": {
    "type": {"type": "string", "enum": ["exec"]},
    "command": {"type": "array", "items": {"type": "string"}, "description": "The program and its arguments"},
    "env": {"type": "object", "additionalProperties": {"type": "string"}},
    "working_directory": {"type": "string"}}}},
"apply_patch": {
  "holder": "operation",
  "description": "Create, change or delete a file.",
  "parameters": {"type": "object", "required": ["type", "path", "diff"], "properties": {
    "type": {"type": "string", "enum": ["create_file", "update_file", "delete_file"]},
    "path": {"type": "string"},
    "diff": {"type": "string", "description": "Lines that start with + to add, - to remove, or a space for context. In an update, a line @@ opens each hunk. Empty to delete"}}}}
})json";

const Json* entry_in(const Json& tools, std::string_view name) {
  const auto found = tools.find(name);
  return found == tools.end() ? nullptr : &*found;
}

}  // namespace

const Json* anthropic_tool(std::string_view type) {
  static const Json kTools = Json::parse(kAnthropicTools);
  return entry_in(kTools, type.substr(0, type.rfind('_')));
}

const Json* openai_tool(std::string_view type) {
  static const Json kTools = Json::parse(kOpenAiTools);
  return entry_in(kTools, type);
}

void leave_out(std::vector<Fields>& tools, bool has_others) {
  for (Fields& tool : tools) {
    const std::string type = tool.required_string("type");
    const bool needs_sight = type.starts_with("computer") || type.starts_with("browser");
    if (has_others && !needs_sight) continue;
    tool.refuse("type", fmt::format("is {}, which {}", excerpt(type),
                                    needs_sight ? "needs a model that sees images"
                                                : "runs on its maker's servers, and not here"));
  }
}

}  // namespace kvgraft::server
