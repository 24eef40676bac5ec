#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace kvgraft {

/// `name` without the extension that a compressor gave it, if it has one.
std::string_view unpacked_name(std::string_view name);

/// The files of a zip file, by name.
using Members = std::map<std::string, std::string>;

// The next two throw InvalidInput if `bytes` is damaged, or unpacks to more than `max_bytes`.

/// Undoes gzip, bzip2, xz or zstd.
std::string decompress(std::string_view bytes, uint64_t max_bytes);

/// Members whose names are not `wanted` are listed, and left empty.
Members unzip(std::string_view bytes, uint64_t max_bytes,
              const std::function<bool(std::string_view)>& wanted);

/// A zip file of `members`.
std::string zip(const Members& members);

}  // namespace kvgraft
