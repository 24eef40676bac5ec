#include "hub/convert.h"

#include <fmt/ranges.h>
#include <ggml-cpp.h>
#include <llama.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <ranges>

#include "base/cancel.h"
#include "base/error.h"
#include "base/log.h"
#include "base/progress.h"
#include "base/text.h"
#include "engine/backend.h"
#include "hub/llama_config.h"
#include "hub/safetensors.h"
#include "hub/vocabulary.h"

namespace kvgraft::hub {
namespace fs = std::filesystem;
namespace {

struct Quant {
  std::string_view name;
  llama_ftype file_type;
  /// The type of every matrix. Without one, llama.cpp chooses a type for each.
  std::optional<ggml_type> uniform;
};

constexpr std::array kQuants = {
    Quant{"q8_0", LLAMA_FTYPE_MOSTLY_Q8_0, GGML_TYPE_Q8_0},
    Quant{"f32", LLAMA_FTYPE_ALL_F32, GGML_TYPE_F32},
    Quant{"f16", LLAMA_FTYPE_MOSTLY_F16, GGML_TYPE_F16},
    Quant{"bf16", LLAMA_FTYPE_MOSTLY_BF16, GGML_TYPE_BF16},
    Quant{"q6_k", LLAMA_FTYPE_MOSTLY_Q6_K},
    Quant{"q5_k_m", LLAMA_FTYPE_MOSTLY_Q5_K_M},
    Quant{"q5_k_s", LLAMA_FTYPE_MOSTLY_Q5_K_S},
    Quant{"q5_1", LLAMA_FTYPE_MOSTLY_Q5_1},
    Quant{"q5_0", LLAMA_FTYPE_MOSTLY_Q5_0},
    Quant{"q4_k_m", LLAMA_FTYPE_MOSTLY_Q4_K_M},
    Quant{"q4_k_s", LLAMA_FTYPE_MOSTLY_Q4_K_S},
    Quant{"q4_1", LLAMA_FTYPE_MOSTLY_Q4_1},
    Quant{"q4_0", LLAMA_FTYPE_MOSTLY_Q4_0},
    Quant{"q3_k_l", LLAMA_FTYPE_MOSTLY_Q3_K_L},
    Quant{"q3_k_m", LLAMA_FTYPE_MOSTLY_Q3_K_M},
    Quant{"q3_k_s", LLAMA_FTYPE_MOSTLY_Q3_K_S},
    Quant{"q2_k", LLAMA_FTYPE_MOSTLY_Q2_K},
};

const Quant& quant_named(std::string_view name) {
  const auto* quant = std::ranges::find(kQuants, name, &Quant::name);
  if (quant != kQuants.end()) return *quant;
  fail(ErrorKind::InvalidInput, "cannot convert to \"{}\"; choose one of {}", excerpt(name),
       fmt::join(kQuants | std::views::transform(&Quant::name), ", "));
}

/// A tensor of the GGUF file, and where its values come from.
struct Tensor {
  std::string name;
  SourceTensor source;
  uint64_t rows = 1;
  uint64_t columns = 0;
  /// Rows (or, in a bias, elements) in a head that RoPE rotates; 0 if it does not.
  uint64_t rotated_head = 0;

  bool is_matrix() const { return source.info.shape.size() == 2; }
};

/// Matches a checkpoint's tensors to those that its config calls for.
class TensorPlan {
 public:
  TensorPlan(const LlamaConfig& config, SourceTensors sources) : sources_(std::move(sources)) {
    const uint64_t width = config.width;
    const uint64_t queries = uint64_t{config.heads} * config.head_size;
    const uint64_t keys = uint64_t{config.kv_heads} * config.head_size;
    take("model.embed_tokens.weight", "token_embd.weight", {config.vocabulary, width});
    for (uint32_t layer = 0; layer < config.layers; ++layer) {
      from_ = fmt::format("model.layers.{}.", layer);
      to_ = fmt::format("blk.{}.", layer);
      take("input_layernorm.weight", "attn_norm.weight", {width});
      take_linear("self_attn.q_proj", "attn_q", queries, width, config.head_size);
      take_linear("self_attn.k_proj", "attn_k", keys, width, config.head_size);
      take_linear("self_attn.v_proj", "attn_v", keys, width);
      take_linear("self_attn.o_proj", "attn_output", width, queries);
      take("post_attention_layernorm.weight", "ffn_norm.weight", {width});
      take_linear("mlp.gate_proj", "ffn_gate", config.ffn_width, width);
      take_linear("mlp.up_proj", "ffn_up", config.ffn_width, width);
      take_linear("mlp.down_proj", "ffn_down", width, config.ffn_width);
      sources_.erase(from_ + "self_attn.rotary_emb.inv_freq");  // It follows from the config.
    }
    from_ = to_ = "";
    take("model.norm.weight", "output_norm.weight", {width});
    // Without an output matrix, llama.cpp uses the embeddings.
    if (config.tied_embeddings) {
      sources_.erase("lm_head.weight");
    } else {
      take("lm_head.weight", "output.weight", {config.vocabulary, width});
    }
    if (!sources_.empty()) {
      fail(ErrorKind::InvalidInput, "the checkpoint has a tensor that Llama has not: {}",
           excerpt(sources_.begin()->first));
    }
  }

