#include "runtime/thinking.h"

#include <nlohmann/json.hpp>

#include "base/json.h"
#include "chat/chat_template.h"

namespace kvgraft::runtime {

using chat::to_text;

bool Thinking::is_possible() const { return runtime_.chat_template().format().reasons(); }

Request Thinking::begin(Conversation conversation, Request base) const {
  const chat::ChatTemplate& chat_template = runtime_.chat_template();
  const chat::ReplyFormat& format = chat_template.format();
  conversation.variables = dump_json(Json::object({{chat_template.reasoning_switch(), true}}));
  conversation.opening.clear();
  const chat::Rendering rendering = chat_template.render(conversation);
  base.prompt = runtime_.tokens_of(rendering);
  if (!format.opens_reasoning(rendering.last_markup()))
    append_markup(base.prompt, to_text(format.reasoning_open) + '\n');
  base.stop = {to_text(format.reasoning_close)};
  base.control_text = true;
  return base;
}

Prompt Thinking::conclude(Prompt prompt, const Completion& thoughts,
                          std::string_view opening) const {
  const chat::ReplyFormat& format = runtime_.chat_template().format();
  prompt.tokens.insert(prompt.tokens.end(), thoughts.tokens.begin(),
                       thoughts.tokens.end() - (thoughts.finish == Finish::EndOfText ? 1 : 0));
  const std::string close =
      thoughts.finish == Finish::StopString ? "" : '\n' + to_text(format.reasoning_close);
  append_markup(prompt, close + to_text(format.restart) + to_text(format.content_open) + '\n');
  std::ranges::copy(runtime_.tokenize(opening), std::back_inserter(prompt.tokens));
  return prompt;
}

void Thinking::append_markup(Prompt& prompt, std::string_view markup) const {
  const std::vector<Token> start_of_text = runtime_.raw_prompt("").tokens;
  const std::vector<Token> tokens = runtime_.raw_prompt(markup).tokens;
  prompt.tokens.insert(prompt.tokens.end(), std::ranges::mismatch(tokens, start_of_text).in1,
                       tokens.end());
}

}  // namespace kvgraft::runtime
