// libFuzzer's entry points, for the target that KVGRAFT_FUZZ_TARGET names.

#include <cstdint>
#include <filesystem>
#include <fstream>

#include "target.h"

namespace {

const kvgraft::fuzz::Target& target() {
  static const kvgraft::fuzz::Target instance = kvgraft::fuzz::KVGRAFT_FUZZ_TARGET();
  return instance;
}

}  // namespace

/// Puts the seeds into the corpus, if the last argument is one.
extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  const std::filesystem::path corpus = (*argv)[*argc - 1];
  for (size_t i = 0; std::filesystem::is_directory(corpus) && i < target().seeds.size(); ++i) {
    std::ofstream(corpus / ("seed-" + std::to_string(i)), std::ios::binary) << target().seeds[i];
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  target().accepts({reinterpret_cast<const char*>(data), size});
  return 0;
}
