#include "engine/model.h"

#include <llama.h>

#include <algorithm>
#include <array>
#include <climits>
#include <fstream>

#include "base/error.h"
#include "base/parallel.h"
#include "engine/backend.h"
#include "engine/cached_bytes.h"

namespace kvgraft::engine {
namespace {

namespace fs = std::filesystem;

// Small enough to stay in the core's cache between the read and the hash. Part of the identity.
constexpr size_t kHashChunk = size_t{256} << 10;

void check_is_gguf(const fs::path& path) {
  std::error_code error;
  if (!fs::is_regular_file(path, error)) {
    fail(ErrorKind::NotFound, "the model {} is not a file", path.string());
  }
  std::ifstream file(path, std::ios::binary);
  if (!file) fail(ErrorKind::InvalidInput, "cannot read the model {}", path.string());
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

// Reads rather than maps the file, so that its pages never count as ours.
std::vector<Checksum> checksum_chunks(const fs::path& path, int threads) {
  const size_t size = fs::file_size(path);
  std::vector<Checksum> sums((size + kHashChunk - 1) / kHashChunk);
  parallel_for(threads, threads, [&](size_t share) {
    const size_t first = sums.size() * share / threads;
    const size_t last = sums.size() * (share + 1) / threads;
    std::ifstream file(path, std::ios::binary);
    file.seekg(static_cast<std::streamoff>(first * kHashChunk));
    std::string chunk;
    for (size_t i = first; i < last; ++i) {
      chunk.resize(std::min(kHashChunk, size - i * kHashChunk));
      if (!file.read(chunk.data(), std::ssize(chunk))) {
        fail(ErrorKind::Io, "cannot read the model {}", path.string());
      }
      sums[i] = checksum(bytes_of(chunk));
    }
  });
  return sums;
}

}  // namespace

Model::Model(fs::path path, int gpu_layers)
    : path_(std::move(path)),
      stamps_{FileStamp(path_)},
      model_(load(path_, gpu_layers), llama_model_free) {
  const std::vector<fs::path> parts = files();
  for (size_t i = 1; i < parts.size(); ++i) stamps_.emplace_back(parts[i]);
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
  std::call_once(hashed_, [&] {
    const auto read_all = [&] {
      Sha256 hash;
      for (const fs::path& file : files()) {
        const std::vector<Checksum> sums = checksum_chunks(file, threads);
        hash.update(std::as_bytes(std::span(sums)));
      }
      if (!is_unchanged()) fail(ErrorKind::Busy, "{} changed while it was loaded", path_.string());
      return hash.finish();
    };
    if (!std::ranges::all_of(stamps_, &FileStamp::is_reliable)) {
      hash_ = read_all();
      return;
    }
    Sha256 key;
    key.field("hash of files");
    for (const FileStamp& stamp : stamps_) key.field(stamp.text());
    const CachedBytes entry(key.finish(), hash_.size(), 1, [&](const auto& write) {
      for (const FileStamp& stamp : stamps_) stamp.settle();
      write(read_all());
    });
    std::ranges::copy(entry.bytes(), hash_.begin());
  });
  return hash_;
}

bool Model::is_unchanged() const { return std::ranges::all_of(stamps_, &FileStamp::is_current); }

std::string Model::metadata(const char* key) const {
  std::array<char, 128> value{};
  llama_model_meta_val_str(handle(), key, value.data(), value.size());
  return value.data();
}

std::vector<fs::path> Model::files() const {
  const std::string count = metadata("split.count");
  const int parts = count.empty() ? 1 : std::stoi(count);
  if (parts <= 1) return {path_};
  std::array<char, PATH_MAX> prefix{};
  std::array<char, PATH_MAX> part{};
  llama_split_prefix(prefix.data(), prefix.size(), path_.c_str(), 0, parts);
  std::vector<fs::path> paths;
  for (int i = 0; i < parts; ++i) {
    llama_split_path(part.data(), part.size(), prefix.data(), i, parts);
    paths.emplace_back(part.data());
  }
  return paths;
}

}  // namespace kvgraft::engine
