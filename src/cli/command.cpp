#include "cli/command.h"

#include <iostream>
#include <nlohmann/json.hpp>

namespace kvgraft::cli {

void print_json(const Json& json) {
  std::cout << json.dump(-1, ' ', false, Json::error_handler_t::replace) << '\n' << std::flush;
}

}  // namespace kvgraft::cli
