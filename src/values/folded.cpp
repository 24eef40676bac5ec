#include "values/folded.h"

#include <unicode/normalizer2.h>
#include <unicode/uchar.h>

#include "base/text.h"
#include "values/numerals.h"

namespace kvgraft::knowledge {
namespace {

void append_folded(std::string& folded, char32_t character) {
  if (is_space(character)) {
    if (!folded.ends_with(' ')) folded += ' ';
  } else if (character < 0x80) {
    folded += static_cast<char>(u_tolower(static_cast<UChar32>(character)));
  } else if (character == U'’' || character == U'‘') {
    folded += '\'';
  } else if (character == U'“' || character == U'”' || character == U'„') {
    folded += '"';
  } else if (!u_hasBinaryProperty(static_cast<UChar32>(character),
                                  UCHAR_DEFAULT_IGNORABLE_CODE_POINT)) {
    UErrorCode status = U_ZERO_ERROR;
    icu::UnicodeString parts = icu::Normalizer2::getNFKDInstance(status)->normalize(
        icu::UnicodeString(static_cast<UChar32>(character)), status);
    parts.foldCase();
    for (int32_t at = 0; at < parts.length(); at = parts.moveIndex32(at, 1)) {
      const UChar32 part = parts.char32At(at);
      if (ublock_getCode(part) != UBLOCK_COMBINING_DIACRITICAL_MARKS)
        append_character(folded, part);
    }
  }
}

bool joins_a_word(char32_t character) {
  const int32_t breaks = u_getIntPropertyValue(static_cast<UChar32>(character), UCHAR_LINE_BREAK);
  return is_word_character(character) && breaks != U_LB_IDEOGRAPHIC &&
         breaks != U_LB_COMPLEX_CONTEXT;
}

}  // namespace

std::string fold(std::string_view text) {
  std::string folded;
  for (size_t at = 0; at < text.size();) {
    if (const char byte = text[at]; byte > ' ' && (byte & 0x80) == 0) {  // The usual case, quickly.
      folded += is_upper(text[at++]) ? static_cast<char>(byte | ' ') : byte;
    } else {
      append_folded(folded, next_character(text, at));
    }
  }
  return folded;
}

Folded::Folded(std::string_view original) : original_(original) {
  for (size_t at = 0; at < original.size();) {
    const size_t begin = at;
    append_folded(folded_, next_character(original, at));
    origins_.resize(folded_.size(), begin);
  }
  origins_.push_back(original.size());
}

std::string_view Folded::from(size_t at) const {
  const size_t index = std::ranges::lower_bound(origins_, at) - origins_.begin();
  return std::string_view(folded_).substr(std::min(index, folded_.size()));
}

size_t Folded::advance(size_t at, size_t bytes) const {
  return origins_.at(folded_.size() - from(at).size() + bytes);
}

bool Folded::is_boundary(size_t at) const {
  if (at == 0 || at >= original_.size()) return true;
  size_t before = truncate_utf8(original_, at - 1).size();
  return !joins_a_word(next_character(original_, before)) ||
         !joins_a_word(next_character(original_, at));
}

std::vector<Span> Folded::find(std::string_view phrase) const {
  std::vector<Span> found;
  if (phrase.empty()) return found;
  for (size_t at = 0; (at = folded_.find(phrase, at)) != std::string::npos; ++at) {
    const Span span{origins_[at], origins_[at + phrase.size()]};
    if (span.end > span.begin && is_boundary(span.begin) && is_boundary(span.end))
      found.push_back(span);
  }
  return found;
}

}  // namespace kvgraft::knowledge
