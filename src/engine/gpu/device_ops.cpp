#include "engine/gpu/device_ops.h"

#include <algorithm>
#include <optional>

#include "base/error.h"
#include "engine/gpu/placement.h"

namespace kvgraft::engine::gpu {
namespace {

using device::MapOp;
using device::Tensor;
using exact::has_rows_of;
using exact::parameter;

Tensor source(Pass& pass, const ggml_tensor& node, int index = 0) {
  return pass.mirror.find(*node.src[index]);
}

/// If the next node is `op` on the latest one, and replaces it in memory, then nothing else reads
/// that, and one launch may do both. Returns the other operand, or else null.
const ggml_tensor* operand_of_next(const Pass& pass, ggml_op op) {
  if (pass.ahead.empty()) return nullptr;
  const ggml_tensor& next = *pass.ahead.front();
  const bool replaces =
      next.op == op && next.src[0] == pass.latest && next.data == pass.latest->data;
  return replaces && &owner_of(*next.src[1]) != pass.latest ? next.src[1] : nullptr;
}

/// Takes such an operand if it is one row or, with `or_whole`, a dense tensor of the same shape.
std::optional<Tensor> absorb_next(Pass& pass, const ggml_tensor& node, ggml_op op, bool or_whole) {
  const ggml_tensor* other = operand_of_next(pass, op);
  const bool fits = other != nullptr && other->ne[0] == node.ne[0] && ggml_is_contiguous(other) &&
                    (ggml_nrows(other) == 1 || (or_whole && ggml_are_same_shape(other, &node)));
  if (!fits) return {};
  pass.advance();
  return pass.mirror.find(*other);
}

/// Spares a launch where a product soon after takes the latest node's result, in rows of `width`.
/// Returns the group to round it in, or else 0.
size_t round_for_next(Pass& pass, int64_t width) {
  constexpr size_t kMostAhead = 12;  // A mixture first chooses its experts.
  for (const ggml_tensor* node : pass.ahead.first(std::min(pass.ahead.size(), kMostAhead))) {
    if (!is_product(*node) || format_of(*node->src[0]).group == 0) continue;
    const ggml_tensor* input = node->src[1];
    const ggml_tensor* made = input->op == GGML_OP_RESHAPE ? input->src[0] : input;
    if (made != pass.latest || input->ne[0] != width || !ggml_is_contiguous(made)) return 0;
    const size_t group = format_of(*node->src[0]).group;
    pass.rounded[group] = input;
    return group;
  }
  return 0;
}

/// Spares a launch where the next node is a like product of the same input, as gate and up are.
std::optional<device::Products::Twin> absorb_twin(Pass& pass, const ggml_tensor& node) {
  if (pass.ahead.empty()) return {};
  const ggml_tensor& next = *pass.ahead.front();
  const bool alike = next.op == node.op && next.src[1] == node.src[1] &&
                     next.src[2] == node.src[2] && next.src[0]->type == node.src[0]->type &&
                     ggml_are_same_shape(next.src[0], node.src[0]) && next.buffer == node.buffer;
  if (!alike) return {};
  pass.advance();
  return device::Products::Twin{&pass.mirror.matrix(*next.src[0]), pass.mirror.find(next)};
}

void run_on_host(Pass& pass, const ggml_tensor& node) {
  exact::find_move_op(node)(pass.host, node);
}

void multiply(Pass& pass, const ggml_tensor& node) {
  const device::Matrix& matrix = pass.mirror.matrix(*node.src[0]);
  device::Products products{.input = source(pass, node, 1),
                            .output = pass.mirror.find(node),
                            .addend = absorb_next(pass, node, GGML_OP_ADD, true)};
  if (!products.addend) products.twin = absorb_twin(pass, node);
  if (node.op == GGML_OP_MUL_MAT_ID) products.choices = source(pass, node, 2);
  const size_t group = matrix.format->group;
  if (group != 0 && std::exchange(pass.rounded[group], node.src[1]) != node.src[1]) {
    device::round(pass.device, products.input, group);
  }
  device::multiply(pass.device, matrix, products);
}

template <MapOp kOp>
void map(Pass& pass, const ggml_tensor& node) {
  const auto second = node.src[1] != nullptr ? std::optional(source(pass, node, 1)) : std::nullopt;
  device::map(pass.device, kOp, source(pass, node), second, pass.mirror.find(node),
              {parameter<float>(node, 0), parameter<float>(node, 1)},
              round_for_next(pass, node.ne[0]));
}

/// One launch takes a run of additions, such as that of a mixture's experts.
void add(Pass& pass, const ggml_tensor& node) {
  const auto is_term = [&](const ggml_tensor* term) {
    return has_rows_of(term) && ggml_is_matrix(term) && ggml_are_same_shape(term, &node) &&
           owner_of(*term).buffer == owner_of(node).buffer;
  };
  if (!is_term(node.src[0]) || !is_term(node.src[1])) return map<device::kAdd>(pass, node);
  std::vector terms = {source(pass, node), source(pass, node, 1)};
  while (terms.size() < device::kMostTerms && is_term(operand_of_next(pass, GGML_OP_ADD))) {
    terms.push_back(source(pass, pass.advance(), 1));
  }
  device::add_terms(pass.device, terms, pass.mirror.find(node));
}

/// A gated unit takes two sources, or the two halves of one.
template <MapOp kOp>
void gate(Pass& pass, const ggml_tensor& node) {
  if (node.src[1] != nullptr) return map<kOp>(pass, node);
  Tensor x = source(pass, node);
  Tensor gain = x;
  (parameter<int32_t>(node, 1) != 0 ? x : gain).view.offset += node.ne[0];
  device::map(pass.device, kOp, x, gain, pass.mirror.find(node), {},
              round_for_next(pass, node.ne[0]));
}

template <device::ReduceOp kOp>
void reduce(Pass& pass, const ggml_tensor& node) {
  constexpr bool kIsNorm = kOp != device::kSum;
  const auto gain = kIsNorm ? absorb_next(pass, node, GGML_OP_MUL, false) : std::nullopt;
  device::reduce(pass.device, kOp, source(pass, node), parameter<float>(node, 0),
                 pass.mirror.find(node), gain, kIsNorm ? round_for_next(pass, node.ne[0]) : 0);
}

/// An op on rows with one parameter, such as an epsilon.
template <void (*kKernel)(device::Device&, const Tensor&, float, const Tensor&)>
void normalise(Pass& pass, const ggml_tensor& node) {
  kKernel(pass.device, source(pass, node), parameter<float>(node, 0), pass.mirror.find(node));
}

void argsort(Pass& pass, const ggml_tensor& node) {
  device::argsort(pass.device, source(pass, node),
                  parameter<int32_t>(node, 0) == GGML_SORT_ORDER_ASC, pass.mirror.find(node));
}

void copy(Pass& pass, const ggml_tensor& node) {
  device::copy(pass.device, source(pass, node), pass.mirror.find(node), node.type == GGML_TYPE_F16);
}

void get_rows(Pass& pass, const ggml_tensor& node) {
  device::gather(pass.device, source(pass, node), source(pass, node, 1), pass.mirror.find(node));
}

void set_rows(Pass& pass, const ggml_tensor& node) {
  device::store_rows(pass.device, source(pass, node), source(pass, node, 1), pass.mirror.find(node),
                     pass.journal.room_for(node));
}

// The angles are float64, which many GPUs lack or are slow at, so the host makes their table.
void rotate(Pass& pass, const ggml_tensor& node) {
  const kernels::Rope rope = exact::rope_of(node);
  const ggml_tensor* positions = node.src[1];
  auto known = std::ranges::find_if(pass.turns, [&](const Pass::Turns& turns) {
    return turns.rope == rope && turns.positions == positions;
  });
  if (known == pass.turns.end()) {
    const kernels::Rotations rotations(rope, exact::row<int32_t>(*positions, {}),
                                       pass.device.driver().for_each);
    const std::span bytes = std::as_bytes(rotations.table());
    const device::Handle& table =
        pass.device.scratch(fmt::format("turns {}", pass.turns.size()), bytes.size());
    pass.device.driver().write(table, 0, bytes);
    known = pass.turns.insert(known, {rope, positions, table});
  }
  device::rotate(pass.device, source(pass, node), known->table, rope.dims / 2,
                 rope.pairs == kernels::Rope::Pairs::Adjacent, pass.mirror.find(node));
}

void attend(Pass& pass, const ggml_tensor& node) {
  const ggml_tensor& mask = *node.src[3];
  const auto windows = pass.windows_by_mask.try_emplace(
      &mask, pass.device, fmt::format("windows {}", pass.windows_by_mask.size()),
      exact::windows_for(pass.host, node), exact::extent(*node.src[0], 1));
  device::attend(pass.device,
                 {.queries = source(pass, node),
                  .keys = source(pass, node, 1),
                  .values = source(pass, node, 2),
                  .output = pass.mirror.find(node),
                  .scale = parameter<float>(node, 0),
                  .soft_cap = parameter<float>(node, 2),
                  .ring = exact::extent(mask, 0),
                  .group = round_for_next(pass, node.ne[0] * node.ne[1])},
                 windows.first->second);
}

Op find_product(const ggml_tensor& node) {
  const ggml_tensor& weights = *node.src[0];
  const int64_t most_slices = node.op == GGML_OP_MUL_MAT ? 1 : int64_t{device::kMostExperts};
  const bool covered = home_of(weights) == Home::Weights && weights.ne[2] <= most_slices &&
                       device::find_format(ggml_type_name(weights.type)) != nullptr;
  return covered ? multiply : nullptr;
}

Op find_attention(const ggml_tensor& node) {
  const bool covered = has_rows_of(node.src[1], GGML_TYPE_F16) &&
                       has_rows_of(node.src[2], GGML_TYPE_F16) && is_made_on_host(*node.src[3]) &&
                       node.src[4] == nullptr;
  return covered ? attend : nullptr;
}

Op find_cache_write(const ggml_tensor& node) {
  const ggml_tensor& places = *node.src[1];
  const bool covered = node.type == GGML_TYPE_F16 && home_of(node) == Home::State &&
                       is_input(places) && places.type == GGML_TYPE_I64 &&
                       ggml_is_vector(&places) && ggml_is_matrix(node.src[0]);
  return covered ? set_rows : nullptr;
}

Op find_rotation(const ggml_tensor& node) {
  const bool covered = node.type == GGML_TYPE_F32 && node.ne[0] % 2 == 0 && node.ne[3] == 1 &&
                       is_input(*node.src[1]) &&
                       (node.src[2] == nullptr || home_of(*node.src[2]) == Home::Weights);
  return covered ? rotate : nullptr;
}

Op find_activation(const ggml_tensor& node) {
  switch (ggml_get_unary_op(&node)) {
    case GGML_UNARY_OP_SILU:
      return map<device::kSilu>;
    case GGML_UNARY_OP_GELU:
      return map<device::kGelu>;
    case GGML_UNARY_OP_SIGMOID:
      return map<device::kSigmoid>;
    case GGML_UNARY_OP_TANH:
      return map<device::kTanh>;
    default:
      return nullptr;
  }
}

Op find_row_op(const ggml_tensor& node) {
  switch (node.op) {
    case GGML_OP_ADD:
      return add;
    case GGML_OP_SUB:
      return map<device::kSubtract>;
    case GGML_OP_MUL:
      return map<device::kMultiply>;
    case GGML_OP_DIV:
      return map<device::kDivide>;
    case GGML_OP_SCALE:
      return map<device::kScale>;
    case GGML_OP_CLAMP:
      return map<device::kClamp>;
    case GGML_OP_UNARY:
      return find_activation(node);
    case GGML_OP_GLU:
      if (ggml_get_glu_op(&node) == GGML_GLU_OP_SWIGLU) return gate<device::kSilu>;
      return ggml_get_glu_op(&node) == GGML_GLU_OP_GEGLU ? gate<device::kGelu> : nullptr;
    case GGML_OP_RMS_NORM:
      return reduce<device::kRmsNorm>;
    case GGML_OP_L2_NORM:
      return reduce<device::kL2Norm>;
    case GGML_OP_SUM_ROWS:
      return reduce<device::kSum>;
    case GGML_OP_NORM:
      return normalise<device::layer_norm>;
    case GGML_OP_SOFT_MAX:
      return normalise<device::softmax>;
    case GGML_OP_ARGSORT:
      return argsort;
    default:
      return nullptr;
  }
}

Op find_move_op(const ggml_tensor& node) {
  if (node.src[0]->type != GGML_TYPE_F32) return nullptr;
  switch (node.op) {
    case GGML_OP_CONT:
    case GGML_OP_CPY:
    case GGML_OP_DUP:
      return ggml_is_contiguous(&node) ? copy : nullptr;
    case GGML_OP_REPEAT:
      return map<device::kCopy>;
    case GGML_OP_GET_ROWS:
      return get_rows;
    default:
      return nullptr;
  }
}

bool touches_state(const ggml_tensor& node) {
  const auto is_state = [](const ggml_tensor* t) {
    return t != nullptr && home_of(*t) == Home::State;
  };
  return is_state(&node) || std::ranges::any_of(node.src, is_state);
}

}  // namespace

// The device covers a part of what the CPU does, so the CPU's checks of types and strides come
// first.
Op find_op(const ggml_tensor& node) {
  if (node.op == GGML_OP_SET_ROWS)
    return exact::find_move_op(node) ? find_cache_write(node) : nullptr;
  if (node.op == GGML_OP_FLASH_ATTN_EXT)
    return exact::find_sequence_op(node) ? find_attention(node) : nullptr;
  if (touches_state(node)) return nullptr;
  if (node.op == GGML_OP_ROPE) return exact::find_sequence_op(node) ? find_rotation(node) : nullptr;
  if (is_product(node)) return exact::find_matrix_op(node) ? find_product(node) : nullptr;
  if (exact::find_row_op(node)) return find_row_op(node);
  if (exact::find_move_op(node)) return runs_on_host(node) ? run_on_host : find_move_op(node);
  return nullptr;
}

}  // namespace kvgraft::engine::gpu
