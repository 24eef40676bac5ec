#pragma once

#include <string>
#include <string_view>

/// What the judge of fit knows of English. In another language every word counts as content, so
/// fewer rewordings are accepted. All words here are in lower case.
namespace kvgraft::knowledge::english {

/// Articles, auxiliaries, most prepositions and polite phrases, which change no answer.
bool is_filler(std::string_view word);

/// For a word or symbol that decides what is computed, the name that it shares with its synonyms:
/// "most" for "largest", "+" for "plus". Otherwise empty.
std::string_view operator_name(std::string_view word);

/// For a unit of measure, the name that all its spellings share. Otherwise empty.
std::string_view unit_name(std::string_view word);

/// Whether two stems or operator names are opposites, which embedders take for near synonyms.
bool are_opposites(std::string_view one, std::string_view other);

/// `word` without a regular ending.
std::string stem(std::string_view word);

}  // namespace kvgraft::knowledge::english
