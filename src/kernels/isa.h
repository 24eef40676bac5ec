#pragma once

#include <string_view>
#include <vector>

namespace kvgraft::kernels {

/// The instruction sets that this build and this CPU have in common, best first. docs/kernels.md
/// has their names. All give the same bytes.
std::vector<std::string_view> available_isas();

std::string_view current_isa();

/// Makes all kernels use `name`. No kernel may be running, and a Matrix packed under another
/// instruction set must not be used again.
void select_isa(std::string_view name);

}  // namespace kvgraft::kernels
