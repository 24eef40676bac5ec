// POST /v1/completions

#include "base/text.h"
#include "base/error.h"
#include "chat/json_grammar.h"
#include "server/openai/envelope.h"
#include "server/openai/logprobs.h"
#include "server/routes.h"

namespace kvgraft::server {
namespace {

struct TextPrompt {
  Prompt prompt;
  std::string text;
};

TextPrompt read_prompt(const Json& given, const Fields& fields, const Runtime& runtime) {
  if (given.is_string()) {
    const auto& text = given.get_ref<const std::string&>();
    return {runtime.raw_prompt(text), text};
  }
  const size_t context = runtime.model().context;
  if (given.size() > context) {
    fail(ErrorKind::ContextOverflow, "the prompt has {} tokens, and the context holds {}",
         given.size(), context);
  }
  Prompt prompt{.tokens = read_tokens(given, fields, "prompt", runtime.model())};
  std::string text = repair_utf8(runtime.detokenize(prompt.tokens));
  return {std::move(prompt), std::move(text)};
}

/// `prompt` is a text, an array of tokens, or an array of either.
std::vector<TextPrompt> read_prompts(Fields& fields, const Runtime& runtime, int choices) {
  const Json* given = fields.any("prompt");
  if (given == nullptr) fields.refuse("prompt", "is required");
  if (!given->is_string() && !given->is_array()) {
    fields.refuse("prompt", "must be a string or an array");
  }
  if (given->is_string() || given->empty() || given->front().is_number()) {
    return {read_prompt(*given, fields, runtime)};
  }
  if (given->size() * choices > kMaxChoices) {
    fields.refuse("prompt", fmt::format("times `n` makes over {} choices", kMaxChoices));
  }
  std::vector<TextPrompt> prompts;
  for (const Json& item : *given) prompts.push_back(read_prompt(item, fields, runtime));
  return prompts;
}

void complete(Envelope& envelope, Runtime& runtime, Request request, const TextPrompt& given,
              bool echo, const Json& schema) {
  request.prompt = given.prompt;
  TextLogprobs logprobs(runtime, given.text);
  std::string unsent = echo ? given.text : "";
  const auto take_part = [&] {
    return Json{{"text", std::exchange(unsent, {})},
                {"logprobs", request.top_logprobs ? logprobs.take() : Json()}};
  };
  // The prompt's log probabilities come first in the reply, but reach us last.
  const bool is_live = envelope.is_stream() && !request.prompt_logprobs;
  request.on_step = [&](const Step& step) {
    if (!is_live) return envelope.wait(0, std::nullopt);
    unsent += step.text;
    if (step.logprobs != nullptr) logprobs.add(*step.logprobs);
    if (!unsent.empty() || step.logprobs != nullptr) envelope.send(take_part());
  };

  const Completion completion =
      runtime.generate(envelope.watched(request, given.prompt.tokens.size()));
  if (!schema.is_null() && completion.finish == Finish::EndOfText)
    chat::check_reply(schema, completion.text);
  if (!is_live) {
    unsent += completion.text;
    if (request.prompt_logprobs) logprobs.echo(request.prompt.tokens, completion.prompt_logprobs);
    for (const Logprobs& position : completion.logprobs) logprobs.add(position);
  }
  envelope.close(take_part(), completion);
}

}  // namespace

HttpReply complete_text(const Visit& visit) {
  const Json body = visit.json();
  Fields fields(body);
  const Model model = visit.plain_model(fields);
  Runtime& runtime = *model.runtime;
  Generation generation = read_generation(fields, visit, runtime);
  const bool echo = fields.flag("echo").value_or(false);
  Request& request = generation.request;
  if (const Json* wanted = fields.any("logprobs"); wanted != nullptr && wanted->is_boolean()) {
    if (*wanted == true) request.top_logprobs = 0;
  } else {
    request.top_logprobs = fields.integer("logprobs", 0, kMaxAlternatives);
  }
  request.prompt_logprobs = echo && request.top_logprobs;
  const std::vector<TextPrompt> prompts = read_prompts(fields, runtime, generation.choices);
  fields.refuse_the_rest();
  size_t scored_tokens = 0;
  for (const TextPrompt& given : prompts) scored_tokens += echo ? given.prompt.tokens.size() : 0;
  generation.check_volume(fields, prompts.size(), scored_tokens, runtime.model().context);

  Envelope envelope(visit, generation, Envelope::Kind::Text, model);
  fields.blame(generation.grammar_field, [&] {
    if (!generation.schema.is_null())
      request.sampling.grammar = chat::json_grammar(generation.schema);
    for (const TextPrompt& given : prompts) {
      for (int choice = 0; choice < generation.choices; ++choice) {
        complete(envelope, runtime, generation.request_for(choice), given, echo, generation.schema);
      }
    }
  });
  return envelope.finish();
}

}  // namespace kvgraft::server
