#include "base/json.h"

#include <charconv>
#include <nlohmann/json.hpp>
#include <vector>

#include "base/error.h"
#include "base/text.h"

namespace kvgraft {
namespace {

constexpr std::string_view kReplacementEscape = "\\uFFFD";

/// Whether `text` opens with the escape of one of the 1,024 surrogates from `first` on.
bool opens_with_surrogate(std::string_view text, unsigned first) {
  if (!text.starts_with("\\u") || text.size() < kReplacementEscape.size()) return false;
  unsigned unit = 0;
  std::from_chars(text.data() + 2, text.data() + kReplacementEscape.size(), unit, 16);
  return unit >= first && unit < first + 0x400;
}

std::string without_lone_surrogates(std::string_view text) {
  constexpr unsigned kHigh = 0xD800;
  constexpr unsigned kLow = 0xDC00;
  constexpr size_t kSize = kReplacementEscape.size();
  std::string whole(text);
  for (size_t at = text.find('\\'); at != text.npos; at = text.find('\\', at + 2)) {
    const bool is_high = opens_with_surrogate(text.substr(at), kHigh);
    if (is_high && opens_with_surrogate(text.substr(at + kSize), kLow)) {
      at += kSize;
    } else if (is_high || opens_with_surrogate(text.substr(at), kLow)) {
      whole.replace(at, kSize, kReplacementEscape);
    }
  }
  return whole;
}

}  // namespace

void check_json_limits(std::string_view text, std::string_view what, size_t max_keys) {
  std::vector<size_t> keys_by_level;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (in_string) {
      if (c == '\\') ++i;
      in_string = c != '"';
    } else if (c == '"') {
      in_string = true;
    } else if (c == '[' || c == '{') {
      if (keys_by_level.size() == kMaxJsonDepth) {
        fail(ErrorKind::InvalidInput, "{} nests deeper than {} levels", what, kMaxJsonDepth);
      }
      keys_by_level.push_back(0);
    } else if (keys_by_level.empty()) {
      continue;
    } else if (c == ']' || c == '}') {
      keys_by_level.pop_back();
    } else if (c == ':' && ++keys_by_level.back() > max_keys) {
      fail(ErrorKind::InvalidInput, "{} has an object of over {} keys", what, max_keys);
    }
  }
}

Json parse_json(std::string_view text, std::string_view what) {
  check_json_limits(text, what, kMaxJsonKeys);
  try {
    return Json::parse(without_lone_surrogates(text));
  } catch (const Json::exception& error) {
    const std::string_view cause = error.what();
    fail(ErrorKind::InvalidInput, "{} is not valid JSON: {}", what,
         excerpt(repair_utf8(cause.substr(cause.find(']') + 1)), 160));
  }
}

std::optional<Json> try_parse_json(std::string_view text) {
  try {
    return parse_json(text, "it");
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::string dump_json(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace kvgraft
