#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace kvgraft {

/// Bytes of a text.
struct Span {
  size_t begin = 0;
  size_t end = 0;

  bool operator==(const Span&) const = default;
  bool overlaps(Span other) const { return begin < other.end && other.begin < end; }
  bool contains(Span other) const { return begin <= other.begin && other.end <= end; }
  std::string_view in(std::string_view text) const { return text.substr(begin, end - begin); }
};

struct Edit {
  Span span;
  std::string text;
};

/// `text` with the given spans replaced. They must not overlap.
inline std::string edited(std::string_view text, std::vector<Edit> edits) {
  std::ranges::sort(edits, std::greater(), [](const Edit& edit) { return edit.span.begin; });
  std::string result(text);
  for (const Edit& edit : edits) {
    result.replace(edit.span.begin, edit.span.end - edit.span.begin, edit.text);
  }
  return result;
}

}  // namespace kvgraft
