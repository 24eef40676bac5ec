#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>

namespace kvgraft::store {

/// A number that a store remembers, as a line of text in a file of its own. It so outlives the
/// folder of state and every database.
struct Setting {
  std::string_view file;

  /// Nothing if it was never written, or is no number.
  std::optional<uint64_t> read(const std::filesystem::path& store_dir) const;
  void write(const std::filesystem::path& store_dir, uint64_t value) const;
};

/// The budget that it was last given, in bytes.
inline constexpr Setting kBudget{"budget"};
/// When its prompts were last wiped, in milliseconds since 1970.
inline constexpr Setting kPromptsWiped{"prompts-wiped"};

}  // namespace kvgraft::store
