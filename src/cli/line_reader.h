#pragma once

#include <memory>
#include <optional>
#include <stop_token>
#include <string>

namespace kvgraft::cli {

/// The next line of standard input, without its end; nothing after the last, or once `stop` is
/// requested. A line of more than `max_bytes` is skipped, and throws InvalidInput.
std::optional<std::string> read_line(size_t max_bytes, const std::stop_token& stop);

/// Lines that a person types at a terminal, with editing and a history.
class LineEditor {
 public:
  LineEditor();
  ~LineEditor();

  /// Nothing at Ctrl-D, or once `stop` is requested.
  std::optional<std::string> read(const std::string& prompt, const std::stop_token& stop);
  void add_to_history(const std::string& line);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace kvgraft::cli