  const std::vector<Tensor>& tensors() const { return tensors_; }

 private:
  void take(const std::string& from, const std::string& to, const std::vector<uint64_t>& shape,
            uint64_t rotated_head = 0) {
    const auto node = sources_.extract(from_ + from);
    if (!node) fail(ErrorKind::InvalidInput, "the checkpoint lacks the tensor {}{}", from_, from);
    if (node.mapped().info.shape != shape) {
      fail(ErrorKind::InvalidInput, "tensor {} has the shape {}, but config.json calls for {}",
           node.key(), node.mapped().info.shape, shape);
    }
    tensors_.push_back(
        {to_ + to, node.mapped(), shape.size() == 2 ? shape[0] : 1, shape.back(), rotated_head});
  }

  void take_linear(const std::string& from, const std::string& to, uint64_t rows, uint64_t columns,
                   uint64_t rotated_head = 0) {
    take(from + ".weight", to + ".weight", {rows, columns}, rotated_head);
    if (sources_.contains(from_ + from + ".bias")) {
      take(from + ".bias", to + ".bias", {rows}, rotated_head);
    }
  }

  SourceTensors sources_;
  std::string from_;  ///< The current layer's prefix in the checkpoint.
  std::string to_;    ///< And in the GGUF file.
  std::vector<Tensor> tensors_;
};

ggml_type type_of(const Tensor& tensor, const Quant& quant) {
  if (!tensor.is_matrix()) return GGML_TYPE_F32;
  if (quant.uniform) {
    return tensor.columns % ggml_blck_size(*quant.uniform) == 0 ? *quant.uniform : GGML_TYPE_F16;
  }
  // llama.cpp quantises from this file, so it must lose nothing.
  const Dtype dtype = tensor.source.info.dtype;
  return dtype == Dtype::F32 ? GGML_TYPE_F32 : dtype == Dtype::F16 ? GGML_TYPE_F16 : GGML_TYPE_BF16;
}

/// transformers rotates element i of a head with i + half; llama.cpp rotates 2i with 2i + 1.
/// `unit` is the number of values that move together.
std::vector<float> interleave_halves(std::span<const float> values, uint64_t head, uint64_t unit) {
  std::vector<float> result(values.size());
  for (uint64_t to = 0; to < values.size() / unit; ++to) {
    const uint64_t within = to % head;
    const uint64_t from = to - within + within / 2 + within % 2 * (head / 2);
    std::ranges::copy(values.subspan(from * unit, unit), &result[to * unit]);
  }
  return result;
}

void require_in_range(std::span<const float> values, ggml_type type, std::string_view name) {
  const float limit = type == GGML_TYPE_F16 || type == GGML_TYPE_Q8_0 ? 65504 : 3e38F;
  if (std::ranges::all_of(values, [limit](float value) { return std::abs(value) <= limit; }))
    return;
  fail(ErrorKind::InvalidInput, "tensor {} holds NaN, or a value too large for {}", name,
       ggml_type_name(type));
}

/// Writes a GGUF file front to back, holding a few megabytes of one tensor at a time.
class GgufWriter {
 public:
  GgufWriter(const fs::path& path, gguf_context* gguf)
      : file_(path, File::Access::Umask), gguf_(gguf) {}

  void declare(const std::string& name, ggml_type type, uint64_t rows, uint64_t columns) {
    const ggml_context_ptr context(ggml_init({ggml_tensor_overhead(), nullptr, /*no_alloc=*/true}));
    ggml_tensor* tensor = ggml_new_tensor_2d(context.get(), type, static_cast<int64_t>(columns),
                                             static_cast<int64_t>(rows));
    gguf_add_tensor(gguf_, ggml_set_name(tensor, name.c_str()));
  }

  void write_header() {
    std::vector<std::byte> header(gguf_get_meta_size(gguf_));
    gguf_get_meta_data(gguf_, header.data());
    write(header);
  }

