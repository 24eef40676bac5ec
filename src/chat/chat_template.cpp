#include "chat/chat_template.h"

#include "base/text.h"
#include "chat/ordering.h"

namespace kvgraft::chat {

ChatTemplate::ChatTemplate(std::string_view source, std::string bos_token, std::string eos_token)
    : renderer_(source, std::move(bos_token), std::move(eos_token)),
      traits_(probe(renderer_, source)) {}

Rendering ChatTemplate::render(const Conversation& conversation) const {
  Rendering rendering = render_fitted(renderer_, in_one_order(conversation), traits_.abilities);
  if (conversation.opening.empty()) return rendering;
  // Some templates open the reasoning whatever they are told, and an answer must not stand in it.
  if (format().opens_reasoning(rendering.last_markup())) {
    const std::string close = to_text(format().reasoning_close) + to_text(format().restart);
    rendering.append(format().content_open.empty() ? "\n" + close + "\n\n" : close, true);
  }
  const std::string content_open = to_text(format().content_open);
  if (!trim(rendering.last_markup()).ends_with(trim(content_open)))
    rendering.append(content_open, true);
  rendering.append(conversation.opening, false);
  return rendering;
}

}  // namespace kvgraft::chat
