#pragma once

#include <string>
#include <string_view>

#include "base/text.h"

/// The font Symbol draws "m" as "μ". Files have such a character by its code, or 0xF000 above that.
namespace kvgraft::knowledge::documents {

inline constexpr char32_t kSymbolCodes = 0xF000;

/// What the font shows for a code of the second kind. Any other character stays.
inline char32_t from_symbol_font(char32_t code) {
  constexpr std::u32string_view kFrom20 =
      U" !∀#∃%&∋()∗+,−./"
      U"0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_‾αβχδεφγηιϕκλμνοπθρστυϖωξψζ{|}∼";
  constexpr std::u32string_view kFromA0 =
      U"€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…⏐⎯↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊⟨®©™∑";
  if (const char32_t at = code - kSymbolCodes - 0x20; at < kFrom20.size()) return kFrom20[at];
  if (const char32_t at = code - kSymbolCodes - 0xA0; at < kFromA0.size()) return kFromA0[at];
  return code;
}

inline std::string in_symbol_font(std::string_view text) {
  std::string shown;
  for (size_t at = 0; at < text.size();) {
    const char32_t code = next_character(text, at);
    append_character(shown, from_symbol_font(code <= 0xFF ? code + kSymbolCodes : code));
  }
  return shown;
}

}  // namespace kvgraft::knowledge::documents
