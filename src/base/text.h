#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

/// Text as people save it. Every string here is UTF-8 unless it is called `bytes`.
namespace kvgraft {

/// ICU's guess at the encoding of `bytes`, by its usual name. Empty if it has none.
std::string guess_encoding(std::string_view bytes);

/// `bytes` as valid UTF-8 with no byte order mark. An empty `encoding` is guessed. Damaged
/// characters become U+FFFD. Throws InvalidInput if there is no such encoding.
std::string to_utf8(std::string_view bytes, std::string_view encoding);

/// Like `to_utf8`, and all lines end in "\n".
std::string decode_text(std::string_view bytes, std::string_view encoding = {});

/// Whether the start of a file decodes to something that is no text.
bool looks_binary(std::string_view bytes, std::string_view encoding = {});

/// A file's name as UTF-8. Other bytes are written as "\xE9", so that different names stay apart.
std::string decode_name(std::string_view bytes);

/// Makes each "\r\n" and lone "\r" a "\n".
void unify_line_ends(std::string& text);

bool is_utf8(std::string_view bytes);

/// `bytes` with U+FFFD for each byte that is not part of a UTF-8 character.
std::string repair_utf8(std::string_view bytes);

/// The character at `offset`, which is moved past it. A damaged byte reads as U+FFFD.
char32_t next_character(std::string_view text, size_t& offset);
void append_character(std::string& text, char32_t character);

/// Letters, digits and combining marks of any script.
bool is_word_character(char32_t character);
/// Spaces and line ends of any script.
bool is_space(char32_t character);
inline bool is_digit(char character) { return character >= '0' && character <= '9'; }

/// Unicode's composed form (NFC), under which text that looks the same compares equal.
std::string normalize_unicode(std::string_view text);

/// The composed form without letter case, for comparing.
std::string fold_case(std::string_view text);

/// `text` without ASCII white space at its ends.
std::string_view trim(std::string_view text);

/// `text` trimmed, with one space for each run of white space.
std::string collapse_spaces(std::string_view text);

/// The lines of `text` without their "\n". A final line end starts no further line.
std::vector<std::string_view> split_lines(std::string_view text);

/// The longest prefix of at most `max_bytes` that does not cut a character.
std::string_view truncate_utf8(std::string_view text, size_t max_bytes);

/// `text` as one short line for a message or a listing, with no control characters.
std::string excerpt(std::string_view text, size_t max_bytes = 72);

}  // namespace kvgraft
