// make_ptx NVRTC SOURCES OUTPUT: compiles every program of the device to PTX, so that users need
// only a driver. OUTPUT gets one zstd frame as a string literal, and OUTPUT.txt the plain text.

#include <zstd.h>

#include <cstdio>
#include <fstream>
#include <map>

#include "device/programs.h"
#include "nvrtc.h"

namespace kvgraft::device {
namespace {

std::string all_ptx(const SharedLibrary& nvrtc, const Sources& sources) {
  std::string all;
  for (const int target : kPtxTargets) {
    for (const Program& program : all_programs()) {
      if (program.ptx_target(target) != target) continue;
      all +=
          program.ptx_heading(target) + compile_to_ptx(nvrtc, program.text(sources), target) + '\0';
    }
  }
  return all;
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

}  // namespace
}  // namespace kvgraft::device

int main(int argc, char** argv) try {
  using namespace kvgraft::device;
  if (argc != 4) throw std::runtime_error("usage: make_ptx NVRTC SOURCES OUTPUT");
  const std::string ptx =
      all_ptx(SharedLibrary({argv[1]}, "cannot load NVRTC"), read_sources(argv[2]));
  std::ofstream(std::string(argv[3]) + ".txt") << ptx;
  return (std::ofstream(argv[3]) << packed_literal(ptx)).flush() ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
