#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "kvgraft/json.h"

namespace kvgraft {

inline constexpr size_t kMaxJsonDepth = 64;
inline constexpr size_t kMaxJsonKeys = 1024;  ///< In one object: Json finds keys by scanning.

/// Refuses too much depth or too many keys in linear time, before a parser sees the text.
void check_json_limits(std::string_view text, std::string_view what, size_t max_keys);

/// Parses untrusted JSON within the limits above. Throws InvalidInput, calling the text `what`.
/// Half of a surrogate pair, which JavaScript leaves where it cuts a text, reads as U+FFFD.
Json parse_json(std::string_view text, std::string_view what);

/// The same, but nothing in place of an error.
std::optional<Json> try_parse_json(std::string_view text);

/// `json` on one line, with U+FFFD for any byte that is not UTF-8.
std::string dump_json(const Json& json);

}  // namespace kvgraft
