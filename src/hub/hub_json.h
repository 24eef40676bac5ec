#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/file.h"
#include "base/json.h"

namespace kvgraft::hub {

/// Not `Json`: that keeps keys in order by searching them, which takes minutes for a vocabulary.
using HubJson = nlohmann::json;

/// Throws InvalidInput, naming `what`, if `text` is not JSON or is nested absurdly deep.
inline HubJson parse_hub_json(std::string_view text, std::string_view what) {
  check_json_limits(text, what, SIZE_MAX);
  HubJson json = HubJson::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!json.is_structured()) fail(ErrorKind::InvalidInput, "{} is not valid JSON", what);
  return json;
}

/// A JSON file, or null if it is missing.
inline HubJson read_json(const std::filesystem::path& path) {
  if (!size_of_file(path)) return nullptr;
  return parse_hub_json(read_file(path, 256 << 20), path.filename().string());
}

/// A member of an object; null if there is no such member, or no object.
inline const HubJson& member(const HubJson& object, std::string_view key) {
  static const HubJson kNull;
  const auto found = object.find(key);
  return found == object.end() ? kNull : *found;
}

/// A member's text; empty if it is anything else.
inline std::string text_of(const HubJson& object, std::string_view key) {
  const HubJson& value = member(object, key);
  return value.is_string() ? value.get<std::string>() : std::string();
}

}  // namespace kvgraft::hub
