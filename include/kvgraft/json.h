#pragma once

#include <nlohmann/json_fwd.hpp>

namespace kvgraft {

/// JSON that keeps its keys in order. Include <nlohmann/json.hpp> to look inside one.
using Json = nlohmann::ordered_json;

}  // namespace kvgraft
