#pragma once

#include <fmt/format.h>

#include <string_view>
#include <utility>

/// Notes and warnings, on standard error. `KVGRAFT_LOG` sets the level: debug, info, warn or off.
namespace kvgraft::log {

enum class Level { Debug, Info, Warning };

void write(Level level, std::string_view message);

template <class... Args>
void debug(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::Debug, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void info(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::Info, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void warn(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::Warning, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace kvgraft::log
