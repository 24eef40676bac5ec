#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "kvgraft/chat.h"
#include "server/fields.h"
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

/// Stands for an image or a file in a tool's result. An agent cannot take back what a tool
/// returned, so a refusal would end its session.
inline constexpr std::string_view kUnreadableResult = "[Not text, so this model cannot read it.]";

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
