#include "cli/mcp_tools.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/fields.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/text.h"
#include "learning/task_fields.h"

namespace kvgraft::cli {
namespace {

constexpr std::string_view kMcpTools = R"json([
{"name": "search",
 "description": "Find the passages of the user's documents, and the stored solutions, that best match a query. It is fast, and runs no language model.",
 "inputSchema": {"type": "object", "required": ["query"], "properties": {
   "query": {"type": "string", "description": "A question, or some words"},
   "k": {"type": "integer", "minimum": 1, "maximum": 100, "description": "Most results; default 5"},
   "in": {"type": "string", "description": "Search only the documents under this name or folder"}}},
 "annotations": {"readOnlyHint": true, "openWorldHint": false}},
{"name": "ask",
 "description": "Answer a question from the user's library. Rely on the answer only if `verified` is true, or if `basis` is `rebound` and `caution` is null: those come from a checked solution. With `adapted`, check that `restated` is what you asked. If `missing` names parameters, give them to `call`. With any other basis a small local model may have written it, so read `source` yourself.",
 "inputSchema": {"type": "object", "required": ["question"], "properties": {
   "question": {"type": "string"},
   "only_known": {"type": "boolean", "description": "Give a null answer rather than let the local model guess"},
   "in": {"type": "string", "description": "Use only the documents under this name or folder"}}},
 "annotations": {"readOnlyHint": true, "openWorldHint": false}},
{"name": "call",
 "description": "Run a stored solution on named values, with no search and no model. `ask` gives its id in `source` or `nearest`, and the names in `arguments` and `missing`.",
 "inputSchema": {"type": "object", "required": ["id"], "properties": {
   "id": {"type": "string"},
   "arguments": {"type": "object", "description": "A value for each parameter; a text may have a unit, as in 12 lb"}}},
 "annotations": {"readOnlyHint": true, "openWorldHint": false}},
{"name": "eval",
 "description": "Ask the stored solutions questions whose answers you know, and count the right, wrong and declined ones. Nothing is recorded.",
 "inputSchema": {"type": "object", "required": ["tasks"], "properties": {
   "tasks": {"type": "array", "description": "Each has a `question` and its `answer`; one with no answer must be declined", "items": {"type": "object", "required": ["question"], "properties": {"question": {"type": "string"}}}}}},
 "annotations": {"readOnlyHint": true, "openWorldHint": false}},
{"name": "remember",
 "description": "Keep a solved question for later. Give a `program` with the `answer` that it must print, or with a `test`: it is run in a sandbox, kept only if it passes, and then also answers the question with other values. A text `answer` alone is kept as a note. Neither is verified until a person confirms it, and neither replaces a verified answer.",
 "inputSchema": {"type": "object", "required": ["question"], "properties": {
   "question": {"type": "string"},
   "answer": {"type": "string"},
   "program": {"type": "string", "description": "Python that assigns the question's values to variables, and prints the answer"},
   "test": {"type": "string", "description": "Python that raises if the program is wrong"},
   "entry_point": {"type": "string", "description": "The function that `test` checks"},
   "arguments": {"type": "object", "description": "Values by name. The question then has {name} in their places, and the program has each as a variable"},
   "parameters": {"type": "object", "description": "A JSON schema for any of the arguments"},
   "id": {"type": "string", "description": "A short name"}}},
 "annotations": {"idempotentHint": true, "openWorldHint": false}},
{"name": "history",
 "description": "List who changed the stored solutions and documents, when, and from what to what, newest first.",
 "inputSchema": {"type": "object", "properties": {
   "id": {"type": "string", "description": "Of one entry; by default all"},
   "limit": {"type": "integer", "minimum": 1, "maximum": 1000, "description": "Most changes; default 20"}}},
 "annotations": {"readOnlyHint": true, "openWorldHint": false}}
])json";

Json search_tool(Knowledge& knowledge, Fields& arguments, const Call& call) {
  SearchOptions options{.within = arguments.string("in").value_or("")};
  options.limit = arguments.integer("k", 1, 100).value_or(options.limit);
  return {{"results", knowledge.search(arguments.required_string("query"), options, call)}};
}

/// Token ids and timings would only fill the agent's context.
Json brief(const Json& answer) {
  Json result;
  for (const char* field :
       {"id", "answer", "text", "basis", "verified", "checked_by", "caution", "restated",
        "arguments", "missing", "source", "quote", "nearest", "columns", "rows", "notes"}) {
    result[field] = answer.at(field);
  }
  return result;
}

Json ask_tool(Knowledge& knowledge, Fields& arguments, const Call& call) {
  AskOptions options;
  options.only_known = arguments.flag("only_known").value_or(false);
  options.within = arguments.string("in").value_or("");
  return brief(knowledge.ask(arguments.required_string("question"), options, call));
}

Json call_tool(Knowledge& knowledge, Fields& arguments, const Call& call) {
  const std::string id = arguments.required_string("id");
  const Json* values = arguments.object("arguments");
  return brief(knowledge.call(id, values != nullptr ? dump_json(*values) : "{}", {}, call));
}

// Only a person can vouch for a text, so an agent's is a document: found and cited, never verified.
Json remember_note(Knowledge& knowledge, const Task& task, const Call& call) {
  const std::string hash = to_hex(sha256(bytes_of(task.question))).substr(0, 12);
  const Upload note{
      .name = fmt::format("unverified-notes/{}.md", hash),
      .bytes = fmt::format("# {}\n\n{}\n", collapse_spaces(task.question), task.answer),
      .replace = true};
  const Added added = knowledge.add(note, {.encoding = "UTF-8"}, call);
  if (added.status == AddStatus::Skipped) fail(ErrorKind::InvalidInput, "{}", added.reason);
  return {{"status", "noted"}, {"entry", added.id}, {"verified", false}};
}

Json remember_tool(Knowledge& knowledge, Fields& arguments, const Call& call) {
  const Task task = knowledge::read_task(arguments);
  if (task.program.empty() && task.sql.empty()) {
    if (task.answer.empty()) fail(ErrorKind::InvalidInput, "give an `answer`, or a `program`");
    return remember_note(knowledge, task, call);
  }
  const Learned learned = knowledge.learn(task, {.solve = false, .by_agent = true}, call);
  if (learned.status != LearnStatus::Deposited && learned.status != LearnStatus::Known) {
    fail(ErrorKind::InvalidInput, "{}: {}", to_string(learned.status), learned.reason);
  }
  return {{"status", to_string(learned.status)}, {"entry", learned.entry}, {"verified", false}};
}

Json history_tool(Knowledge& knowledge, Fields& arguments, const Call& call) {
  HistoryOptions options{.id = arguments.string("id").value_or("")};
  options.limit = arguments.integer("limit", 1, 1000).value_or(20);
  return {{"changes", knowledge.history(options, call)}};
}

}  // namespace

const Json& mcp_tools() {
  static const Json kTools = Json::parse(kMcpTools);
  return kTools;
}

Json call_mcp_tool(Knowledge& knowledge, std::string_view name, const Json& arguments,
                   const Call& call) {
  if (!arguments.is_object()) throw FieldError("arguments", "must be an object");
  Fields fields(arguments);
  if (name == "search") return search_tool(knowledge, fields, call);
  if (name == "call") return call_tool(knowledge, fields, call);
  if (name == "history") return history_tool(knowledge, fields, call);
  if (name == "eval") return knowledge.eval(knowledge::read_tasks(fields), {}, call);
  return name == "ask" ? ask_tool(knowledge, fields, call) : remember_tool(knowledge, fields, call);
}

}  // namespace kvgraft::cli
