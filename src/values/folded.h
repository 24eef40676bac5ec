#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/edits.h"

namespace kvgraft::knowledge {

/// `text` without letter case, accents and curls on quotes, and with one space for each run of
/// white space.
std::string fold(std::string_view text);

/// A text that is searched in its folded form. All offsets are those of the original.
class Folded {
 public:
  /// `original` must outlive this.
  explicit Folded(std::string_view original);

  std::string_view original() const { return original_; }
  /// The folded text from this offset on.
  std::string_view from(size_t at) const;
  /// Where the first `bytes` bytes of `from(at)` end.
  size_t advance(size_t at, size_t bytes) const;
  /// Whether a word may begin or end here. In scripts without spaces, it may anywhere.
  bool is_boundary(size_t at) const;
  /// Where a folded phrase stands as whole words.
  std::vector<Span> find(std::string_view phrase) const;

 private:
  std::string_view original_;
  std::string folded_;
  std::vector<size_t> origins_;  // Of each folded byte, and of the end.
};

/// Phrases and their meanings. Of two that fold alike, the first is kept.
template <class Meaning>
class Lexicon {
 public:
  struct Found {
    const Meaning* meaning = nullptr;
    size_t end = 0;
  };

  Meaning& add(std::string_view phrase, const Meaning& meaning = Meaning()) {
    const auto entry = meanings_.try_emplace(fold(phrase), meaning).first;
    longest_ = std::max(longest_, entry->first.size());
    return entry->second;
  }

  const Meaning* find(std::string_view folded) const {
    const auto entry = meanings_.find(folded);
    return entry == meanings_.end() ? nullptr : &entry->second;
  }

  /// The longest phrase that starts at `at`, and ends with a word or before a digit.
  Found at(const Folded& text, size_t at) const {
    const std::string_view rest = text.from(at);
    for (size_t size = std::min(rest.size(), longest_); size > 0; --size) {
      const Meaning* meaning = find(rest.substr(0, size));
      if (meaning == nullptr) continue;
      const size_t end = text.advance(at, size);
      if (text.is_boundary(end) || (rest[size] >= '0' && rest[size] <= '9')) return {meaning, end};
    }
    return {};
  }

 private:
  std::map<std::string, Meaning, std::less<>> meanings_;
  size_t longest_ = 0;
};

}  // namespace kvgraft::knowledge
