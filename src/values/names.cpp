#include "values/names.h"

#include <unicode/locid.h>

#include <array>

#include "base/text.h"
#include "library/words.h"
#include "values/languages.h"
#include "values/numerals.h"

namespace kvgraft::knowledge {
namespace {

/// A shorter word is too often another one with a letter added or left out.
constexpr size_t kShortestMisspelled = 6;
constexpr char kCountryMark = 'c';

const Lexicon<std::string>& country_codes() {
  static const Lexicon<std::string> kCodes = [] {
    Lexicon<std::string> codes;
    for (const char* language : kLanguages) {
      for (const char* table : {"Countries", "Countries%short", "Countries%variant"}) {
        for_each_text("ICUDATA-region", language, {table}, [&](auto keys, const std::string& name) {
          codes.add(name, std::string(keys.front()));
        });
      }
    }
    for (const char* const* code = icu::Locale::getISOCountries(); *code != nullptr; ++code)
      codes.add(icu::Locale("", *code).getISO3Country(), *code);
    return codes;
  }();
  return kCodes;
}

/// "us" and "can" are words.
bool may_be_a_country(std::string_view name) {
  return name.size() > 3 || std::ranges::all_of(name, is_upper);
}

/// How many bytes of `text` spell `name` with a letter added, left out, swapped with the next, or
/// typed without its stroke. Any other changed letter makes another name: Iceland, Ireland.
std::vector<size_t> misspellings(std::string_view text, std::string_view name) {
  const size_t same = std::ranges::mismatch(text, name).in1 - text.begin();
  if (same == 0 || same == name.size()) return {};
  size_t next = same;
  next_character(name, next);
  std::vector<std::string> tails = {std::string(name.substr(next))};
  const std::string typed(text.substr(same, 1));
  tails.push_back(typed + std::string(name.substr(same)));
  if (next > same + 1) tails.push_back(typed + tails.front());
  if (next < name.size() && typed == name.substr(next, 1))
    tails.push_back(typed + name[same] + std::string(name.substr(next + 1)));
  std::vector<size_t> sizes;
  for (const std::string& tail : tails) {
    if (text.substr(same).starts_with(tail)) sizes.push_back(same + tail.size());
  }
  return sizes;
}

/// False if `text` opens neither with `name` nor with one of its `misspellings`.
bool may_open_with(std::string_view text, std::string_view name) {
  const size_t same = std::ranges::mismatch(text, name).in2 - name.begin();
  if (same == name.size()) return true;
  size_t next = same;
  next_character(name, next);
  return text.substr(same, name.size() - same + 1)
             .find(name.substr(std::min(next + 1, name.size()))) != text.npos;
}

}  // namespace

NameFinder::NameFinder(const Folded& text) : text_(text) {
  for (size_t at = 0; at < text.original().size(); next_character(text.original(), at)) {
    if (!text.is_boundary(at)) continue;
    word_starts_.push_back(at);
    const auto [code, end] = country_codes().at(text, at);
    if (code != nullptr && may_be_a_country(Span{at, end}.in(text.original())))
      countries_.emplace_back(Span{at, end}, *code);
  }
}

void NameFinder::offer(std::string_view value) {
  const std::string folded = fold(trim(value));
  if (!has_words(folded)) return;
  const std::vector<Span> places = text_.find(folded);
  for (const Span span : places) {
    // As a value, "IN" is not the word "in".
    if (value.size() > 2 || span.in(text_.original()) == value) add(span, value);
  }
  if (!places.empty()) return;
  const std::string* code = countries_.empty() ? nullptr : country_codes().find(folded);
  for (const auto& [span, named] : countries_) {
    if (code != nullptr && *code == named && may_be_a_country(value)) add(span, value);
  }
  if (folded.size() >= kShortestMisspelled && names_.empty()) look_for_slips(value, folded);
}

void NameFinder::append_to_list(std::string& list, std::string_view value) {
  const std::string folded = fold(trim(value));
  if (folded.empty() || value.find('\0') != value.npos) return;
  list += country_codes().find(folded) != nullptr ? kCountryMark : ' ';
  list.append(folded).append(1, '\0').append(value == folded ? "" : value) += '\0';
}

std::string_view NameFinder::offer_list(std::string_view list) {
  std::array<std::vector<std::string_view>, 256> by_first_byte;
  for (const size_t at : word_starts_) {
    const std::string_view rest = text_.from(at);
    if (!rest.empty()) by_first_byte[static_cast<uint8_t>(rest[0])].push_back(rest);
  }
  for (size_t middle = 0, end = 0; (middle = list.find('\0', 1)) != list.npos &&
                                   (end = list.find('\0', middle + 1)) != list.npos;
       list.remove_prefix(end + 1)) {
    const std::string_view folded = list.substr(1, middle - 1);
    const auto may_open = [&](std::string_view rest) { return may_open_with(rest, folded); };
    if ((list[0] == kCountryMark && !countries_.empty()) ||
        std::ranges::any_of(by_first_byte[static_cast<uint8_t>(list[1])], may_open))
      offer(end == middle + 1 ? folded : list.substr(middle + 1, end - middle - 1));
  }
  return list;
}

void NameFinder::add(Span span, std::string_view value) {
  const auto twin = std::ranges::find(names_, span, &Mention::span);
  if (twin != names_.end()) {
    if (span.in(text_.original()) == value) twin->value = value;
    return;
  }
  // One character is too little to be sure that the text means a name.
  size_t second = 0;
  next_character(value, second);
  names_.push_back(
      {Mention::Type::Name, span, std::string(value),
       second < value.size() ? Mention::Standing::Certain : Mention::Standing::Possible});
}

void NameFinder::look_for_slips(std::string_view value, std::string_view folded) {
  for (const size_t at : word_starts_) {
    for (const size_t size : misspellings(text_.from(at), folded)) {
      const Span span{at, text_.advance(at, size)};
      const auto is_this = [&](const Mention& slip) {
        return slip.span == span && fold_case(slip.value) == fold_case(value);
      };
      if (!text_.is_boundary(span.end) || (slips_.size() == 1 && is_this(slips_[0]))) continue;
      slips_.push_back({.span = span,
                        .value = std::string(value),
                        .standing = Mention::Standing::Possible,
                        .is_misspelled = true});
    }
  }
}

std::vector<Mention> NameFinder::names() && {
  return names_.empty() && slips_.size() == 1 ? std::move(slips_) : std::move(names_);
}

}  // namespace kvgraft::knowledge
