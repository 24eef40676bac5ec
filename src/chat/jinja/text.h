#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace kvgraft::chat::jinja {

/// Cap on a template's output, and on any one value that it builds.
inline constexpr size_t kMaxValueBytes = size_t{16} << 20;

/// Who wrote a byte.
enum class Origin : char { Template, Caller };

/// A UTF-8 string that remembers the origin of each byte through every operation.
/// Growing one past kMaxValueBytes throws InvalidInput.
class Text {
 public:
  Text() = default;
  Text(std::string_view bytes, Origin origin) { append(bytes, origin); }

  std::string_view bytes() const { return bytes_; }
  size_t size() const { return bytes_.size(); }
  bool empty() const { return bytes_.empty(); }
  Origin origin(size_t offset) const { return static_cast<Origin>(origins_[offset]); }

  void append(std::string_view bytes, Origin origin);
  void append(const Text& other) { append(other, 0, other.size()); }
  void append(const Text& other, size_t begin, size_t end);
  Text slice(size_t begin, size_t end) const;

 private:
  std::string bytes_;
  std::string origins_;
};

/// The offset of each character, then the size.
std::vector<size_t> character_offsets(std::string_view bytes);

// Python's string methods. A null `characters` or `separator` means white space.

enum class Side { Left, Right, Both };
enum class Case { Lower, Upper, Capitalized, Title };

Text strip(const Text& text, Side side, const Text* characters = nullptr);
Text change_case(const Text& text, Case target);

/// Splits at no more than `limit` places, counted from `side`. A negative limit means at all.
std::vector<Text> split(const Text& text, const Text* separator, long limit = -1,
                        Side side = Side::Left);

}  // namespace kvgraft::chat::jinja
