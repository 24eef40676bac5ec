#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/fields.h"
#include "kvgraft/chat.h"
#include "server/routes.h"

/// What the protocols have in common when they read a request.
namespace kvgraft::server {

/// Reads the samplers' fields and those on caching, which every protocol takes by llama-server's
/// names, and the stop strings in the field `stop`, if it has one.
Request read_settings(Fields& fields, const Visit& visit, const Runtime& runtime,
                      std::string_view stop);

/// Adds the text of a part of a message.
void add_part(std::string& content, std::string_view text);

/// A conversation that ends with the assistant's text has that text continued.
void continue_last_answer(Conversation& conversation);

/// The message that the reply is to answer: the last that is no system message, or null.
const Fields* newest_of(std::vector<Fields>& messages);

/// A note in place of an image or a file, which the field `name` gives away. Throws if the user has
/// just sent it. No client takes back an earlier turn or a tool's result, so a refusal of those
/// would end the conversation.
std::string stand_in(const Fields& fields, std::string_view name, bool is_new);

/// An item of `Conversation::tools`.
Json function_tool(std::string_view name, std::string_view description, const Json& parameters,
                   bool is_strict);

/// OpenAI's `tool_choice`, where it is a word.
ToolChoice read_tool_choice(Fields& fields);

/// The fields that a protocol has for the parts of a chat request.
struct ChatFields {
  std::string_view messages;
  std::string_view schema;
};

/// Throws a 400 that names the field at fault.
ChatTurn prepare_turn(Runtime& runtime, ChatRequest request, ChatFields names);

/// In llama-server's words, which chat front ends display.
Json decode_speed(size_t tokens, double ms);

/// What `run --json` says beyond any protocol's fields, and the seed that would repeat the reply.
Json facts_of(const Completion& completion, const Sampling& sampling);

/// `prefix` and 24 random digits.
std::string random_id(std::string_view prefix);

}  // namespace kvgraft::server
