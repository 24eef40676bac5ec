#include "base/text.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <new>
#include <optional>

namespace kvgraft {
namespace {

constexpr char32_t kReplacement = 0xFFFD;
constexpr size_t kSniffBytes = 8192;

enum class ByteOrder { Little, Big };

const uint8_t* unsigned_data(std::string_view text) {
  return reinterpret_cast<const uint8_t*>(text.data());
}

/// The length of the UTF-8 character that starts `bytes`, or 0 if none does.
size_t character_length(std::string_view bytes, int32_t& character) {
  const auto length = utf8proc_iterate(unsigned_data(bytes), std::ssize(bytes), &character);
  return length > 0 ? static_cast<size_t>(length) : 0;
}

/// Without a mark, UTF-16 shows in its spaces, digits and line ends: a zero in every other byte.
std::optional<ByteOrder> utf16_order(std::string_view bytes) {
  if (bytes.starts_with("\xFF\xFE")) return ByteOrder::Little;
  if (bytes.starts_with("\xFE\xFF")) return ByteOrder::Big;
  const size_t units = std::min(bytes.size(), kSniffBytes) / 2;
  size_t little = 0;
  size_t big = 0;
  for (size_t i = 0; i < units; ++i) {
    little += bytes[2 * i] != 0 && bytes[2 * i + 1] == 0;
    big += bytes[2 * i] == 0 && bytes[2 * i + 1] != 0;
  }
  if (little * 12 > units && little > big * 8) return ByteOrder::Little;
  if (big * 12 > units && big > little * 8) return ByteOrder::Big;
  return std::nullopt;
}

std::string from_utf16(std::string_view bytes, ByteOrder order) {
  const size_t high = order == ByteOrder::Little ? 1 : 0;
  const auto unit = [&](size_t i) -> char32_t {
    return unsigned_data(bytes)[2 * i + high] << 8 | unsigned_data(bytes)[2 * i + 1 - high];
  };
  const size_t units = bytes.size() / 2;
  std::string text;
  text.reserve(units);
  for (size_t i = 0; i < units; ++i) {
    char32_t character = unit(i);
    if ((character & 0xFC00) == 0xD800 && i + 1 < units && (unit(i + 1) & 0xFC00) == 0xDC00) {
      character = 0x10000 + ((character & 0x3FF) << 10 | (unit(++i) & 0x3FF));
    } else if ((character & 0xF800) == 0xD800) {
      character = kReplacement;
    }
    append_character(text, character);
  }
  return text;
}

std::string from_windows_1252(std::string_view bytes) {
  // It is Latin-1 but for 0x80 to 0x9F.
  constexpr std::u16string_view kHigh =
      u"€\uFFFD‚ƒ„…†‡ˆ‰Š‹Œ\uFFFDŽ\uFFFD\uFFFD‘’“”•–—˜™š›œ\uFFFDžŸ";
  static_assert(kHigh.size() == 32);
  std::string text;
  text.reserve(bytes.size());
  for (const unsigned char byte : bytes) {
    append_character(text, byte >= 0x80 && byte < 0xA0 ? kHigh[byte - 0x80] : byte);
  }
  return text;
}

/// One stray byte must not turn every accent of a UTF-8 file into two, so the majority decides.
std::string from_8_bits(std::string_view bytes) {
  size_t whole = 0;
  size_t stray = 0;
  for (size_t at = 0; at < bytes.size();) {
    int32_t character = 0;
    const size_t length = bytes[at] & 0x80 ? character_length(bytes.substr(at), character) : 1;
    whole += length > 1;
    stray += length == 0;
    at += std::max<size_t>(length, 1);
  }
  if (stray == 0) return std::string(bytes);
  return whole > stray ? repair_utf8(bytes) : from_windows_1252(bytes);
}

std::string map_unicode(std::string_view text, int options) {
  if (text.empty()) return {};
  uint8_t* mapped = nullptr;
  const auto length = utf8proc_map(unsigned_data(text), std::ssize(text), &mapped,
                                   static_cast<utf8proc_option_t>(options | UTF8PROC_COMPOSE));
  const std::unique_ptr<uint8_t, void (*)(void*)> owner(mapped, std::free);
  if (length == UTF8PROC_ERROR_INVALIDUTF8) return map_unicode(repair_utf8(text), options);
  if (length < 0) throw std::bad_alloc();
  return {reinterpret_cast<const char*>(mapped), static_cast<size_t>(length)};
}

}  // namespace

bool looks_binary(std::string_view bytes) {
  const std::string text = decode_text(bytes.substr(0, kSniffBytes));
  const auto controls = std::ranges::count_if(text, [](unsigned char byte) {
    return byte < 0x20 && !is_space(byte) && byte != '\b' && byte != 0x1B && byte != 0x1A;
  });
  return text.find('\0') != std::string::npos || controls * 50 > std::ssize(text);
}

void unify_line_ends(std::string& text) {
  size_t kept = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\r' && i + 1 < text.size() && text[i + 1] == '\n') continue;
    text[kept++] = text[i] == '\r' ? '\n' : text[i];
  }
  text.resize(kept);
}

