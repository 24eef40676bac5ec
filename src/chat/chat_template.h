#pragma once

#include <string>
#include <string_view>

#include "chat/probing.h"
#include "chat/renderer.h"

namespace kvgraft::chat {

/// A model's chat template, with what probing it has shown. Immutable, so thread-safe.
class ChatTemplate {
 public:
  /// As for `Renderer`.
  ChatTemplate(std::string_view source, std::string bos_token, std::string eos_token);

  /// Fits the conversation to what the template accepts, and renders it. Throws InvalidInput.
  Rendering render(const Conversation& conversation) const;

  /// It always has `calls`: the template's own syntax, or one that the prompt explains.
  const ReplyFormat& format() const { return traits_.format; }

  bool has_own_calls() const { return traits_.abilities.explains_calls; }

  /// The template's variable that turns reasoning on and off.
  const std::string& reasoning_switch() const { return traits_.reasoning_switch; }

 private:
  Renderer renderer_;
  Traits traits_;
};

}  // namespace kvgraft::chat
