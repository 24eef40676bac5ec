#include "cli/mcp_tools.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"

namespace kvgraft::cli {
namespace {

constexpr std::string_view kMcpTools = R"json([
{"name": "search",
 "description": "Find the passages of the user's documents, and the stored solutions, that best match a query. It is fast, and runs no language model.",
 "inputSchema": {"type": "object", "required": ["query"], "properties": {
   "query": {"type": "string", "description": "A question, or some words"},
   "k": {"type": "integer", "minimum": 1, "maximum": 100, "description": "Most results; default 5"}}},
 "annotations": {"readOnlyHint": true, "openWorldHint": false}},
{"name": "ask",
 "description": "Answer a question from the user's library. Rely on the answer only if `verified` is true or `basis` is `rebound`: those come from a checked solution. With any other basis a small local model may have written it, so read `source` yourself.",
 "inputSchema": {"type": "object", "required": ["question"], "properties": {
   "question": {"type": "string"},
   "only_known": {"type": "boolean", "description": "Give a null answer rather than let the local model guess"}}},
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

template <class T>
T argument(const Json& arguments, const char* name, const std::optional<T>& fallback = {}) try {
  if (fallback && arguments.value(name, Json()).is_null()) return *fallback;
  return arguments.at(name).get<T>();
} catch (const Json::exception&) {
  fail(ErrorKind::InvalidInput, "`{}` must be given as a {}", name, Json(T()).type_name());
}

Json search_tool(Knowledge& knowledge, const Json& arguments, const Call& call) {
  const auto most = argument<double>(arguments, "k", 5);
  check_range("k", most, 1, 100);
  return {{"results", knowledge.search(argument<std::string>(arguments, "query"),
                                       {.limit = static_cast<size_t>(most)}, call)}};
}

Json ask_tool(Knowledge& knowledge, const Json& arguments, const Call& call) {
  const Json full =
      knowledge.ask(argument<std::string>(arguments, "question"),
                    {.only_known = argument<bool>(arguments, "only_known", false)}, call);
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
      .bytes = fmt::format("# {}\n\n{}\n", collapse_spaces(task.question), task.answer)};
  const Added added = knowledge.add(note, {.lazy = true, .encoding = "UTF-8"}, call);
  if (added.status == AddStatus::Skipped) fail(ErrorKind::InvalidInput, "{}", added.reason);
  return {{"status", "noted"}, {"entry", added.id}, {"verified", false}};
}

Json remember_tool(Knowledge& knowledge, const Json& arguments, const Call& call) {
  const Task task = task_from_json(arguments);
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
  if (!arguments.is_object()) fail(ErrorKind::InvalidInput, "the arguments must be an object");
  if (name == "search") return search_tool(knowledge, arguments, call);
  return name == "ask" ? ask_tool(knowledge, arguments, call)
                       : remember_tool(knowledge, arguments, call);
}

}  // namespace kvgraft::cli
