#pragma once

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

/// A database on a server is attached by a URL, which then stands where a file's path would.
namespace kvgraft::knowledge::tables {

bool is_a_server(const std::filesystem::path& attached);

/// `url` in one spelling, and without its password or any other secret. Those stay in this
/// process's memory, for `settings_of`. Throws InvalidInput, whose message has no part of the URL.
std::string without_secrets(const std::string& url);

/// What libpq needs to connect to such a URL, as pairs of a keyword and a value.
std::vector<std::pair<std::string, std::string>> settings_of(const std::string& url);

/// Whether it came with a secret in this process.
bool has_secrets(const std::string& url);

/// The name of a file, or of a database on a server.
std::string name_of(const std::filesystem::path& attached);

}  // namespace kvgraft::knowledge::tables
