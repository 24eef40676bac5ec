// Runs chat templates for the tests. Reads one {"source", "conversations"} a line, and writes one
// array of results a line.
//
// With "fitted", a template is probed and its conversations are fitted, as for a model. A result
// then also has the message that the conversation's "reply" is parsed into, and for each of its
// "samples" one from a random reply that its tools' or its "schema"'s grammar allows.

#include <iostream>
#include <map>
#include <nlohmann/json.hpp>
#include <random>

#include "base/json.h"
#include "chat/chat_template.h"
#include "chat/reply_grammar.h"
#include "chat/reply_parser.h"
#include "engine/grammar_matcher.h"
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

Json describe(const chat::Rendering& rendering) {
  Json markup = Json::array();
  for (const chat::Segment& segment : rendering.segments) {
    if (!segment.markup) continue;
    markup.push_back(rendering.text.substr(segment.begin, segment.end - segment.begin));
  }
  return {{"text", rendering.text}, {"markup", markup}, {"turn_ends", rendering.turn_ends}};
}

Json parse(const chat::ReplyFormat& format, const chat::ReplyRules& rules, std::string_view reply,
           size_t step) {
  using Place = chat::ReplyParser::Place;
  chat::ReplyParser parser(format, rules.tools,
                           rules.is_reasoning ? Place::Reasoning : Place::Start);
  Message message;
  for (size_t i = 0; i < reply.size(); i += step)
    chat::append(message, parser.feed(reply.substr(i, step)));
  chat::append(message, parser.finish());
  Json calls = Json::array();
  for (const ToolCall& call : message.tool_calls)
    calls.push_back({call.name, Json::parse(call.arguments)});
  return {{"reply", reply},
          {"content", message.content},
          {"reasoning", message.reasoning},
          {"calls", calls}};
}

/// Follows `wish` as far as the grammar lets it, and goes on at random. It leans to characters that
/// close something, and to finishing a marker, so that it comes to an end.
std::string sample(const engine::Grammar& grammar, std::string_view wish, std::string_view markup,
                   std::mt19937& random) {
  constexpr size_t kLongest = 3000;
  constexpr std::string_view kClosers = "\"]}<\n";
  engine::GrammarMatcher matcher(grammar);
  std::vector<engine::Piece> bytes;
  for (Token byte = 1; byte < 256; ++byte) bytes.push_back({{static_cast<char>(byte)}, byte});
  std::string text;
  const auto add = [&](std::string_view piece) {
    if (piece.empty() || !matcher.allows({std::string(piece)})) return false;
    matcher.accept({std::string(piece)});
    text += piece;
    return true;
  };
  while (add(wish.substr(0, 1))) wish.remove_prefix(1);
  chat::Pattern markers = chat::to_pattern(markup);
  std::erase_if(markers, [](const std::string& atom) { return !chat::is_marker(atom); });
  while (text.size() < kLongest && !matcher.is_complete()) {
    if (random() % 3 == 0 && add(kClosers.substr(random() % kClosers.size(), 1))) continue;
    if (!markers.empty() && random() % 3 == 0 && add(markers[random() % markers.size()])) continue;
    std::vector<Token> allowed = matcher.allowed(bytes);
    if (allowed.empty())
      throw Error(ErrorKind::Corrupt, "the grammar has a dead end after " + text);
    if (allowed[0] < 0x80) std::erase_if(allowed, [](Token byte) { return byte >= 0x80; });
    add(bytes[allowed[random() % allowed.size()] - 1].bytes);
  }
  return text;
}

Json run_fitted(const chat::ChatTemplate& chat_template, const Json& job) {
  const chat::ReplyFormat& format = chat_template.format();
  const chat::Rendering rendering = chat_template.render(read_conversation(job));
  const chat::ReplyRules rules{.tools = chat::read_tools(job.value("tools", Json::array())),
                               .must_call = job.value("must_call", false),
                               .schema = job.contains("schema") ? &job["schema"] : nullptr,
                               .may_reason = !job.value("must_call", false),
                               .is_reasoning = format.opens_reasoning(rendering.last_markup())};
  Json result = describe(rendering);
  result["is_reasoning"] = rules.is_reasoning;
  result["has_own_calls"] = chat_template.has_own_calls();
  result["reasoning_close"] = chat::to_text(format.reasoning_close);
  const std::string reply = job.value("reply", "");
  result["parsed"] = parse(format, rules, reply, reply.size() + 1);
  if (parse(format, rules, reply, 1) != result["parsed"]) result["error"] = "streaming differs";
  if (!job.contains("samples")) return result;

  const auto grammar = engine::Grammar::parse(chat::reply_grammar(format, rules), {});
  const std::string markup =
      format.calls->tags ? chat::to_text(format.calls->tags->string_close) : "";
  std::mt19937 random(1);
  for (int i = 0; i < job["samples"]; ++i) {
    result["samples"].push_back(
        parse(format, rules, sample(grammar, reply, markup, random), SIZE_MAX / 2));
  }
  return result;
}

Json run(const Json& job) {
  static std::map<std::string, chat::ChatTemplate> probed;
  const std::string source = job["source"];
  Json results = Json::array();
  for (const Json& conversation : job["conversations"]) {
    try {
      results.push_back(
          job.contains("fitted")
              ? run_fitted(probed.try_emplace(source, source, "<s>", "</s>").first->second,
                           conversation)
              : describe(
                    chat::Renderer(source, "<s>", "</s>").render(read_conversation(conversation))));
    } catch (const Error& error) {
      results.push_back({{"error", error.what()}});
    }
  }
  return results;
}

}  // namespace
}  // namespace kvgraft

int main() {
  for (std::string line; std::getline(std::cin, line);) {
    std::cout << kvgraft::dump_json(kvgraft::run(kvgraft::Json::parse(line))) << '\n' << std::flush;
  }
}
