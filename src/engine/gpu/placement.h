#pragma once

#include <ggml-backend.h>

#include <cstddef>
#include <span>

#include "device/packing.h"

/// Runs llama.cpp's graphs on a GPU. llama.cpp believes that all its tensors are in host memory,
/// and we keep copies of them on the device.
namespace kvgraft::engine::gpu {

/// The tensor that owns the memory of a view.
inline const ggml_tensor& owner_of(const ggml_tensor& tensor) {
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): no tensor is a temporary.
  return tensor.view_src != nullptr ? *tensor.view_src : tensor;
}

enum class Home {
  Weights,
  State,  ///< Lasts from graph to graph: the cache, or recurrent state.
  Graph,  ///< An input or a result of this graph.
};

inline Home home_of(const ggml_tensor& tensor) {
  switch (ggml_backend_buffer_get_usage(owner_of(tensor).buffer)) {
    case GGML_BACKEND_BUFFER_USAGE_WEIGHTS:
      return Home::Weights;
    case GGML_BACKEND_BUFFER_USAGE_COMPUTE:
      return Home::Graph;
    default:
      return Home::State;
  }
}

inline std::span<std::byte> memory_of(const ggml_tensor& tensor) {
  return {static_cast<std::byte*>(tensor.data), ggml_nbytes(&tensor)};
}

/// The host memory that one buffer of the device copies. A graph's tensors share and reuse theirs
/// as llama.cpp planned it.
inline std::span<std::byte> region_of(const ggml_tensor& tensor) {
  const ggml_tensor& owner = owner_of(tensor);
  if (home_of(owner) != Home::Graph) return memory_of(owner);
  return {static_cast<std::byte*>(ggml_backend_buffer_get_base(owner.buffer)),
          ggml_backend_buffer_get_size(owner.buffer)};
}

inline bool is_input(const ggml_tensor& tensor) {
  return home_of(tensor) == Home::Graph && owner_of(tensor).op == GGML_OP_NONE;
}

/// The host looks up the tokens' embeddings, which spares the device their table, and casts the
/// masks, which only it reads.
inline bool runs_on_host(const ggml_tensor& node) {
  if (node.op == GGML_OP_GET_ROWS) {
    return home_of(*node.src[0]) == Home::Weights && is_input(*node.src[1]);
  }
  return node.op == GGML_OP_CPY && node.view_src == nullptr && is_input(*node.src[0]);
}

inline bool is_made_on_host(const ggml_tensor& tensor) {
  return is_input(tensor) || runs_on_host(owner_of(tensor));
}

inline bool is_product(const ggml_tensor& node) {
  return node.op == GGML_OP_MUL_MAT || node.op == GGML_OP_MUL_MAT_ID;
}

/// Of weights that a device multiplies.
inline const device::Format& format_of(const ggml_tensor& weights) {
  return *device::find_format(ggml_type_name(weights.type));
}

}  // namespace kvgraft::engine::gpu
