#pragma once

#include <optional>
#include <string>

#include "chat/jinja/value.h"

/// Values as text, byte for byte as Python writes them. A string's bytes keep their origin, escaped
/// or not. Numbers and punctuation count as the caller's, who may have chosen them.
namespace kvgraft::chat::jinja {

/// Python's `str`, but empty for an undefined value.
Text to_text(const Value& value);

/// The options of Python's `json.dumps`.
struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<std::string> indent;
  std::string item_separator = ", ";
  std::string key_separator = ": ";
};

Text to_json_text(const Value& value, const JsonStyle& style);

}  // namespace kvgraft::chat::jinja
