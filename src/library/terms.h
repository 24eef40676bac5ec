#pragma once

#include <string>
#include <string_view>
#include <vector>

/// How text in any language becomes the terms of a search. Changing it needs a migration that
/// builds each TextIndex again.
namespace kvgraft::knowledge {

/// The words of `text` in lower case, with ligatures and the like spelled out. ICU's dictionaries
/// part those of scripts without spaces.
std::vector<std::string> search_words(std::string_view text);

/// The sentences of `text`, each on one line. A blank line always ends one.
std::vector<std::string> sentences_of(std::string_view text);

/// The sentences of `text` as views into it, without the space around them. A line ends one unless
/// it was wrapped, and a period after a short word such as "Dr" does not.
std::vector<std::string_view> sentences_as_written(std::string_view text);

/// The terms of such a word: its runs of four letters without accents, the first with '_' before
/// it. So its inflections and compounds share most of them, whatever the language. Where a
/// character is a syllable, the runs are of one and two. A word with a digit stays whole.
std::vector<std::string> terms_of(const std::string& word);

}  // namespace kvgraft::knowledge
