#pragma once

#include <CLI/CLI.hpp>
#include <optional>
#include <string>

namespace kvgraft::cli {

/// The flags -p and -f, by which a command takes a text.
class PromptInput {
 public:
  void add_flags(CLI::App& app);

  /// The text as UTF-8, or nothing if neither flag was given. Throws if it is empty or unreadable.
  std::optional<std::string> read(std::string_view encoding) const;

 private:
  std::optional<std::string> text_;
  std::optional<std::string> path_;
};

}  // namespace kvgraft::cli
