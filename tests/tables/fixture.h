#pragma once

#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include <fstream>

#include "base/temp_dir.h"
#include "kvgraft/error.h"
#include "tables/dataset.h"
#include "tables/rows.h"

namespace kvgraft::knowledge {

inline void save(const std::filesystem::path& path, std::string_view bytes) {
  std::ofstream(path, std::ios::binary) << bytes;
}

/// What a query gives on a file called "t", or why it or the file is refused.
inline std::string answer(std::string_view file, std::string_view sql,
                          const Bindings& values = {}) {
  const TempDir folder;
  save(folder / "t.csv", file);
  try {
    const Dataset::Result result = Dataset(folder / "t.csv", {}).query(sql, values);
    return result.error.empty() ? text_of(result.rows) : "! " + result.error;
  } catch (const Error& error) {
    return std::string("! ") + error.what();
  }
}

inline std::string report(std::string_view file) {
  const TempDir folder;
  save(folder / "t.csv", file);
  return fmt::format("{}", fmt::join(Dataset(folder / "t.csv", {}).report(), "\n"));
}

inline auto IsRefusedFor(const std::string& cause) {
  return testing::AllOf(testing::StartsWith("! "), testing::HasSubstr(cause));
}

}  // namespace kvgraft::knowledge
