// POST /v1/chat/completions

#include "base/json.h"
#include "server/openai/envelope.h"
#include "server/openai/knowledge_chat.h"
#include "server/openai/logprobs.h"
#include "server/openai/messages.h"
#include "server/routes.h"
#include "server/settings.h"

namespace kvgraft::server {
namespace {

void read_chat_tools(Fields& fields, ChatRequest& chat) {
  for (Fields& tool : fields.objects("tools")) {
    tool.one_of("type", {"function"});
    Fields function = tool.nested("function");
    function.required_string("name");
    function.string("description");
    function.object("parameters");
    function.flag("strict");
  }
  if (const Json* tools = fields.any("tools")) chat.conversation.tools = dump_json(*tools);
  chat.parallel_calls = fields.flag("parallel_tool_calls").value_or(true);
  if (const Json* given = fields.any("tool_choice"); given != nullptr && given->is_object()) {
    Fields choice = fields.nested("tool_choice");
    choice.one_of("type", {"function"});
    chat.tool_name = choice.nested("function").required_string("name");
    chat.tool_choice = ToolChoice::Required;
  } else {
    chat.tool_choice = read_tool_choice(fields);
  }
}

void read_reasoning(Fields& fields, const ModelInfo& model, ChatRequest& chat) {
  chat.split_reasoning = fields.one_of("reasoning_format", {"auto", "deepseek", "none"}) != "none";
  const std::optional<std::string> effort = fields.string("reasoning_effort");
  if (!effort) return;
  const auto is_used = [&](std::string_view name) {
    return model.chat_template.find(name) != std::string::npos;
  };
  if (effort != "none" && !is_used("reasoning_effort") && !is_used("thinking")) {
    fields.refuse("reasoning_effort", "has no counterpart in this model's chat template");
  }
  chat.reason = effort != "none";
  chat.reasoning_effort = *effort;
}

ChatTurn read_turn(Fields& fields, Runtime& runtime, Generation& generation) {
  const auto alternatives = fields.integer("top_logprobs", 0, kMaxAlternatives);
  if (fields.flag("logprobs").value_or(false)) {
    generation.request.top_logprobs = alternatives.value_or(0);
  } else if (alternatives > 0) {
    fields.refuse("top_logprobs", "needs `logprobs` to be true");
  }
  generation.check_volume(fields, 1, 0, runtime.model().context);

  ChatRequest chat{
      .conversation =
          Conversation{
              .messages = read_messages(fields),
              .variables = dump_json(fields.nested("chat_template_kwargs").json()),
              .add_generation_prompt = fields.flag("add_generation_prompt").value_or(true)},
      .schema = generation.schema.is_null() ? "" : dump_json(generation.schema),
      .grammar = generation.request.sampling.grammar};
  continue_last_answer(chat.conversation);
  read_chat_tools(fields, chat);
  read_reasoning(fields, runtime.model(), chat);
  fields.require_neutral({{"echo", false}, {"parse_tool_calls", true}});
  fields.refuse_the_rest();
  return prepare_turn(runtime, std::move(chat), {"messages", generation.grammar_field});
}

void complete_choice(const ChatTurn& turn, const Runtime& runtime, const Request& settings,
                     Envelope& envelope) {
  bool has_begun = false;
  size_t calls = 0;
  const auto stream = [&](const Message& delta, const Step* step) {
    if (!std::exchange(has_begun, true)) envelope.send({{"delta", message_json({})}});
    Json part = {{"delta", delta_json(delta, calls)}};
    calls += delta.tool_calls.size();
    if (step != nullptr && step->logprobs != nullptr)
      part["logprobs"] = chat_logprobs(runtime, {step->logprobs, 1});
    if (!part["delta"].empty() || part.contains("logprobs")) envelope.send(part);
  };
  const ChatResult result = turn.run(envelope.watched(settings, turn.prompt().tokens.size()),
                                     envelope.is_stream() ? stream : ChatTurn::OnDelta());
  Json choice;
  if (envelope.is_stream()) {
    choice["delta"] = Json::object();
  } else {
    choice["message"] = message_json(result.message);
    if (settings.top_logprobs)
      choice["logprobs"] = chat_logprobs(runtime, result.completion.logprobs);
  }
  if (!result.message.tool_calls.empty() && result.completion.finish != Finish::Length) {
    choice["finish_reason"] = "tool_calls";
  }
  envelope.close(std::move(choice), result.completion);
}

}  // namespace

HttpReply complete_chat(const Visit& visit) {
  const Json body = visit.json();
  Fields fields(body);
  if (fields.string("model").value_or("").ends_with(kKnowledgeSuffix)) {
    return chat_from_knowledge(fields, visit);
  }
  const Model model = visit.plain_model(fields);
  Generation generation = read_generation(fields, visit, *model.runtime);
  const ChatTurn turn = read_turn(fields, *model.runtime, generation);
  Envelope envelope(visit, generation, Envelope::Kind::Chat, model);
  fields.blame(generation.grammar_field, [&] {
    for (int index = 0; index < generation.choices; ++index) {
      complete_choice(turn, *model.runtime, generation.request_for(index), envelope);
    }
  });
  return envelope.finish();
}

}  // namespace kvgraft::server
