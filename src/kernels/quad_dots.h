#pragma once

#include <cstdint>

namespace kvgraft::kernels {

/// Whether this CPU can sum four products of bytes in one instruction, on the vectors of one of
/// Highway's `targets`. Highway itself uses VNNI and `sdot` only beside much later extensions.
bool has_quad_dots(int64_t targets);

/// Whether the kernels of `target` use that instruction: they do where there is one, unless barred.
bool uses_quad_dots(int64_t target);
void bar_quad_dots(bool barred);

}  // namespace kvgraft::kernels
