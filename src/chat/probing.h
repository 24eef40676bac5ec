#pragma once

#include <string>
#include <string_view>

#include "chat/fitting.h"
#include "chat/renderer.h"
#include "chat/reply_format.h"

namespace kvgraft::chat {

struct Traits {
  Abilities abilities;
  ReplyFormat format;
  std::string reasoning_switch = "enable_thinking";
};

/// Learns a template by rendering short conversations of made-up words. Whatever stands around
/// those words in an assistant's turn is what the model was trained to write. `source` is searched
/// only for markers that no rendering shows.
Traits probe(const Renderer& renderer, std::string_view source);

}  // namespace kvgraft::chat
