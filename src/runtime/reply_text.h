#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace kvgraft::runtime {

/// Turns the bytes of tokens into text that can be streamed: whole UTF-8, up to a stop string.
class ReplyText {
 public:
  explicit ReplyText(std::vector<std::string> stops);

  /// Returns the text that is now certain. What may be half a character or the start of a stop
  /// string is held back.
  std::string add(std::string_view bytes);

  /// Returns what was held back.
  std::string finish();

  bool stopped() const { return !stop_.empty(); }
  /// The stop string that ended the text, or an empty one.
  const std::string& stop() const { return stop_; }

 private:
  size_t certain_bytes() const;

  std::vector<std::string> stops_;
  std::string held_;
  std::string stop_;
};

}  // namespace kvgraft::runtime
