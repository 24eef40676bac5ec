#include "base/text.h"

#include <unicode/casemap.h>
#include <unicode/normalizer2.h>
#include <unicode/uchar.h>
#include <unicode/ucnv.h>
#include <unicode/ucsdet.h>
#include <unicode/utf8.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <new>
#include <span>

#include "base/error.h"

namespace kvgraft {
namespace {

constexpr char32_t kReplacement = 0xFFFD;
constexpr size_t kSniffBytes = 8192;
constexpr size_t kSampleBytes = 65536;

/// The character at `offset`, which is moved past it. Negative for a damaged byte.
UChar32 character_at(std::string_view text, size_t& offset) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(text.data() + offset);
  const auto size = static_cast<int32_t>(std::min<size_t>(text.size() - offset, U8_MAX_LENGTH));
  int32_t length = 0;
  UChar32 character = 0;
  U8_NEXT(bytes, length, size, character);  // NOLINT(bugprone-*)
  offset += character < 0 ? 1 : length;
  return character;
}

bool has_category(char32_t character, uint32_t mask) {
  return (U_GET_GC_MASK(static_cast<UChar32>(character)) & mask) != 0;
}

}  // namespace

std::string guess_encoding(std::string_view bytes) {
  // ICU reads only the start of its input, so it is shown the part where ASCII ends.
  const size_t first =
      std::ranges::find_if(bytes, [](char byte) { return byte & 0x80; }) - bytes.begin();
  const std::string_view sample =
      truncate_utf8(bytes.substr(first < bytes.size() ? first - first % 256 : 0), kSampleBytes);
  // It would take a lone "é", or UTF-8 with a damaged byte, for Latin letters.
  size_t sound = 0;
  size_t damaged = 0;
  for (size_t at = 0; at < sample.size();) {
    const UChar32 character = character_at(sample, at);
    sound += character > 0x7F;
    damaged += character < 0;
  }
  if (sound > 0 && sound >= damaged) return "UTF-8";

  UErrorCode status = U_ZERO_ERROR;
  const icu::LocalUCharsetDetectorPointer detector(ucsdet_open(&status));
  ucsdet_setText(detector.getAlias(), sample.data(), static_cast<int32_t>(sample.size()), &status);
  int32_t count = 0;
  const UCharsetMatch** matches = ucsdet_detectAll(detector.getAlias(), &count, &status);
  for (const UCharsetMatch* match : std::span(matches, count)) {
    const std::string_view name = ucsdet_getName(match, &status);
    // ICU ignores a request to switch off its mainframe code pages, which it cannot even convert.
    if (name.starts_with("IBM42")) continue;
    // As on the web: the two differ only in quotes and dashes, which the sample may lack.
    return std::string(name == "ISO-8859-1" ? "windows-1252" : name);
  }
  return {};
}

std::string to_utf8(std::string_view bytes, std::string_view encoding) {
  const std::string name = encoding.empty() ? guess_encoding(bytes) : std::string(encoding);
  if (name.empty()) fail(ErrorKind::InvalidInput, "its encoding is unclear (see --encoding)");
  UErrorCode status = U_ZERO_ERROR;
  const icu::LocalUConverterPointer converter(ucnv_open(name.c_str(), &status));
  if (U_FAILURE(status)) fail(ErrorKind::InvalidInput, "there is no encoding '{}'", excerpt(name));
  // The first call only measures, so that a large text takes no more room than it needs.
  const auto convert = [&](std::string& text) {
    status = U_ZERO_ERROR;
    return ucnv_toAlgorithmic(UCNV_UTF8, converter.getAlias(), text.data(),
                              static_cast<int32_t>(text.size()), bytes.empty() ? "" : bytes.data(),
                              static_cast<int32_t>(bytes.size()), &status);
  };
  std::string text;
  text.resize(convert(text));
  convert(text);
  if (U_FAILURE(status)) throw std::bad_alloc();
  if (text.starts_with("\uFEFF")) text.erase(0, 3);
  return text;
}

std::string decode_text(std::string_view bytes, std::string_view encoding) {
  std::string text = to_utf8(bytes, encoding);
  unify_line_ends(text);
  return text;
}

bool looks_binary(std::string_view bytes, std::string_view encoding) {
  const std::string name = encoding.empty() ? guess_encoding(bytes) : std::string(encoding);
  if (name.empty()) return true;
  const std::string text = to_utf8(bytes.substr(0, kSniffBytes), name);
  // Logs and exports often hold a stray zero or control character, and are text all the same.
  constexpr std::u32string_view kUsualControls = U"\b\t\n\v\f\r\x1A\x1B";
  size_t characters = 0;
  size_t odd = 0;
  for (size_t at = 0; at < text.size(); ++characters) {
    const char32_t character = next_character(text, at);
    odd += has_category(character, U_GC_CC_MASK | U_GC_CO_MASK) &&
           kUsualControls.find(character) == std::u32string_view::npos;
  }
  return odd > 1 + characters / 50;
}

std::string decode_name(std::string_view bytes) {
  std::string name;
  for (size_t at = 0; at < bytes.size();) {
    const size_t begin = at;
    if (character_at(bytes, at) < 0) {
      name += fmt::format("\\x{:02X}", static_cast<uint8_t>(bytes[begin]));
    } else {
      name += bytes.substr(begin, at - begin);
    }
  }
  return name;
}

void unify_line_ends(std::string& text) {
  size_t kept = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\r' && i + 1 < text.size() && text[i + 1] == '\n') continue;
    text[kept++] = text[i] == '\r' ? '\n' : text[i];
  }
  text.resize(kept);
}

bool is_utf8(std::string_view bytes) {
  for (size_t at = 0; at < bytes.size();) {
    if (character_at(bytes, at) < 0) return false;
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
  const UChar32 character = character_at(text, offset);
  return character < 0 ? kReplacement : static_cast<char32_t>(character);
}

void append_character(std::string& text, char32_t character) {
  std::array<char, U8_MAX_LENGTH> bytes{};
  size_t length = 0;
  U8_APPEND_UNSAFE(bytes, length, character);
  text.append(bytes.data(), length);
}

bool is_word_character(char32_t character) {
  return has_category(character, U_GC_L_MASK | U_GC_M_MASK | U_GC_N_MASK);
}

bool is_space(char32_t character) {
  if (character < 0x80) return character == ' ' || (character >= '\t' && character <= '\r');
  return has_category(character, U_GC_Z_MASK);
}

std::string normalize_unicode(std::string_view text) {
  if (!is_utf8(text)) return normalize_unicode(repair_utf8(text));
  UErrorCode status = U_ZERO_ERROR;
  std::string composed;
  icu::StringByteSink sink(&composed);
  const icu::Normalizer2* normalizer = icu::Normalizer2::getNFCInstance(status);
  if (normalizer != nullptr) normalizer->normalizeUTF8(0, text, sink, nullptr, status);
  if (U_FAILURE(status)) throw std::bad_alloc();
  return composed;
}

std::string fold_case(std::string_view text) {
  UErrorCode status = U_ZERO_ERROR;
  std::string folded;
  icu::StringByteSink sink(&folded);
  icu::CaseMap::utf8Fold(U_FOLD_CASE_DEFAULT, text, sink, nullptr, status);
  if (U_FAILURE(status)) throw std::bad_alloc();
  return normalize_unicode(folded);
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
