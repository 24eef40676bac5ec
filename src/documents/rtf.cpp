#include "documents/rtf.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <set>
#include <vector>

#include "base/text.h"
#include "documents/symbol.h"
#include "library/words.h"

namespace kvgraft::knowledge::documents {
namespace {

/// Without these, pandoc takes for text the groups that it would skip, and numbers no list itself.
constexpr std::string_view kDroppedWords =
    "listtext pntext ls ilvl header headerl headerr headerf footer footerl footerr footerf";

int number_at(std::string_view text, int base = 10) {
  int number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number, base);
  return number;
}

std::string as_escapes(std::string_view text) {
  std::string group = "{\\uc0";
  for (size_t at = 0; at < text.size();)
    group += fmt::format("\\u{}", static_cast<int16_t>(next_character(text, at)));
  return group + '}';
}

}  // namespace

std::string mend_rtf(std::string_view rtf) {
  std::string mended;
  std::string encoding = "cp1252";
  std::set<int> symbol_fonts;
  std::vector<int> fonts = {-1};  // Of the open groups.
  std::string field_symbol;
  std::string_view last_word;
  for (size_t size = 0; !rtf.empty(); rtf.remove_prefix(std::min(size, rtf.size()))) {
    const auto end_of = [&](size_t from, std::string_view set) {
      return std::min(rtf.find_first_not_of(set, from), rtf.size());
    };
    std::string bytes;
    for (size = 0; size + 4 <= rtf.size() && rtf.substr(size, 2) == "\\'"; size += 4)
      bytes += static_cast<char>(number_at(rtf.substr(size + 2, 2), 16));
    const std::string_view word =
        rtf[0] == '\\' ? rtf.substr(1, end_of(1, "abcdefghijklmnopqrstuvwxyz") - 1) : "";
    // What follows \u only stands in for it.
    const bool is_text = std::exchange(last_word, word) != "u";
    if (!word.empty()) {
      const int number = number_at(rtf.substr(1 + word.size()));
      size = end_of(1 + word.size(), "-0123456789");
      size += rtf.substr(size).starts_with(' ');
      if (word == "ansicpg" && number > 0) encoding = fmt::format("cp{}", number);
      if (word == "f") fonts.back() = number;
      mended += is_one_of(word, kDroppedWords) ? "" : rtf.substr(0, size);
      if (word == "fldrslt") mended += std::exchange(field_symbol, "");
    } else if (is_text && symbol_fonts.contains(fonts.back()) &&
               (size > 0 || std::isalpha(static_cast<unsigned char>(rtf[0])))) {
      mended +=
          as_escapes(in_symbol_font(size > 0 ? to_utf8(bytes, "latin1") : rtf.substr(0, size = 1)));
    } else if (is_text && size > 0) {
      mended += as_escapes(to_utf8(bytes, encoding));
    } else {
      if (rtf[0] == '{') fonts.push_back(fonts.back());
      if (rtf[0] == '}' && fonts.size() > 1) fonts.pop_back();
      if (rtf.starts_with("SYMBOL ")) {
        std::string code;
        append_character(code, number_at(rtf.substr(7)) & 0xFF);
        field_symbol = as_escapes(in_symbol_font(code));
      }
      // As the table of fonts names it.
      if (rtf.starts_with("Symbol;") || rtf.starts_with("Symbol{"))
        symbol_fonts.insert(fonts.back());
      size = std::max<size_t>(size, rtf[0] == '\\' ? 2 : 1);
      mended += rtf.substr(0, size);
    }
  }
  return mended;
}

}  // namespace kvgraft::knowledge::documents
