#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace kvgraft {

/// Reads a byte count such as "4096", "500M" or "1.5GiB". Units are powers of 1,024.
uint64_t parse_size(std::string_view text);

/// Writes a byte count for people, as "1.5 GiB".
std::string format_size(uint64_t bytes);

/// A whole number in plain digits, as `std::to_string` writes it.
std::optional<uint64_t> parse_count(std::string_view text);

/// As "1 block" or "2 blocks".
std::string count_of(uint64_t count, std::string_view one, std::string_view many);

}  // namespace kvgraft
