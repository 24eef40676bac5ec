#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace kvgraft::knowledge {

/// The Python that a sandbox runs, with the packages that it offers.
struct Interpreter {
  /// Throws Unavailable if there is none.
  static Interpreter find();

  std::vector<std::string> command;  ///< Starts guest/driver.py.
  std::vector<std::string> variables;
  std::vector<std::filesystem::path> readable;  ///< All that it needs to read.
};

}  // namespace kvgraft::knowledge
