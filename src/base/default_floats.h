#pragma once

#include <cfenv>

namespace kvgraft {

/// While this lives, its thread rounds to nearest and keeps subnormals. A program that links us, or
/// one of its libraries, may have set another mode, and new threads inherit that.
class DefaultFloats {
 public:
  DefaultFloats() {
    std::fegetenv(&before_);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultFloats(const DefaultFloats&) = delete;
  DefaultFloats& operator=(const DefaultFloats&) = delete;
  ~DefaultFloats() { std::fesetenv(&before_); }

 private:
  std::fenv_t before_{};
};

}  // namespace kvgraft
