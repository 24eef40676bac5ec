#pragma once

#include <filesystem>
#include <functional>
#include <string_view>

#include "values/names.h"

namespace kvgraft::knowledge::tables {

using Visit = std::function<void(std::string_view)>;

/// Offers the values that `for_each_value` visits. If there is a `list`, they are kept in that
/// file, folded, and are next time taken from there.
void offer_names(const std::filesystem::path& list,
                 const std::function<void(const Visit&)>& for_each_value, NameFinder& finder);

}  // namespace kvgraft::knowledge::tables
