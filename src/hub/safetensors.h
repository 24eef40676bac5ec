#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"

namespace kvgraft::hub {

enum class Dtype { F32, F16, BF16 };

struct TensorInfo {
  Dtype dtype = Dtype::F32;
  std::vector<uint64_t> shape;  ///< Outermost first.
  uint64_t offset = 0;          ///< In bytes, from the end of the header.

  bool operator==(const TensorInfo&) const = default;
};

using TensorTable = std::map<std::string, TensorInfo, std::less<>>;

/// Reads the JSON header of a safetensors file that has `data_size` bytes after it. Each tensor
/// returned lies within them, apart from the others. Throws InvalidInput otherwise.
TensorTable parse_safetensors_header(std::string_view header, uint64_t data_size);

/// One tensor of an open safetensors file.
struct SourceTensor {
  TensorInfo info;
  std::shared_ptr<const File> file;
  uint64_t data_start = 0;

  /// Fills `values` from the element `first` on.
  void read(uint64_t first, std::span<float> values) const;
};

using SourceTensors = std::map<std::string, SourceTensor, std::less<>>;

inline constexpr std::string_view kSingleShard = "model.safetensors";
inline constexpr std::string_view kShardIndex = "model.safetensors.index.json";

/// The files that hold the weights of the checkpoint in `folder`, by its index if it has one.
std::vector<std::string> shard_names(const std::filesystem::path& folder);

/// The tensors of all shards. Reads the headers only.
SourceTensors open_tensors(const std::filesystem::path& folder);

}  // namespace kvgraft::hub
