#include "engine/model.h"

#include <llama.h>

#include <algorithm>
#include <array>
#include <climits>
#include <fstream>

#include "base/error.h"
#include "base/parallel.h"
#include "engine/backend.h"

namespace kvgraft::engine {
namespace {

namespace fs = std::filesystem;

void check_is_gguf(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  std::string magic(4, '\0');
  file.read(magic.data(), std::ssize(magic));
  if (magic != "GGUF") fail(ErrorKind::InvalidInput, "{} is not a GGUF model", path.string());
}

llama_model* load(const fs::path& path, int gpu_layers) {
  start_backend();
  check_is_gguf(path);
  std::array<ggml_backend_dev_t, 1> no_devices = {nullptr};
  llama_model_params params = llama_model_default_params();
  params.n_gpu_layers = gpu_layers;
  // A visible GPU would otherwise take the larger products, even with no layer of its own.
  if (gpu_layers == 0) params.devices = no_devices.data();
  params.use_mmap = true;
  params.use_extra_bufts = false;
  params.progress_callback = [](float /*progress*/, void* /*user*/) { return true; };

  last_backend_error();
  std::string reason;
  try {
    if (llama_model* model = llama_model_load_from_file(path.c_str(), params)) return model;
    reason = last_backend_error();
  } catch (const std::exception& error) {
    reason = error.what();
  }
  fail(ErrorKind::InvalidInput, "the model {} is damaged or unsupported: {}", path.string(),
       reason);
}

}  // namespace

Model::Model(fs::path path, int gpu_layers)
    : path_(std::move(path)), files_(path_), model_(load(path_, gpu_layers), llama_model_free) {
  add_parts();
  const bool causal = metadata((architecture() + ".attention.causal").c_str()) != "false";
  if (!causal || llama_model_has_encoder(handle()) || llama_model_is_diffusion(handle()) ||
      llama_vocab_type(llama_model_get_vocab(handle())) == LLAMA_VOCAB_TYPE_NONE) {
    fail(ErrorKind::InvalidInput, "{} is a {} model, which does not continue text", path_.string(),
         architecture());
  }
}

std::string Model::chat_template() const {
  const char* source = llama_model_chat_template(handle(), nullptr);
  return source == nullptr ? "" : source;
}

size_t Model::trained_context() const { return std::max(llama_model_n_ctx_train(handle()), 0); }

bool Model::is_recurrent() const {
  return llama_model_is_recurrent(handle()) || llama_model_is_hybrid(handle());
}

Digest Model::hash_files(int threads) const {
  std::call_once(hashed_, [&] { hash_ = files_.remembered_hash(threads); });
  return hash_;
}

void Model::read_weights(const std::function<void()>& work) const {
  files_.read(work, [this] {
    const int threads = available_cores();
    return files_.hash(threads) == hash_files(threads);
  });
}

std::string Model::metadata(const char* key) const {
  std::array<char, 128> value{};
  llama_model_meta_val_str(handle(), key, value.data(), value.size());
  return value.data();
}

void Model::add_parts() {
  const std::string count = metadata("split.count");
  const int parts = count.empty() ? 1 : std::stoi(count);
  std::array<char, PATH_MAX> prefix{};
  std::array<char, PATH_MAX> part{};
  llama_split_prefix(prefix.data(), prefix.size(), path_.c_str(), 0, parts);
  for (int i = 1; i < parts; ++i) {
    llama_split_path(part.data(), part.size(), prefix.data(), i, parts);
    files_.add(part.data());
  }
}

}  // namespace kvgraft::engine
