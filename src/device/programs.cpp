#include "device/programs.h"

#include <fstream>
#include <iterator>
#include <set>
#include <sstream>

namespace kvgraft::device {
namespace {

constexpr std::string_view kQuantisedFile = "quantised_products.cl";

/// The file, with the text of each file that it includes in the first place that does.
std::string expand(const Sources& sources, const std::string& file, std::set<std::string>& seen) {
  constexpr std::string_view kInclude = "#include \"";
  if (!seen.insert(file).second) return "";
  const auto mark = [&](int number) {
    return "#line " + std::to_string(number) + " \"" + file + "\"\n";
  };
  std::string text = mark(1);
  std::istringstream lines(sources.at(file));
  int number = 0;
  for (std::string line; std::getline(lines, line);) {
    ++number;
    if (line.starts_with(kInclude)) {
      line.pop_back();
      text += expand(sources, line.substr(kInclude.size()), seen) + mark(number + 1);
    } else {
      text += line + '\n';
    }
  }
  return text;
}

}  // namespace

Sources read_sources(const std::filesystem::path& folder) {
  Sources sources;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    std::ifstream file(entry.path());
    sources[entry.path().filename()].assign(std::istreambuf_iterator<char>(file), {});
  }
  return sources;
}

std::string Program::text(const Sources& sources) const {
  std::string macros = "#define ON_DEVICE\n#define SCALE " + std::to_string(scale) + '\n';
  if (!type.empty()) macros += "#define TYPE " + std::string(type) + '\n';
  std::set<std::string> seen;
  return macros + expand(sources, std::string(file), seen);
}

int Program::ptx_target(int capability) const {
  const bool on_tensor_cores = file == kQuantisedFile && scale > 0 && capability >= kPtxTargets[1];
  return kPtxTargets[on_tensor_cores ? 1 : 0];
}

std::string Program::ptx_heading(int capability) const {
  return "// " + std::string(file) + " TYPE=" + std::string(type) +
         " SCALE=" + std::to_string(scale) + " sm_" + std::to_string(ptx_target(capability)) + '\n';
}

Program product_program(const Format& format, int scale) {
  return {format.group != 0 ? kQuantisedFile : "float_products.cl", scale, format.macro};
}

std::vector<Program> all_programs() {
  std::vector programs = {kRowProgram, kDealingProgram, attention_program(0), attention_program(1)};
  for (const Format& format : formats()) {
    for (const int scale : kProductScales) programs.push_back(product_program(format, scale));
  }
  return programs;
}

}  // namespace kvgraft::device
