#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_set>

namespace kvgraft {

/// Texts to recognise where they are repeated word for word, in one pass however many there are.
class Phrases {
 public:
  /// A text or a line of this length is known by its opening of this length.
  static constexpr size_t kLongest = 32;

  /// A shorter text is found only as whole words. Of a longer one, each long line is found too.
  void add(std::string_view text);

  /// Where the first of them starts in `text`, at or after `from`.
  std::optional<size_t> find_in(std::string_view text, size_t from = 0) const;

  bool empty() const { return known_.empty(); }

 private:
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  std::unordered_set<std::string, Hash, std::equal_to<>> known_;
};

}  // namespace kvgraft
