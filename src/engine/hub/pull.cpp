#include "base/error.h"
#include "kvgraft/hub.h"

namespace kvgraft {

std::filesystem::path pull_model(std::string_view name, const PullOptions& /*options*/) {
  if (std::error_code ignored; std::filesystem::is_regular_file(name, ignored)) return name;
  fail(ErrorKind::NotFound, "no model file at {}", name);
}

}  // namespace kvgraft
