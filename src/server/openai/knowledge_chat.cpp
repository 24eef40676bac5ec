#include "server/openai/knowledge_chat.h"

#include <fmt/format.h>

#include "base/text.h"
#include "server/openai/envelope.h"
#include "server/openai/messages.h"

namespace kvgraft::server {
namespace {

constexpr std::string_view kLabelStart = "\n\n[basis: ";
constexpr size_t kLabelNameBytes = 200;
constexpr size_t kRestatedBytes = 2000;

/// A chat client shows nothing but the content, so the basis must stand there.
std::string label_of(const Answer& answer) {
  std::string label = std::string(kLabelStart).append(to_string(answer.basis));
  if (const std::optional<Source>& source = answer.route.source) {
    label += ", from " + excerpt(source->name, kLabelNameBytes);
    if (!source->location.empty()) label += ", " + source->location;
    if (!source->quote.empty())
      label += fmt::format(": \"{}\"", excerpt(source->quote, kRestatedBytes));
  }
  if (answer.restated && answer.basis != Basis::Recalled)
    label += fmt::format("; it answers \"{}\"", excerpt(*answer.restated, kRestatedBytes));
  for (const std::string& note : answer.notes) label += "; " + note.substr(0, note.size() - 1);
  if (!answer.caution.empty()) label += "; " + answer.caution.substr(0, answer.caution.size() - 1);
  return label + (answer.verified ? "; verified]" : "; not verified]");
}

/// Earlier turns without our labels, which the model would learn to write by itself.
std::vector<Message> history_of(std::vector<Message> messages) {
  for (Message& message : messages) {
    std::string& text = message.content;
    const size_t label = text.rfind(kLabelStart);
    if (message.role == "assistant" && label != text.npos && text.ends_with("verified]")) {
      text.resize(label);
    }
  }
  std::erase_if(messages, [](const Message& message) {
    return message.role == "system" && trim(message.content).empty();
  });
  return messages;
}

void refuse_what_knowledge_lacks(Fields& fields, const Generation& generation) {
  const std::string context = fmt::format("by the {} model", kKnowledgeSuffix);
  const auto refuse_if = [&](bool is_asked, std::string_view name) {
    if (is_asked) fields.refuse(name, "is not supported " + context);
  };
  refuse_if(generation.choices > 1, "n");
  refuse_if(generation.request.ignore_eos, "ignore_eos");
  refuse_if(!generation.grammar_field.empty(), generation.grammar_field);
  refuse_if(fields.flag("logprobs").value_or(false), "logprobs");
  // Some chat apps offer their tools to every model, and a reply need not call one.
  fields.one_of("tool_choice", {"auto", "none"});
  fields.ignore({"tools", "parallel_tool_calls"});
  fields.require_neutral({{"top_logprobs", 0}, {"reasoning_format", "auto"}});
  fields.refuse_the_rest(context);
}

}  // namespace

HttpReply chat_from_knowledge(Fields& fields, const Visit& visit) {
  Model model = visit.default_model();
  model.id += kKnowledgeSuffix;
  const Generation generation = read_generation(fields, visit, *model.runtime);
  std::vector<Message> messages = read_messages(fields);
  refuse_what_knowledge_lacks(fields, generation);
  if (messages.back().role != "user") fields.refuse("messages", "must end with the user's");
  const std::string question = std::move(messages.back().content);
  messages.pop_back();

  const Service& service = visit.service;
  Envelope envelope(visit, generation, Envelope::Kind::Chat, model);
  bool has_begun = false;
  const auto send = [&](std::string_view text) {
    const Message piece{.content = std::string(text)};
    envelope.send(
        {{"delta", std::exchange(has_begun, true) ? delta_json(piece, 0) : message_json(piece)}});
  };
  const Request& request = generation.request;
  const AskOptions options{.max_tokens = request.max_tokens,
                           .run_programs = service.settings.allow_code,
                           .sampling = request.sampling,
                           .stop = request.stop,
                           .use_cache = request.use_cache,
                           .cache_salt = request.cache_salt,
                           .history = history_of(std::move(messages)),
                           .on_text = send,
                           .on_wait = [&](size_t done) { envelope.wait(done, std::nullopt); },
                           .today = service.settings.today};
  const Answer answer = service.knowledge.ask(question, options, visit.call());
  const std::string label = label_of(answer);
  if (answer.completion.finish != Finish::Cancelled) send(label);

  Json facts;
  const Json all = answer;
  for (const char* name : {"answer", "basis", "verified", "caution", "source", "quote", "sources",
                           "restated", "arguments", "missing"})
    facts[name] = all[name];
  facts["answer_id"] = all["id"];
  const Message whole{.content = answer.completion.text + label, .reasoning = answer.reasoning};
  envelope.close(envelope.is_stream()
                     ? Json{{"delta", delta_json({.reasoning = whole.reasoning}, 0)}}
                     : Json{{"message", message_json(whole)}},
                 answer.completion, facts);
  return envelope.finish();
}

}  // namespace kvgraft::server
