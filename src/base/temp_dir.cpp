#include "base/temp_dir.h"

#include <cerrno>
#include <cstdlib>
#include <string>

#include "base/error.h"

namespace kvgraft {

TempDir::TempDir(const std::filesystem::path& parent) {
  std::string name = parent / "kvgraft-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) {
    fail(ErrorKind::Io, "cannot create a folder in {}: {}", parent.string(),
         std::generic_category().message(errno));
  }
  path_ = name;
}

TempDir::~TempDir() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace kvgraft
