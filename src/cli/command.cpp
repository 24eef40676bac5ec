#include "cli/command.h"

#include <iostream>

#include "base/error.h"
#include "base/json.h"

namespace kvgraft::cli {

void print_json(const Json& json) { std::cout << dump_json(json) << '\n' << std::flush; }

std::string count_of(uint64_t count, std::string_view one, std::string_view many) {
  return fmt::format("{} {}", count, count == 1 ? one : many);
}

void flush_output() {
  if (!std::cout.flush()) fail(ErrorKind::Io, "cannot write to standard output");
}

}  // namespace kvgraft::cli