std::string decode_name(std::string_view bytes) {
  return is_utf8(bytes) ? std::string(bytes) : decode_text(bytes);
}

std::string decode_text(std::string_view bytes) {
  constexpr std::string_view kMark = "\xEF\xBB\xBF";
  const auto order = utf16_order(bytes);
  std::string text = order                      ? from_utf16(bytes, *order)
                     : bytes.starts_with(kMark) ? repair_utf8(bytes)
                                                : from_8_bits(bytes);
  if (text.starts_with(kMark)) text.erase(0, kMark.size());
  unify_line_ends(text);
  return text;
}

bool is_utf8(std::string_view bytes) {
  for (int32_t character = 0; !bytes.empty();) {
    const size_t length = character_length(bytes, character);
    if (length == 0) return false;
    bytes.remove_prefix(length);
  }
  return true;
}

std::string repair_utf8(std::string_view bytes) {
  std::string text;
  text.reserve(bytes.size());
  for (size_t at = 0; at < bytes.size();) append_character(text, next_character(bytes, at));
  return text;
}

char32_t next_character(std::string_view text, size_t& offset) {
  if ((text[offset] & 0x80) == 0) return text[offset++];
  int32_t character = 0;
  const size_t length = character_length(text.substr(offset), character);
  offset += std::max<size_t>(length, 1);
  return length == 0 ? kReplacement : static_cast<char32_t>(character);
}

void append_character(std::string& text, char32_t character) {
  std::array<uint8_t, 4> bytes{};
  const auto length = utf8proc_encode_char(static_cast<int32_t>(character), bytes.data());
  text.append(reinterpret_cast<const char*>(bytes.data()), length);
}

bool is_word_character(char32_t character) {
  const utf8proc_category_t category = utf8proc_category(static_cast<int32_t>(character));
  return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NO;
}

bool is_space(char32_t character) {
  if (character < 0x80) return character == ' ' || (character >= '\t' && character <= '\r');
  const utf8proc_category_t category = utf8proc_category(static_cast<int32_t>(character));
  return category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP;
}

std::string normalize_unicode(std::string_view text) { return map_unicode(text, UTF8PROC_STABLE); }

std::string fold_case(std::string_view text) {
  return map_unicode(text, UTF8PROC_STABLE | UTF8PROC_CASEFOLD);
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpaces = " \t\n\v\f\r";
  const size_t first = text.find_first_not_of(kSpaces);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpaces) - first + 1);
}

std::string collapse_spaces(std::string_view text) {
  std::string result;
  bool gap = false;
  for (size_t at = 0; at < text.size();) {
    const char32_t character = next_character(text, at);
    if (is_space(character)) {
      gap = !result.empty();
      continue;
    }
    if (gap) result += ' ';
    gap = false;
    append_character(result, character);
  }
  return result;
}

std::vector<std::string_view> split_lines(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    const size_t end = std::min(text.find('\n'), text.size());
    lines.push_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return lines;
}

std::string_view truncate_utf8(std::string_view text, size_t max_bytes) {
  if (text.size() <= max_bytes) return text;
  while (max_bytes > 0 && (text[max_bytes] & 0xC0) == 0x80) --max_bytes;
  return text.substr(0, max_bytes);
}

std::string excerpt(std::string_view text, size_t max_bytes) {
  const std::string_view head = truncate_utf8(trim(text), max_bytes * 4);
  std::string line = collapse_spaces(head);
  std::erase_if(line, [](unsigned char byte) { return byte < 0x20 || byte == 0x7F; });
  if (line.size() <= max_bytes && head.size() == trim(text).size()) return line;
  return std::string(truncate_utf8(line, std::max<size_t>(max_bytes, 3) - 3)) + "...";
}

}  // namespace kvgraft
