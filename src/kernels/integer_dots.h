#pragma once

#include <cstdint>
#include <span>

namespace kvgraft::kernels {

/// out[i] = row i of `rows` . `vector`, where `rows` is [out.size()][vector.size()]. The sums are
/// of integers, so their order does not matter.
void integer_dots(std::span<const int8_t> rows, std::span<const int8_t> vector,
                  std::span<int32_t> out);

}  // namespace kvgraft::kernels
