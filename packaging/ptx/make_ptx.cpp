// make_ptx NVRTC SOURCES OUTPUT: compiles every program of the device to PTX, so that users need
// only a driver. OUTPUT.txt gets the text, and OUTPUT.inc one zstd frame of it as a string literal.
//
// Builds that name the same folder in $KVGRAFT_PTX_CACHE compile each program once between them.

#include <unistd.h>
#include <zstd.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>

#include "device/programs.h"
#include "nvrtc.h"

namespace kvgraft::device {
namespace {

namespace fs = std::filesystem;

void write_whole(const fs::path& path, const std::string& text) {
  const fs::path draft = path.string() + "." + std::to_string(::getpid());
  if (!(std::ofstream(draft) << text).flush())
    throw std::runtime_error("cannot write " + draft.string());
  fs::rename(draft, path);
}

std::string ptx_of(const fs::path& nvrtc, const std::string& source, int target) {
  const std::vector<std::string> options = ptx_options(target);
  const auto compile = [&] {
    return compile_to_ptx(SharedLibrary({nvrtc.c_str()}, "cannot load " + nvrtc.string()), source,
                          options);
  };
  const char* cache = std::getenv("KVGRAFT_PTX_CACHE");
  if (cache == nullptr) return compile();
  std::string key = fs::canonical(nvrtc).string() + source;
  for (const std::string& option : options) key += option;
  const fs::path kept = fs::path(cache) / std::to_string(std::hash<std::string>()(key));
  fs::create_directories(cache);
  if (!fs::exists(kept)) write_whole(kept, compile());
  std::ifstream file(kept);
  return {std::istreambuf_iterator<char>(file), {}};
}

std::string packed_literal(const std::string& text) {
  constexpr int kLevel = 12;
  std::vector<unsigned char> packed(ZSTD_compressBound(text.size()));
  packed.resize(ZSTD_compress(packed.data(), packed.size(), text.data(), text.size(), kLevel));
  std::ostringstream literal;
  literal << '"' << std::oct;
  for (const unsigned byte : packed) literal << '\\' << byte;
  return literal.str() + "\"sv\n";
}

void make_ptx(const fs::path& nvrtc, const Sources& sources, const std::string& output) {
  std::string all;
  for (const int target : kPtxTargets) {
    for (const Program& program : all_programs()) {
      if (program.ptx_target(target) != target) continue;
      all += program.ptx_heading(target) + ptx_of(nvrtc, program.text(sources), target) + '\0';
    }
  }
  write_whole(output + ".txt", all);
  write_whole(output + ".inc", packed_literal(all));
}

}  // namespace
}  // namespace kvgraft::device

int main(int argc, char** argv) try {
  if (argc != 4) throw std::runtime_error("usage: make_ptx NVRTC SOURCES OUTPUT");
  kvgraft::device::make_ptx(argv[1], kvgraft::device::read_sources(argv[2]), argv[3]);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
