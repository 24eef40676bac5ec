// The titles and headings of plain text and Markdown.

#include "documents/outline.h"

#include <algorithm>
#include <optional>

#include "base/text.h"
#include "library/words.h"

namespace kvgraft::knowledge::documents {
namespace {

constexpr size_t kLongestHeadingLine = 120;
constexpr size_t kMaxIndent = 3;
constexpr size_t kDeepestLevel = 6;
constexpr size_t kShortestRule = 3;
constexpr size_t kMaxFrontMatterBytes = 8192;

std::string_view line_at(std::string_view text, size_t offset) {
  if (offset >= text.size()) return {};
  return text.substr(offset, text.find('\n', offset) - offset);
}

/// How often `line` starts with `mark`.
size_t run_of(char mark, std::string_view line) {
  return std::min(line.find_first_not_of(mark), line.size());
}

/// The level that `line` gives to a heading above it, or 0 if it is no underline.
int underline_level(std::string_view line) {
  line = trim(line);
  if (line.size() < kShortestRule || run_of(line[0], line) < line.size()) return 0;
  return line[0] == '=' ? 1 : line[0] == '-' ? 2 : 0;
}

/// The heading whose text is on the line at `offset`, and whose underline is on the next.
std::optional<Heading> underlined_heading(std::string_view text, size_t offset) {
  const std::string_view line = line_at(text, offset);
  const std::string_view rule = line_at(text, offset + line.size() + 1);
  const int level = underline_level(rule);
  if (level == 0 || line.size() > kLongestHeadingLine || !has_words(line)) return std::nullopt;
  return Heading{offset, offset + line.size() + 1 + rule.size(), level, collapse_spaces(line)};
}

/// The heading that the line at `offset` makes by starting with '#'.
std::optional<Heading> marked_heading(std::string_view text, size_t offset) {
  const std::string_view line = line_at(text, offset);
  std::string_view words = trim(line);
  const size_t level = run_of('#', words);
  words.remove_prefix(level);
  if (level == 0 || level > kDeepestLevel || run_of(' ', line) > kMaxIndent || line[0] == '\t' ||
      !has_words(words) || !is_space(words[0])) {
    return std::nullopt;
  }
  // Closing marks stand apart, unlike that of "C#".
  const size_t last = words.find_last_not_of('#');
  if (is_space(words[last])) words = words.substr(0, last);
  return Heading{offset, offset + line.size(), static_cast<int>(level), collapse_spaces(words)};
}

/// Follows the fences around code, in which no line is a heading.
class Fences {
 public:
  bool enclose(std::string_view line) {
    line = trim(line);
    if (length_ > 0) {
      if (line.size() >= length_ && run_of(mark_, line) == line.size()) length_ = 0;
      return true;
    }
    if (!line.starts_with("```") && !line.starts_with("~~~")) return false;
    mark_ = line[0];
    length_ = run_of(mark_, line);
    if (line.find('`', length_) != std::string_view::npos) length_ = 0;  // Code within a line.
    return length_ > 0;
  }

 private:
  char mark_ = 0;
  size_t length_ = 0;
};

std::vector<Heading> find_headings(std::string_view text, size_t offset, bool markdown) {
  std::vector<Heading> headings;
  Fences fences;
  for (bool starts_block = true; offset < text.size();) {
    const std::string_view line = line_at(text, offset);
    std::optional<Heading> heading;
    if (!markdown || !fences.enclose(line)) {
      if (markdown) heading = marked_heading(text, offset);
      if (!heading && starts_block) heading = underlined_heading(text, offset);
    }
    starts_block = heading || !has_words(line);
    offset = (heading ? heading->end : offset + line.size()) + 1;
    if (heading) headings.push_back(std::move(*heading));
  }
  return headings;
}

/// The YAML between two lines of "---" at the top, with them.
std::string_view front_matter(std::string_view text) {
  const std::vector<std::string_view> lines = split_lines(text.substr(0, kMaxFrontMatterBytes));
  const auto is_fence = [](std::string_view line) { return trim(line) == "---"; };
  if (lines.empty() || !is_fence(lines[0])) return {};
  const auto last = std::find_if(lines.begin() + 1, lines.end(), is_fence);
  return last == lines.end() ? "" : text.substr(0, last->data() + last->size() - text.data());
}

std::string declared_title(std::string_view front_matter) {
  constexpr std::string_view kKey = "\ntitle:";
  const size_t key = front_matter.find(kKey);
  if (key == std::string_view::npos) return "";
  std::string_view value = trim(line_at(front_matter, key + kKey.size()));
  const bool quoted = value.size() > 1 && (value[0] == '"' || value[0] == '\'');
  if (quoted && value.back() == value[0]) value = value.substr(1, value.size() - 2);
  return title_line(value);
}

}  // namespace

std::string title_line(std::string_view text) {
  const std::string_view line = trim(line_at(trim(text), 0));
  const bool fits = line.size() <= kLongestHeadingLine && has_words(line) && !line.ends_with('.');
  return fits ? collapse_spaces(line) : "";
}

Reading read_plain(std::string text) {
  Reading reading{.headings = find_headings(text, 0, false)};
  const std::string_view body = trim(text);
  const bool stands_alone = !has_words(line_at(body, line_at(body, 0).size() + 1));
  if (stands_alone) reading.title = title_line(body);
  reading.text = std::move(text);
  return reading;
}

Reading read_markdown(std::string text) {
  const std::string_view matter = front_matter(text);
  Reading reading{.title = declared_title(matter),
                  .headings = find_headings(text, matter.size(), true)};
  if (reading.title.empty() && !reading.headings.empty() && reading.headings[0].level == 1) {
    reading.title = reading.headings[0].text;
  }
  reading.text = std::move(text);
  return reading;
}

}  // namespace kvgraft::knowledge::documents
