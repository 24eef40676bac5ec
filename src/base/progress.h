#pragma once

#include <cstdint>
#include <memory>
#include <string>

namespace kvgraft {

/// Shows on standard error how far a job is and how long it may still take: as a bar on a terminal,
/// else as a line every ten seconds. A job that ends quickly shows nothing. One thread at a time
/// may use it.
class Progress {
 public:
  enum class Unit { Items, Bytes };

  /// `label` says what is being done, as "downloading model.gguf".
  Progress(std::string label, uint64_t total, Unit unit = Unit::Items);
  /// Takes the bar off the screen.
  ~Progress();

  void set(uint64_t done);
  void advance(uint64_t amount = 1) { set(done_ + amount); }

  /// Counts tokens that were decoded for the current item, which may take up to `most`.
  void add_tokens(uint64_t tokens, uint64_t most);

  /// Takes the bar off the screen until the next update, to make room for other output.
  void clear();

 private:
  class Display;
  std::unique_ptr<Display> display_;
  uint64_t done_ = 0;
  uint64_t tokens_ = 0;
  uint64_t tokens_of_item_ = 0;
};

}  // namespace kvgraft
