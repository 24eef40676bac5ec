#pragma once

#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "kvgraft/error.h"

/// The parsers that we wrote, each with what must hold of whatever it accepts. libFuzzer drives
/// them through `fuzz/run`, and the tests through seeded mutations.
namespace kvgraft::fuzz {

struct Target {
  std::vector<std::string> seeds;  ///< Inputs that it accepts.
  /// Refuses bad input with an Error. Any other exception is a finding.
  void (*parse)(std::string_view input);

  bool accepts(std::string_view input) const {
    try {
      parse(input);
      return true;
    } catch (const Error&) {
      return false;
    }
  }
};

inline void require(bool holds, const char* property) {
  if (!holds) throw std::logic_error(std::string("it does not hold that ") + property);
}

Target blocks();
Target bundles();
Target safetensors();
Target tables();
Target task_files();
Target templates();

}  // namespace kvgraft::fuzz
