#include "engine/exact/packed_weights.h"

#include <ggml-backend.h>

#include <algorithm>
#include <array>
#include <random>
#include <set>
#include <string_view>

#include "base/error.h"
#include "base/log.h"
#include "base/pages.h"
#include "engine/exact/tensor.h"

namespace kvgraft::engine::exact {
namespace {

using kernels::Matrix;
using kernels::WeightType;

/// In the order of WeightType.
constexpr std::array kTunedTypes = {
    GGML_TYPE_F32,     GGML_TYPE_F16,   GGML_TYPE_BF16,    GGML_TYPE_Q8_0,  GGML_TYPE_Q4_0,
    GGML_TYPE_Q4_1,    GGML_TYPE_Q5_0,  GGML_TYPE_Q5_1,    GGML_TYPE_Q2_K,  GGML_TYPE_Q3_K,
    GGML_TYPE_Q4_K,    GGML_TYPE_Q5_K,  GGML_TYPE_Q6_K,    GGML_TYPE_MXFP4, GGML_TYPE_IQ4_NL,
    GGML_TYPE_IQ4_XS,  GGML_TYPE_IQ3_S, GGML_TYPE_IQ3_XXS, GGML_TYPE_IQ2_S, GGML_TYPE_IQ2_XS,
    GGML_TYPE_IQ2_XXS, GGML_TYPE_IQ1_M, GGML_TYPE_IQ1_S};
static_assert(kTunedTypes.size() == static_cast<size_t>(WeightType::Other));

WeightType weight_type(ggml_type type) {
  return static_cast<WeightType>(std::ranges::find(kTunedTypes, type) - kTunedTypes.begin());
}

bool is_mapped(const ggml_tensor& tensor) {
  return std::string_view(ggml_backend_buffer_name(tensor.buffer)) == "CPU_Mapped";
}

/// Each matrix begins on a cache line.
constexpr size_t kLine = 64;

size_t room_for(const kernels::Weights& weights) {
  return (Matrix::packed_size(weights) + kLine - 1) / kLine * kLine;
}

/// Hashes what becomes of some arbitrary weights of a type. That stands for the layout, so that no
/// other release or instruction set can mistake our files for its own.
void hash_layout(kernels::ThreadPool& pool, WeightType type, Sha256& hash) {
  constexpr size_t kRows = 70;
  const kernels::Layout layout = kernels::layout_of(type);
  std::vector<std::byte> sample(kRows * 2 * layout.file_bytes());
  std::minstd_rand random;
  for (std::byte& byte : sample) byte = static_cast<std::byte>(random() >> 8);
  Matrix::pack(pool, {type, sample.data(), 1, kRows, 2 * layout.values, sample.size() / kRows},
               [&](ByteView packed, ByteView /*source*/) { hash.update(packed); });
}

Digest key_for(kernels::ThreadPool& pool, const Model& model,
               std::span<const ggml_tensor* const> tensors) {
  Sha256 key;
  key.field("packed weights").update(model.hash_files(static_cast<int>(pool.size())));
  std::set<WeightType> types;
  for (const ggml_tensor* tensor : tensors) {
    const ggml_tensor& whole = whole_of(*tensor);
    key.field(whole.name).update(std::as_bytes(std::span(tensor->ne)));
    key.field(std::to_string(tensor->view_offs));
    const WeightType type = weight_type(tensor->type);
    if (types.insert(type).second && type != WeightType::Other) hash_layout(pool, type, key);
  }
  return key.finish();
}

}  // namespace

bool PackedWeights::accepts(const ggml_tensor& tensor) {
  return tensor.buffer != nullptr &&
         ggml_backend_buffer_get_usage(tensor.buffer) == GGML_BACKEND_BUFFER_USAGE_WEIGHTS &&
         ggml_is_contiguous(&tensor) && tensor.ne[3] == 1 &&
         (tensor.type == GGML_TYPE_F32 || ggml_get_type_traits(tensor.type)->to_float != nullptr);
}

void PackedWeights::prepare(kernels::ThreadPool& pool, std::span<ggml_tensor* const> nodes) {
  if (!std::ranges::all_of(storage_, &CachedBytes::is_intact)) forget();
  std::vector<const ggml_tensor*> missing;
  std::set<Place> listed;
  for (const ggml_tensor* node : nodes) {
    if (node->op != GGML_OP_MUL_MAT && node->op != GGML_OP_MUL_MAT_ID) continue;
    const ggml_tensor& tensor = *node->src[0];
    const Place place = place_of(tensor);
    if (!matrices_.contains(place) && accepts(tensor) && listed.insert(place).second) {
      missing.push_back(&tensor);
    }
  }
  if (!missing.empty()) add(pool, missing, model_ != nullptr);
}

void PackedWeights::finish() const {
  if (!std::ranges::all_of(storage_, &CachedBytes::is_intact)) {
    fail(ErrorKind::Busy, "the cache of packed weights was overwritten while in use: try again");
  }
}

// Only once, as a failing disk would have the whole model packed at every step.
void PackedWeights::mend(kernels::ThreadPool& pool, std::span<ggml_tensor* const> nodes) {
  if (!met_damage_ || std::exchange(has_mended_, true) || !CachedBytes::can_keep(0)) return;
  forget();
  prepare(pool, nodes);
}

void PackedWeights::forget() {
  met_damage_ = false;
  verified_ = 0;
  matrices_.clear();
  storage_.clear();
}

const Matrix& PackedWeights::matrix(kernels::ThreadPool& pool, const ggml_tensor& tensor,
                                    std::span<const kernels::Product> products) {
  if (const auto found = matrices_.find(place_of(tensor)); found != matrices_.end()) {
    const auto& [matrix, storage] = found->second;
    const size_t size = matrix.packed().size() / extent(tensor, 2);
    size_t latest = SIZE_MAX;
    const auto is_sound = [&](const kernels::Product& product) {
      return std::exchange(latest, product.slice) == product.slice ||
             storage_[storage].verify(matrix.packed().subspan(latest * size, size), on(pool));
    };
    if (std::ranges::all_of(products, is_sound)) return matrix;
    met_damage_ = true;
  }
  add(pool, std::array{&tensor}, false);
  return matrices_.at(place_of(tensor)).matrix;
}

bool PackedWeights::verify_more() {
  constexpr size_t kStep = size_t{2} << 20;
  const ByteView rest = storage_.empty() ? ByteView() : storage_[0].bytes().subspan(verified_);
  const ByteView part = rest.first(std::min(kStep, rest.size()));
  if (part.empty()) return false;
  verified_ += part.size();
  met_damage_ |= !storage_[0].verify(part);
  return true;
}

Matrix::Bytes PackedWeights::unchecked_bytes(const ggml_tensor& tensor) const {
  const auto found = matrices_.find(place_of(tensor));
  return found != matrices_.end() ? found->second.matrix.packed() : Matrix::Bytes();
}

// Each row maps its neighbours too, so a long text would make all embeddings resident.
void PackedWeights::note_reading(const ggml_tensor& table, size_t rows) {
  constexpr size_t kMostRows = 64;
  if (table.type == GGML_TYPE_F32 || !is_mapped(table)) return;
  size_t& read = rows_read_[table.data];
  read += rows;
  if (read < kMostRows) return;
  read = 0;
  release(table);
}

void PackedWeights::release(const ggml_tensor& tensor) {
  if (is_mapped(tensor))
    pages::release({static_cast<const std::byte*>(tensor.data), ggml_nbytes(&tensor)});
}

PackedWeights::Place PackedWeights::place_of(const ggml_tensor& tensor) {
  return {tensor.data, extent(tensor, 0), row_count(tensor)};
}

kernels::Weights PackedWeights::weights_of(const ggml_tensor& tensor) {
  kernels::Weights weights{.type = weight_type(tensor.type),
                           .data = static_cast<const std::byte*>(tensor.data),
                           .slices = extent(tensor, 2),
                           .rows = extent(tensor, 1),
                           .columns = extent(tensor, 0),
                           .row_bytes = ggml_row_size(tensor.type, tensor.ne[0]),
                           .decode = [to_float = ggml_get_type_traits(tensor.type)->to_float](
                                         const std::byte* from, float* to, size_t count) {
                             to_float(from, to, static_cast<int64_t>(count));
                           }};
  if (kernels::Codebook::is_needed_by(weights.type)) {
    if (!codebooks_.contains(weights.type)) {
      codebooks_.emplace(weights.type, kernels::Codebook::learn(weights.type, weights.decode));
    }
    weights.codebook = &codebooks_.at(weights.type);
  }
  return weights;
}

void PackedWeights::add(kernels::ThreadPool& pool, Tensors tensors, bool shared) {
  std::vector<kernels::Weights> all;
  size_t size = 0;
  for (const ggml_tensor* tensor : tensors) {
    size += room_for(all.emplace_back(weights_of(*tensor)));
    release(*tensor);
  }
  const auto slow = std::ranges::find(all, WeightType::Other, &kernels::Weights::type);
  if (slow != all.end() && storage_.empty()) {
    log::warn("weights of type {} have no tuned kernel, so this model will be very slow",
              ggml_type_name(tensors[slow - all.begin()]->type));
  }

  const auto pack_all = [&](const CachedBytes::Write& write) {
    for (size_t i = 0; i < all.size(); ++i) {
      Matrix::pack(pool, all[i], [&](ByteView packed, ByteView source) {
        write(packed);
        if (is_mapped(*tensors[i])) pages::release(source);
      });
      write(std::vector<std::byte>(room_for(all[i]) - Matrix::packed_size(all[i])));
    }
  };
  const auto make = [&](const CachedBytes::Write& write) {
    if (model_ == nullptr) return pack_all(write);
    if (shared) model_->files().read_ahead();
    model_->read_weights([&] { pack_all(write); });
  };
  const auto key = shared ? std::optional(key_for(pool, *model_, tensors)) : std::nullopt;
  const std::byte* packed = storage_.emplace_back(key, size, make).bytes().data();
  for (size_t i = 0; i < all.size(); ++i) {
    matrices_.insert_or_assign(place_of(*tensors[i]),
                               Packed{{all[i], packed}, storage_.size() - 1});
    packed += room_for(all[i]);
  }
}

}  // namespace kvgraft::engine::exact
