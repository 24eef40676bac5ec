#pragma once

#include <filesystem>
#include <stop_token>
#include <string>
#include <string_view>

#include "documents/reading.h"

namespace kvgraft::knowledge::documents {

// What cannot be read is an Error that says why. An empty `encoding` is guessed.

/// A file's bytes. It stops reading as soon as they turn out to be no document.
std::string load_document(const std::filesystem::path& path, std::string_view encoding);

/// The extension of `name` and the first bytes give the format. The result has words and a title.
Reading read_document(std::string_view name, std::string_view bytes, std::string_view encoding,
                      const std::stop_token& cancel = {});

}  // namespace kvgraft::knowledge::documents
