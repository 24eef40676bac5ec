#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "device/device.h"
#include "device/packing.h"
#include "device/source/arguments.h"
#include "kernels/attention.h"

// Each function queues kernels, and returns at once. docs/kernels.md defines their results. A
// tensor is of floats, and has no gaps within its rows, unless its function says otherwise.
namespace kvgraft::device {

struct Tensor {
  void* buffer = nullptr;
  View view{};

  size_t row_count() const { return size_t{1} * view.size[1] * view.size[2] * view.size[3]; }
};

/// A tensor with no gaps at all, from element `offset` of `buffer` on.
Tensor dense(const Handle& buffer, std::initializer_list<size_t> sizes, size_t offset = 0);

/// Keeps `x` rounded in groups of `group`, for the quantised products that take it next. The
/// functions with a `group` below also do this with their dense result, unless it is 0.
void round(Device& device, const Tensor& x, size_t group);

/// out = a `op` b; or for an activation, f(a) times `b` if there is one. Sources are repeated to
/// fill `out`, and may have any strides. `parameters` are a factor and a bias, or the two bounds.
void map(Device& device, MapOp op, const Tensor& a, const std::optional<Tensor>& b,
         const Tensor& out, std::array<float, 2> parameters = {}, size_t group = 0);

/// Adds up to `kMostTerms` matrices of the shape of `out`, and in its buffer, in order.
void add_terms(Device& device, std::span<const Tensor> terms, const Tensor& out);

/// A norm is multiplied by the one row `gain`, if there is one.
void reduce(Device& device, ReduceOp op, const Tensor& x, float epsilon, const Tensor& out,
            const std::optional<Tensor>& gain = {}, size_t group = 0);

void layer_norm(Device& device, const Tensor& x, float epsilon, const Tensor& out);
void softmax(Device& device, const Tensor& x, float scale, const Tensor& out);

/// `out` is of int32.
void argsort(Device& device, const Tensor& x, bool ascending, const Tensor& out);

/// `from` may have any strides. `to` is dense, of any shape, and of floats or float16.
void copy(Device& device, const Tensor& from, const Tensor& to, bool to_halves);

/// Picks rows by the int32 `places`.
void gather(Device& device, const Tensor& from, const Tensor& places, const Tensor& to);

/// Writes rows as float16 to their int64 `places` in `cache`, and one after another to `journal`.
void store_rows(Device& device, const Tensor& from, const Tensor& places, const Tensor& cache,
                const Tensor& journal);

/// `x` is [token][head][size], of an even size, and `turns` the table of a `kernels::Rotations`.
void rotate(Device& device, const Tensor& x, const Handle& turns, size_t pairs, bool adjacent,
            const Tensor& out);

/// A stack of matrices on a device.
struct Matrix {
  /// Packs and uploads the GGUF tensor at `source`.
  static Matrix upload(Device& device, const Format& format, const std::byte* source, size_t slices,
                       size_t rows, size_t columns);

  const Format* format;
  size_t slices;
  size_t rows;
  size_t columns;
  Handle buffer;
};

struct Products {
  /// A second matrix of the same type and shape, which takes the same input in the same launch.
  struct Twin {
    const Matrix* matrix;
    Tensor output;  ///< In the buffer of the first's.
  };

  /// With `choices`, [token][choice, or 1 for all].
  Tensor input;
  Tensor output;                  ///< Dense.
  std::optional<Tensor> choices;  ///< The slices, as int32 [token][choice].
  std::optional<Tensor> addend;   ///< One row, or dense and of the output's shape.
  std::optional<Twin> twin;       ///< Not with an addend.
  std::optional<int> scale;       ///< One of `kProductScales`; by default the fastest.
};

/// For a quantised matrix, the input must be the last that was rounded in the matrix's group.
void multiply(Device& device, const Matrix& matrix, const Products& products);

/// What each token sees, as [stream][token], in the device's scratch memory for `purpose`.
struct Windows {
  Windows(Device& device, const std::string& purpose, std::span<const kernels::Window> windows,
          size_t tokens);

  void* buffer;
  size_t chunks = 1;  ///< The most that the tokens of one stream see together.
};

struct Attention {
  /// How the work is dealt to blocks, which changes no result.
  struct Plan {
    int scale;   ///< 0 or 1, for few or many queries in a block.
    bool split;  ///< Whether each chunk has its own block.

    std::string title() const {
      return "scale " + std::to_string(scale) + (split ? ", split" : "");
    }
  };

  Tensor queries;  ///< [stream][head][token][size]
  Tensor keys;     ///< Float16 [stream][head][row][size]
  Tensor values;   ///< Float16 [stream][head][row][size]
  Tensor output;   ///< Dense [stream][token][head][size]
  float scale = 1;
  float soft_cap = 0;
  size_t ring = 0;           ///< As in `kernels::Attention`.
  size_t group = 0;          ///< In which each token's heads, as one row, are rounded.
  std::optional<Plan> plan;  ///< By default the fastest.
};

constexpr std::array<Attention::Plan, 4> kAttentionPlans = {
    {{0, false}, {0, true}, {1, false}, {1, true}}};

void attend(Device& device, const Attention& attention, const Windows& windows);

}  // namespace kvgraft::device
