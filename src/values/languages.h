#pragma once

#include <functional>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <vector>

/// The words for units, dates, numbers and countries come from ICU's data.
namespace kvgraft::knowledge {

/// The locales whose words are read. Where a word has two meanings, the earlier locale wins.
inline constexpr const char* kLanguages[] = {"en", "en_001", "de", "fr", "es", "it",
                                             "pt", "nl",     "pl", "ru", "zh", "ja"};

/// Receives a text, and the keys that lead to it.
using OnText = std::function<void(std::span<const std::string_view> keys, std::string text)>;

/// Visits every text under `path` in one locale of an ICU package. A null package is the main one.
void for_each_text(const char* package, const char* locale, std::initializer_list<const char*> path,
                   const OnText& visit);

/// Whether a folded word means "and".
bool is_a_conjunction(std::string_view word);

}  // namespace kvgraft::knowledge
