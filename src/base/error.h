#pragma once

#include <fmt/format.h>

#include <string_view>
#include <type_traits>
#include <utility>

#include "kvgraft/error.h"

namespace kvgraft {

/// Throws an Error. The message is one lower-case line that names the cause, and the cure if any.
template <class... Args>
[[noreturn]] void fail(ErrorKind kind, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(kind, fmt::format(format, std::forward<Args>(args)...));
}

/// Throws InvalidInput unless `value` is from `least` to `most`, which NaN never is.
template <class T>
void check_range(std::string_view name, T value, std::type_identity_t<T> least,
                 std::type_identity_t<T> most) {
  if (value >= least && value <= most) return;
  fail(ErrorKind::InvalidInput, "{} must be from {} to {}, not {}", name, least, most, value);
}

}  // namespace kvgraft
