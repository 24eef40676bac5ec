#pragma once

#include "chat/renderer.h"
#include "kvgraft/conversation.h"

namespace kvgraft::chat {

enum class CallIds {
  Any,
  NineCharacters,  ///< Mistral's.
  Named,           ///< Kimi's "functions.NAME:0", which is all that the prompt has of the name.
};

/// What a template can show. It would refuse the rest, or drop it in silence.
struct Abilities {
  Conventions conventions;
  bool shows_system = true;
  bool shows_later_system = true;  ///< Further system messages, each in its place.
  bool shows_tools = true;
  bool explains_calls = true;  ///< False if the model must be told how to write one.
  bool shows_results = true;   ///< Messages whose role is "tool".
  bool shows_parallel_calls = true;
  CallIds call_ids = CallIds::Any;
};

/// Rewrites a conversation so that the template shows all of it, and renders it. If the template
/// still refuses, tries once more in the plainest form: turns that alternate, and no field absent.
Rendering render_fitted(const Renderer& renderer, Conversation fitted, const Abilities& abilities);

}  // namespace kvgraft::chat
