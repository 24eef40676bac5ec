#pragma once

#include <string>
#include <string_view>

/// A model finds two texts alike if most of them is. These cut a text down to where it differs.
namespace kvgraft::knowledge {

/// The sentences of `text` that `other` lacks, and its last, which mostly holds what is asked.
std::string without_sentences_of(std::string_view other, std::string_view text);

/// `text` with "…" for each run of words that `other` has too, but for the word at either end of
/// that run. Both are on one line.
std::string without_phrases_of(std::string_view other, std::string_view text);

}  // namespace kvgraft::knowledge
