#pragma once

#include <array>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "device/packing.h"

namespace kvgraft::device {

/// The text of each file in source/, by its name.
using Sources = std::map<std::string, std::string>;

/// The sources as they lie in a checkout, for the tools that are built before the library.
Sources read_sources(const std::filesystem::path& folder);

/// Kernels that are compiled together: one file of source/, with two macros.
struct Program {
  std::string_view file;
  int scale = 0;          ///< SCALE, which chooses how much work a block takes.
  std::string_view type;  ///< TYPE, of the weights.

  auto operator<=>(const Program&) const = default;

  /// All that the compiler is given.
  std::string text(const Sources& sources) const;

  /// The compute capability, such as 61, that its PTX is made for, to run on one of `capability`.
  int ptx_target(int capability) const;
  /// The line that stands before that PTX, where that of all programs is joined.
  std::string ptx_heading(int capability) const;
};

/// The first compute capabilities with dot products of bytes, and with our tensor instructions.
constexpr std::array kPtxTargets = {61, 80};
constexpr std::array kProductScales = {0, 1, 2, 4};

constexpr Program kRowProgram{"rows.cl"};
constexpr Program kDealingProgram{"dealing.cl"};
constexpr Program attention_program(int scale) { return {"attention.cl", scale}; }
Program product_program(const Format& format, int scale);

std::vector<Program> all_programs();

}  // namespace kvgraft::device
