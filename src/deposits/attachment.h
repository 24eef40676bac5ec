#pragma once

#include <filesystem>
#include <string_view>

#include "deposits/storage.h"
#include "sandbox/sandbox.h"

/// Which file a deposit reads.
namespace kvgraft::knowledge::deposits {

/// The path by which deposits remember `file`. That of a server is its URL, less the password.
/// Throws NotFound unless it is either.
std::filesystem::path attachable(const std::filesystem::path& file);

/// Makes the file at `path` the one that the deposit was written for.
void write_for(Deposit& deposit, const std::filesystem::path& path);

/// Whether the deposit's own question gets its stored answer from the file at `path`.
bool is_borne_out(Deposit deposit, const std::filesystem::path& path, const Limits& limits);

/// See `Knowledge::attach`. It takes a transaction of its own.
size_t attach(Library& library, const std::filesystem::path& path, std::string_view as,
              const Limits& limits);

}  // namespace kvgraft::knowledge::deposits
