#include "engine/gpu/split.h"

#include <charconv>
#include <climits>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "base/size.h"
#include "engine/gpu/device_ops.h"
#include "engine/gpu/placement.h"

namespace kvgraft::engine::gpu {
namespace {

constexpr int kOutputLayer = INT_MAX;
/// For the kernels' code and their scratch memory.
constexpr size_t kMostSpareBytes = size_t{512} << 20;

/// llama.cpp's names are like "blk.3.attn_q.weight" and "cache_k_l3".
std::optional<int> layer_named_in(const ggml_tensor& node) {
  for (const ggml_tensor* source : node.src) {
    if (source == nullptr || home_of(*source) == Home::Graph) continue;
    const std::string_view name = owner_of(*source).name;
    if (name.starts_with("output") || (is_product(node) && name.starts_with("token_embd"))) {
      return kOutputLayer;
    }
    const size_t digits = name.find_first_of("0123456789");
    int layer = 0;
    if (digits != std::string_view::npos &&
        (name.starts_with("blk.") || name.starts_with("cache_"))) {
      std::from_chars(name.begin() + digits, name.end(), layer);
      return layer;
    }
  }
  return std::nullopt;
}

/// What a user would call the thing that keeps `node` off the device.
std::string describe_obstacle(const ggml_tensor& node) {
  const ggml_tensor* first = node.src[0];
  if (is_product(node) && device::find_format(ggml_type_name(first->type)) == nullptr) {
    return fmt::format("{} weights, as in {}", ggml_type_name(first->type), first->name);
  }
  if (node.op == GGML_OP_FLASH_ATTN_EXT && node.src[4] != nullptr) return "attention sinks";
  const bool is_state = first != nullptr && home_of(*first) == Home::State;
  return fmt::format("{}{} in {}", is_state ? "recurrent layers, as with " : "",
                     ggml_op_desc(&node), node.name);
}

size_t packed_bytes(const ggml_tensor& matrix) {
  const auto extent = [&](int i) { return exact::extent(matrix, i); };
  return device::Planes(format_of(matrix), extent(2), extent(1), extent(0)).size;
}

/// What a layer needs of a device.
struct Needs {
  size_t weights = 0;
  size_t cache = 0;
  std::string obstacle;
};

struct Survey {
  std::map<int, Needs> layers;
  size_t graph_bytes = 0;

  Survey(std::span<ggml_tensor* const> nodes, size_t batch) {
    std::set<const void*> counted;
    int layer = 0;
    for (const ggml_tensor* node : nodes) {
      layer = layer_named_in(*node).value_or(layer);
      Needs& needs = layers[layer];
      const bool covered = find_op(*node) != nullptr;
      if (!covered && needs.obstacle.empty()) needs.obstacle = describe_obstacle(*node);
      // The journal, whose room grows by halves.
      if (node->op == GGML_OP_SET_ROWS) needs.cache += batch * node->nb[1] * 3 / 2;
      for (const ggml_tensor* source : node->src) {
        if (source == nullptr || runs_on_host(*node)) continue;
        if (!counted.insert(region_of(*source).data()).second) continue;
        const bool is_matrix = covered && is_product(*node) && source == node->src[0];
        const size_t bytes = is_matrix ? packed_bytes(*source) : region_of(*source).size();
        const Home home = home_of(*source);
        if (home == Home::Weights) needs.weights += bytes;
        if (home == Home::State) needs.cache += bytes;
        if (home == Home::Graph) graph_bytes += bytes;
      }
    }
  }
};

}  // namespace

Split::Split(std::span<ggml_tensor* const> nodes, std::optional<int> wanted, size_t batch,
             const device::Driver::Info& device) {
  const Survey survey(nodes, batch);
  const size_t layer_count = survey.layers.size() - survey.layers.count(kOutputLayer);
  size_t used = survey.graph_bytes + std::min(kMostSpareBytes, device.memory / 4);
  size_t host_bytes = 0;
  std::string obstacle;
  bool too_large = false;
  bool closed = false;  // To all later layers.
  for (const auto& [layer, needs] : survey.layers) {
    const bool is_output = layer == kOutputLayer;
    const bool has_enough =
        is_output ? on_device_.empty() : std::cmp_equal(on_device_.size(), wanted.value_or(-1));
    const bool fits = used + needs.weights + needs.cache <= device.memory;
    if (closed || has_enough) {
      closed = true;
    } else if (!needs.obstacle.empty()) {
      if (obstacle.empty()) obstacle = needs.obstacle;
    } else if (!fits) {
      closed = true;
      too_large = !is_output;
    } else {
      on_device_.insert(layer);
      used += needs.weights + needs.cache;
      continue;
    }
    host_bytes += needs.weights;
  }
  is_whole_ = on_device_.size() == survey.layers.size();

  if (too_large) {
    const Needs& first = survey.layers.begin()->second;
    const std::string cause = fmt::format(
        "only {} of {} layers fit on {}, which has {} free: the first needs {} for weights and {} "
        "for the cache, and a batch needs {}",
        device_layers(), layer_count, device.name, format_size(device.memory),
        format_size(first.weights), format_size(first.cache), format_size(survey.graph_bytes));
    if (wanted) fail(ErrorKind::Unavailable, "{}; lower --device-layers, -c or --parallel", cause);
    log::warn("{}; the rest run on the CPU, unless you lower -c or --parallel", cause);
  }
  if (!obstacle.empty()) {
    log::warn("our kernels for {} do not cover {}, so it runs {} of {} layers and the CPU the rest",
              device.name, obstacle, device_layers(), layer_count);
  }
  if (!host_weights_.take(host_bytes)) {
    fail(ErrorKind::Unavailable,
         "the layers that stay on the CPU need {}, and there is room for {}",
         format_size(host_bytes), format_size(Reservation::room()));
  }
}

size_t Split::device_layers() const { return on_device_.size() - on_device_.count(kOutputLayer); }

std::vector<Split::Stretch> Split::stretches_of(std::span<ggml_tensor* const> nodes) const {
  if (is_whole_) return {{nodes, true}};
  std::vector<Stretch> stretches;
  int layer = 0;
  for (size_t i = 0; i < nodes.size(); ++i) {
    layer = layer_named_in(*nodes[i]).value_or(layer);
    const bool on_device = on_device_.contains(layer);
    if (stretches.empty() || stretches.back().on_device != on_device) {
      stretches.push_back({nodes.subspan(i, 0), on_device});
    }
    stretches.back().nodes = {stretches.back().nodes.data(), &nodes[i] + 1};
  }
  return stretches;
}

}  // namespace kvgraft::engine::gpu
