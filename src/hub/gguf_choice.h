#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "hub/repository.h"

namespace kvgraft::hub {

/// One model in a repository: a GGUF file, or the parts of a split one in order.
struct GgufModel {
  std::string name;  ///< The lower-case file name, without part numbers and extension.
  std::string type;  ///< The weights' type that the name gives, as "q4_k_m", or else `name`.
  std::vector<RemoteFile> parts;
  bool is_drafter = false;  ///< For another model here. It is chosen only by its whole name.
};

/// The models among `files` that have all their parts, shortest name first.
std::vector<GgufModel> gguf_models(std::span<const RemoteFile> files);

/// The model whose type, or file name, is the lower-case `wanted`; null if there is none. Without
/// a wish: Q8_0, else Q4_K_M, else the only one.
const GgufModel* choose_gguf(std::span<const GgufModel> models, std::string_view wanted);

}  // namespace kvgraft::hub
