#include "hub/safetensors.h"

#include "target.h"

namespace kvgraft::fuzz {
namespace {

constexpr uint64_t kDataSize = 4096;

void parse_header(std::string_view input) {
  std::vector<bool> taken(kDataSize);
  for (const auto& [name, tensor] : hub::parse_safetensors_header(input, kDataSize)) {
    double bytes = tensor.dtype == hub::Dtype::F32 ? 4 : 2;  // A double does not wrap around.
    for (const uint64_t size : tensor.shape) bytes *= static_cast<double>(size);
    require(static_cast<double>(tensor.offset) + bytes <= kDataSize, "a tensor lies in the file");
    for (uint64_t i = 0; i < static_cast<uint64_t>(bytes); ++i) {
      require(!taken[tensor.offset + i], "no two tensors overlap");
      taken[tensor.offset + i] = true;
    }
  }
}

}  // namespace

Target safetensors() {
  return {{R"({"a":{"dtype":"F32","shape":[2,3],"data_offsets":[0,24]}})",
           R"({"__metadata__":{"format":"pt"},
               "norm":{"dtype":"BF16","shape":[8],"data_offsets":[4080,4096]},
               "none":{"dtype":"F16","shape":[0,9],"data_offsets":[2,2]},
               "scalar":{"dtype":"F16","shape":[],"data_offsets":[0,2]}})"},
          parse_header};
}

}  // namespace kvgraft::fuzz
