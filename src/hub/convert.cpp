#include "hub/convert.h"

#include <fmt/ranges.h>
#include <ggml-cpp.h>
#include <llama.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <ranges>

#include "base/cancel.h"
#include "base/error.h"
#include "base/log.h"
#include "base/progress.h"
#include "base/text.h"
#include "engine/backend.h"
#include "hub/conversion.h"
#include "hub/safetensors.h"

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

/// A rule, with the tensor of the checkpoint that it names.
struct Tensor : TensorRule {
  SourceTensor values;

  bool is_matrix() const { return shape.size() == 2; }
  uint64_t rows() const { return is_matrix() ? std::min(shape[0] - first_row, row_limit) : 1; }
  uint64_t columns() const { return shape.back(); }
};

/// Matches a checkpoint's tensors to those that its config calls for.
std::vector<Tensor> match_tensors(const Conversion& conversion, SourceTensors sources) {
  std::vector<Tensor> tensors;
  for (const TensorRule& rule : conversion.tensors) {
    auto node = sources.extract(rule.source);
    if (!node) node = sources.extract(conversion.optional_prefix + rule.source);
    if (!node && rule.optional) continue;
    if (!node) fail(ErrorKind::InvalidInput, "the checkpoint lacks the tensor {}", rule.source);
    if (node.mapped().info.shape != rule.shape) {
      fail(ErrorKind::InvalidInput, "tensor {} has the shape {}, but config.json calls for {}",
           node.key(), node.mapped().info.shape, rule.shape);
    }
    tensors.push_back({rule, node.mapped()});
  }
  for (const std::string& name : sources | std::views::keys) {
    const auto excuses = [&](const std::string& unused) {
      return name.starts_with(unused) || name.starts_with(conversion.optional_prefix + unused);
    };
    if (std::ranges::any_of(conversion.unused, excuses)) continue;
    fail(ErrorKind::InvalidInput, "the checkpoint has a tensor that its architecture has not: {}",
         excerpt(name));
  }
  return tensors;
}

ggml_type type_of(const Tensor& tensor, const Quant& quant) {
  if (!tensor.is_matrix() || tensor.keep_f32) return GGML_TYPE_F32;
  if (quant.uniform) {
    return tensor.columns() % ggml_blck_size(*quant.uniform) == 0 ? *quant.uniform : GGML_TYPE_F16;
  }
  // llama.cpp quantises from this file, so it must lose nothing.
  const Dtype dtype = tensor.values.info.dtype;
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
                            : std::max<uint64_t>(kValuesAtOnce / tensor.columns(), 1);
  std::vector<float> values;
  for (uint64_t row = 0; row < tensor.rows(); row += step) {
    values.resize(std::min(step, tensor.rows() - row) * tensor.columns());
    tensor.values.read((tensor.first_row + row) * tensor.columns(), values);
    require_in_range(values, type, tensor.name);
    if (tensor.rotated_head > 0) {
      values =
          interleave_halves(values, tensor.rotated_head, tensor.is_matrix() ? tensor.columns() : 1);
    }
    writer.write_rows(values, type, tensor.columns());
  }
  writer.end_tensor();
}

bool is_bert(const HubJson& config) {
  const std::string type = text_of(config, "model_type");
  return type == "bert" || type == "xlm-roberta";
}

Conversion conversion_of(const fs::path& folder) {
  const HubJson config = read_json(folder / "config.json");
  if (!member(config, "quantization_config").is_null()) {
    refuse_model("weights that are already quantised");
  }
  return (is_bert(config) ? bert_conversion : llama_conversion)(folder, config);
}

void write_gguf(const fs::path& folder, const Quant& quant, const fs::path& target,
                const std::stop_token& cancel) {
  const Conversion conversion = conversion_of(folder);
  const std::vector<Tensor> tensors = match_tensors(conversion, open_tensors(folder));
  gguf_context* gguf = conversion.model_keys.get();
  gguf_set_val_u32(gguf, "general.file_type", quant.file_type);
  gguf_set_val_u32(gguf, "general.quantization_version", GGML_QNT_VERSION);
  gguf_set_kv(gguf, conversion.tokenizer_keys.get());

  GgufWriter writer(target, gguf);
  for (const Tensor& tensor : tensors) {
    writer.declare(tensor.name, type_of(tensor, quant), tensor.rows(), tensor.columns());
  }
  const std::vector<float>& divisors = conversion.rope_divisors;
  if (!divisors.empty()) writer.declare("rope_freqs.weight", GGML_TYPE_F32, 1, divisors.size());
  writer.write_header();

  Progress progress("converting tensors", tensors.size());
  for (const Tensor& tensor : tensors) {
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

std::vector<std::string> checkpoint_files(const fs::path& folder) {
  if (is_bert(read_json(folder / "config.json"))) {
    return {"tokenizer.json",
            "modules.json",
            "1_Pooling/config.json",
            "sentence_bert_config.json",
            "config_sentence_transformers.json",
            "README.md",
            std::string(kShardIndex)};
  }
  return {"generation_config.json", "tokenizer.json", "tokenizer_config.json",
          "chat_template.jinja", std::string(kShardIndex)};
}

void check_convertible(const fs::path& folder, std::string_view quant) {
  quant_named(quant);
  conversion_of(folder);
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
