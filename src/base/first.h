#pragma once

#include <optional>
#include <utility>
#include <vector>

namespace kvgraft {

/// The first of what a lookup found, if it found anything.
template <class T>
std::optional<T> first_of(std::vector<T> found) {
  if (found.empty()) return std::nullopt;
  return std::move(found.front());
}

}  // namespace kvgraft
