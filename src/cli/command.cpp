#include "cli/command.h"

#include <iostream>

#include "base/error.h"
#include "base/json.h"

namespace kvgraft::cli {

void print_json(const Json& json) { std::cout << dump_json(json) << '\n' << std::flush; }

void flush_output() {
  if (!std::cout.flush()) fail(ErrorKind::Io, "cannot write to standard output");
}

}  // namespace kvgraft::cli
