#include "cli/mcp_tools.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/fields.h"
#include "base/hash.h"
#include "base/text.h"
#include "solutions/task_fields.h"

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
 "description": "Answer a question from the user's library. Rely on the answer only if `verified` is true or `basis` is `rebound`: those come from a checked solution. With any other basis a small local model may have written it, so read `source` yourself.",
 "inputSchema": {"type": "object", "required": ["question"], "properties": {
   "question": {"type": "string"},
   "only_known": {"type": "boolean", "description": "Give a null answer rather than let the local model guess"},
   "in": {"type": "string", "description": "Use only the documents under this name or folder"}}},
 "annotations": {"readOnlyHint": true, "openWorldHint": false}},
{"name": "remember",
 "description": "Keep a solved question for later. Give a `program` with the `answer` that it must print, or with a `test`: it is run in a sandbox, kept only if it passes, and then also answers the question with other values. A text `answer` alone is kept as an unverified note.",
 "inputSchema": {"type": "object", "required": ["question"], "properties": {
   "question": {"type": "string"},
   "answer": {"type": "string"},
   "program": {"type": "string", "description": "Python that assigns the question's values to variables, and prints the answer"},
   "test": {"type": "string", "description": "Python that raises if the program is wrong"},
   "entry_point": {"type": "string", "description": "The function that `test` checks"},
   "id": {"type": "string", "description": "A short name"}}},
 "annotations": {"idempotentHint": true, "openWorldHint": false}}
])json";

Json search_tool(Knowledge& knowledge, Fields& arguments, const Call& call) {
  SearchOptions options{.within = arguments.string("in").value_or("")};
  options.limit = arguments.integer("k", 1, 100).value_or(options.limit);
  return {{"results", knowledge.search(arguments.required_string("query"), options, call)}};
}

Json ask_tool(Knowledge& knowledge, Fields& arguments, const Call& call) {
  AskOptions options;
  options.only_known = arguments.flag("only_known").value_or(false);
  options.within = arguments.string("in").value_or("");
  const Json full = knowledge.ask(arguments.required_string("question"), options, call);
  Json result;  // Token ids and timings would only fill the agent's context.
  for (const char* field :
       {"answer", "text", "basis", "verified", "checked_by", "source", "nearest", "rows"}) {
    result[field] = full.at(field);
  }
  return result;
}

// Only a person can vouch for a text, so an agent's is a document: found and cited, never verified.
Json remember_note(Knowledge& knowledge, const Task& task, const Call& call) {
  const std::string hash = to_hex(sha256(bytes_of(task.question))).substr(0, 12);
  const Upload note{
      .name = fmt::format("unverified-notes/{}.md", hash),
      .bytes = fmt::format("# {}\n\n{}\n", collapse_spaces(task.question), task.answer),
      .replace = true};
  const Added added = knowledge.add(note, {.lazy = true, .encoding = "UTF-8"}, call);
  if (added.status == AddStatus::Skipped) fail(ErrorKind::InvalidInput, "{}", added.reason);
  return {{"status", "noted"}, {"entry", added.id}, {"verified", false}};
}

Json remember_tool(Knowledge& knowledge, Fields& arguments, const Call& call) {
  const Task task = knowledge::read_task(arguments);
  if (task.program.empty() && task.sql.empty()) {
    if (task.answer.empty()) fail(ErrorKind::InvalidInput, "give an `answer`, or a `program`");
    return remember_note(knowledge, task, call);
  }
  const Learned learned = knowledge.learn(task, {.solve = false, .lazy = true}, call);
  if (learned.status != LearnStatus::Deposited && learned.status != LearnStatus::Known) {
    fail(ErrorKind::InvalidInput, "{}: {}", to_string(learned.status), learned.reason);
  }
  return {{"status", to_string(learned.status)}, {"entry", learned.entry}, {"verified", true}};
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
  return name == "ask" ? ask_tool(knowledge, fields, call) : remember_tool(knowledge, fields, call);
}

}  // namespace kvgraft::cli
