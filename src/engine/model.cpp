#include "engine/model.h"

#include <fcntl.h>
#include <llama.h>
#include <stdio_ext.h>

#include <algorithm>
#include <array>
#include <climits>
#include <fstream>

#include "base/error.h"
#include "base/parallel.h"
#include "engine/backend.h"
#include "engine/lazy_buffers.h"

namespace kvgraft::engine {
namespace {

namespace fs = std::filesystem;

void check_is_gguf(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  std::string magic(4, '\0');
  file.read(magic.data(), std::ssize(magic));
  if (magic != "GGUF") fail(ErrorKind::InvalidInput, "{} is not a GGUF model", path.string());
}

/// A smaller vocabulary loads in a few milliseconds anyway.
constexpr size_t kLeastShortened = 8192;

llama_model_params model_params(int gpu_layers) {
  static std::array<ggml_backend_dev_t, 1> no_devices = {nullptr};
  llama_model_params params = llama_model_default_params();
  params.n_gpu_layers = gpu_layers;
  // A visible GPU would otherwise take the larger products, even with no layer of its own.
  if (gpu_layers == 0) params.devices = no_devices.data();
  params.use_mmap = true;
  params.use_extra_bufts = false;
  params.progress_callback = [](float /*progress*/, void* /*user*/) { return true; };
  return params;
}

/// From `stream` if there is one.
std::shared_ptr<llama_model> load(const fs::path& path, const llama_model_params& params,
                                  FILE* stream = nullptr) {
  std::optional<LazyMapping> lazily;
  if (params.n_gpu_layers == 0) lazily.emplace();
  last_backend_error();
  std::string reason;
  try {
    llama_model* model = stream != nullptr ? llama_model_load_from_file_ptr(stream, params)
                                           : llama_model_load_from_file(path.c_str(), params);
    if (model != nullptr) return {model, llama_model_free};
    reason = last_backend_error();
  } catch (const std::exception& error) {
    reason = error.what();
  }
  fail(ErrorKind::InvalidInput, "the model {} is damaged or unsupported: {}", path.string(),
       reason);
}

std::shared_ptr<llama_model> load_vocabulary(const fs::path& model, const CachedBytes& file) {
  const std::unique_ptr<FILE, int (*)(FILE*)> stream(
      ::fdopen(::fcntl(file.descriptor(), F_DUPFD_CLOEXEC, 0), "r"), std::fclose);
  // It is read in half a million pieces, each of which would take the stream's lock.
  if (stream) ::__fsetlocking(stream.get(), FSETLOCKING_BYCALLER);
  llama_model_params params = model_params(0);
  params.vocab_only = true;
  std::shared_ptr<llama_model> speller = load(model, params, stream.get());
  if (!file.is_intact()) {
    fail(ErrorKind::Busy, "the cached vocabulary was overwritten while it was read: try again");
  }
  // Freeing one takes a fifth as long as loading it, so the latest is left to the process's end.
  static auto& latest = *new std::shared_ptr<llama_model>;
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  return latest = speller;
}

}  // namespace

Model::Model(fs::path path, int gpu_layers) : path_(std::move(path)), files_(path_) {
  start_backend();
  check_is_gguf(path_);
  const auto key = is_tested_backend() ? files_.key_for("short vocabulary") : std::nullopt;
  std::optional<ShortVocabulary> short_one = key ? ShortVocabulary::find(*key) : std::nullopt;
  if (short_one) {
    load_beside(std::move(*short_one), gpu_layers);
  } else {
    model_ = load(path_, model_params(gpu_layers));
    std::promise<std::shared_ptr<llama_model>> itself;
    itself.set_value(model_);
    speller_ = itself.get_future();
  }
  add_parts();
  const bool causal = metadata((architecture() + ".attention.causal").c_str()) != "false";
  if (!causal || llama_model_has_encoder(handle()) || llama_model_is_diffusion(handle()) ||
      (!short_one && llama_vocab_type(vocabulary()) == LLAMA_VOCAB_TYPE_NONE)) {
    fail(ErrorKind::InvalidInput, "{} is a {} model, which does not continue text", path_.string(),
         architecture());
  }
  if (key && !short_one && vocabulary_size() >= kLeastShortened)
    ShortVocabulary::keep(*key, files_);
}

void Model::load_beside(ShortVocabulary vocabulary, int gpu_layers) {
  std::array<llama_model_kv_override, 3> without = {
      {{.tag = LLAMA_KV_OVERRIDE_TYPE_STR, .key = "tokenizer.ggml.model", .val_str = "none"},
       {.tag = LLAMA_KV_OVERRIDE_TYPE_INT, .val_i64 = static_cast<int64_t>(vocabulary.tokens)}}};
  fmt::format_to(without[1].key, "{}.vocab_size", vocabulary.architecture);
  speller_ = run_beside(
      [path = path_, file = std::move(vocabulary.file)] { return load_vocabulary(path, file); });
  llama_model_params params = model_params(gpu_layers);
  params.kv_overrides = without.data();
  model_ = load(path_, params);
}

bool Model::has_vocabulary() const {
  return speller_.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

const llama_vocab* Model::vocabulary() const { return llama_model_get_vocab(speller_.get().get()); }

size_t Model::vocabulary_size() const {
  return llama_vocab_n_tokens(llama_model_get_vocab(handle()));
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
