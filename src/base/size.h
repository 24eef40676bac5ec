#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace kvgraft {

/// Reads a byte count such as "4096", "500M" or "1.5GiB". Units are powers of 1,024.
uint64_t parse_size(std::string_view text);

/// Writes a byte count for people, as "1.5 GiB".
std::string format_size(uint64_t bytes);

}  // namespace kvgraft
