#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace kvgraft::knowledge::documents {

/// `name` without the extension that a compressor gave it, if it has one.
std::string_view unpacked_name(std::string_view name);

// Both throw InvalidInput if `bytes` is damaged, or unpacks to more than kMaxFileBytes.

/// Undoes gzip, bzip2, xz or zstd.
std::string decompress(std::string_view bytes);

/// The members of a zip file whose names are `wanted`, by name.
std::map<std::string, std::string> unzip(std::string_view bytes,
                                         const std::function<bool(std::string_view)>& wanted);

}  // namespace kvgraft::knowledge::documents