  void write_rows(std::span<const float> values, ggml_type type, uint64_t columns) {
    const auto rows = static_cast<int64_t>(values.size() / columns);
    std::vector<std::byte> bytes(ggml_row_size(type, std::ssize(values)));
    ggml_quantize_chunk(type, values.data(), bytes.data(), 0, rows, std::ssize(values) / rows,
                        nullptr);
    write(bytes);
  }

  void end_tensor() {
    const uint64_t alignment = gguf_get_alignment(gguf_);
    write(std::vector<std::byte>((alignment - size_ % alignment) % alignment));
  }

  void commit() { file_.commit(); }

 private:
  void write(ByteView bytes) {
    file_.write(bytes);
    size_ += bytes.size();
  }

  AtomicFile file_;
  gguf_context* gguf_;
  uint64_t size_ = 0;
};

void write_tensor(GgufWriter& writer, const Tensor& tensor, ggml_type type) {
  constexpr uint64_t kValuesAtOnce = 1 << 20;
  const uint64_t step = tensor.rotated_head > 0
                            ? tensor.rotated_head
                            : std::max<uint64_t>(kValuesAtOnce / tensor.columns, 1);
  std::vector<float> values;
  for (uint64_t row = 0; row < tensor.rows; row += step) {
    values.resize(std::min(step, tensor.rows - row) * tensor.columns);
    tensor.source.read(row * tensor.columns, values);
    require_in_range(values, type, tensor.name);
    if (tensor.rotated_head > 0) {
      values =
          interleave_halves(values, tensor.rotated_head, tensor.is_matrix() ? tensor.columns : 1);
    }
    writer.write_rows(values, type, tensor.columns);
  }
  writer.end_tensor();
}

/// Nothing of the machine, the time or the folder's name goes in, so all get the same bytes.
gguf_context_ptr metadata(const fs::path& folder, const LlamaConfig& config, const Quant& quant) {
  gguf_context_ptr gguf(gguf_init_empty());
  config.write(gguf.get());
  gguf_set_val_u32(gguf.get(), "general.file_type", quant.file_type);
  gguf_set_val_u32(gguf.get(), "general.quantization_version", GGML_QNT_VERSION);
  set_vocabulary(gguf.get(), folder, config.vocabulary);
  return gguf;
}

void write_gguf(const fs::path& folder, const Quant& quant, const fs::path& target,
                const std::stop_token& cancel) {
  const LlamaConfig config = LlamaConfig::read(folder);
  const TensorPlan plan(config, open_tensors(folder));
  const gguf_context_ptr gguf = metadata(folder, config, quant);

  GgufWriter writer(target, gguf.get());
  for (const Tensor& tensor : plan.tensors()) {
    writer.declare(tensor.name, type_of(tensor, quant), tensor.rows, tensor.columns);
  }
  const std::vector<float>& divisors = config.rope_divisors;
  if (!divisors.empty()) writer.declare("rope_freqs.weight", GGML_TYPE_F32, 1, divisors.size());
  writer.write_header();

  Progress progress("converting tensors", plan.tensors().size());
  for (const Tensor& tensor : plan.tensors()) {
    throw_if_cancelled(cancel);
    write_tensor(writer, tensor, type_of(tensor, quant));
    progress.advance();
  }
  if (!divisors.empty()) writer.write_rows(divisors, GGML_TYPE_F32, divisors.size());
  writer.end_tensor();
  writer.commit();
}

void quantize(const fs::path& source, const Quant& quant, const fs::path& target) {
  log::info("quantising to {}", quant.name);
  llama_model_quantize_params parameters = llama_model_quantize_default_params();
  parameters.ftype = quant.file_type;
  const fs::path draft = target.string() + ".part";
  const bool failed = llama_model_quantize(source.c_str(), draft.c_str(), &parameters) != 0;
  remove_file(source);
  if (failed) {
    remove_file(draft);
    fail(ErrorKind::Io, "cannot quantise to {}: {}", target.string(), engine::last_backend_error());
  }
  File::append(draft).sync();
  rename_file(draft, target);
}

}  // namespace

void check_convertible(const fs::path& folder, std::string_view quant) {
  metadata(folder, LlamaConfig::read(folder), quant_named(quant));
}

void convert(const fs::path& folder, std::string_view quant_name, const fs::path& target,
             const std::stop_token& cancel) {
  engine::start_backend();
  const Quant& quant = quant_named(quant_name);
  if (quant.uniform) return write_gguf(folder, quant, target, cancel);
  const fs::path unquantised = target.string() + ".full";
  write_gguf(folder, quant, unquantised, cancel);
  quantize(unquantised, quant, target);
}

}  // namespace kvgraft::hub
