#pragma once

#include <fmt/format.h>

#include <utility>

#include "kvgraft/error.h"

namespace kvgraft {

/// Throws an Error. The message is one lower-case line that names the cause, and the cure if any.
template <class... Args>
[[noreturn]] void fail(ErrorKind kind, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(kind, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace kvgraft
