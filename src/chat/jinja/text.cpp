#include "chat/jinja/text.h"

#include <unicode/uchar.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace kvgraft::chat::jinja {
namespace {

/// Each piece costs far more than its bytes.
constexpr size_t kMaxPieces = size_t{1} << 18;

struct Range {
  size_t begin;
  size_t end;
};

void check_size(size_t size) {
  if (size > kMaxValueBytes) {
    fail(ErrorKind::InvalidInput, "text is over the limit of {} MiB", kMaxValueBytes >> 20);
  }
}

std::vector<Range> find_separators(std::string_view bytes, std::string_view separator) {
  if (separator.empty()) fail(ErrorKind::InvalidInput, "empty separator");
  std::vector<Range> found;
  for (size_t at = bytes.find(separator); at != std::string_view::npos;
       at = bytes.find(separator, at + separator.size())) {
    found.push_back({at, at + separator.size()});
  }
  return found;
}

std::vector<Range> find_spaces(std::string_view bytes) {
  std::vector<Range> found;
  for (size_t at = 0; at < bytes.size();) {
    const size_t begin = at;
    if (!is_space(next_character(bytes, at))) continue;
    if (found.empty() || found.back().end != begin) found.push_back({begin, begin});
    found.back().end = at;
  }
  return found;
}

std::vector<Text> cut(const Text& text, std::vector<Range> gaps, long limit, Side side) {
  if (limit >= 0 && static_cast<size_t>(limit) < gaps.size()) {
    if (side == Side::Right) gaps.erase(gaps.begin(), gaps.end() - limit);
    gaps.resize(limit);
  }
  if (gaps.size() > kMaxPieces) fail(ErrorKind::InvalidInput, "text splits into too many pieces");
  std::vector<Text> pieces;
  size_t begin = 0;
  for (const Range& gap : gaps) {
    pieces.push_back(text.slice(begin, gap.begin));
    begin = gap.end;
  }
  pieces.push_back(text.slice(begin, text.size()));
  return pieces;
}

}  // namespace

void Text::append(std::string_view bytes, Origin origin) {
  check_size(size() + bytes.size());
  bytes_.append(bytes);
  origins_.append(bytes.size(), static_cast<char>(origin));
}

void Text::append(const Text& other, size_t begin, size_t end) {
  check_size(size() + (end - begin));
  bytes_.append(other.bytes_, begin, end - begin);
  origins_.append(other.origins_, begin, end - begin);
}

Text Text::slice(size_t begin, size_t end) const {
  Text result;
  result.append(*this, begin, end);
  return result;
}

std::vector<size_t> character_offsets(std::string_view bytes) {
  std::vector<size_t> offsets;
  for (size_t at = 0; at < bytes.size(); next_character(bytes, at)) offsets.push_back(at);
  offsets.push_back(bytes.size());
  return offsets;
}

Text strip(const Text& text, Side side, const Text* characters) {
  const std::string_view bytes = text.bytes();
  Range kept{bytes.size(), 0};
  for (size_t at = 0; at < bytes.size();) {
    const size_t begin = at;
    const char32_t code = next_character(bytes, at);
    const std::string_view character = bytes.substr(begin, at - begin);
    const bool stripped =
        characters == nullptr ? is_space(code) : characters->bytes().find(character) != bytes.npos;
    if (!stripped) kept = {std::min(kept.begin, begin), at};
  }
  if (kept.end == 0) return {};
  return text.slice(side == Side::Right ? 0 : kept.begin,
                    side == Side::Left ? bytes.size() : kept.end);
}

Text change_case(const Text& text, Case target) {
  Text result;
  bool in_word = false;
  for (size_t at = 0; at < text.size();) {
    const Origin origin = text.origin(at);
    const bool upper = target == Case::Upper || (target == Case::Capitalized && at == 0) ||
                       (target == Case::Title && !in_word);
    const auto code = static_cast<int>(next_character(text.bytes(), at));
    in_word = u_isUUppercase(code) || u_isULowercase(code) || u_istitle(code);
    std::string changed;
    append_character(changed, upper ? u_toupper(code) : u_tolower(code));
    result.append(changed, origin);
  }
  return result;
}

std::vector<Text> split(const Text& text, const Text* separator, long limit, Side side) {
  if (separator != nullptr) {
    return cut(text, find_separators(text.bytes(), separator->bytes()), limit, side);
  }
  const Text stripped = strip(text, side);
  std::vector<Text> pieces = cut(stripped, find_spaces(stripped.bytes()), limit, side);
  std::erase_if(pieces, [](const Text& piece) { return piece.empty(); });
  return pieces;
}

}  // namespace kvgraft::chat::jinja
