#include "engine/gguf_file.h"

#include <sys/mman.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/pages.h"
#include "engine/backend.h"

namespace kvgraft::engine {

GgufFile::GgufFile(const std::filesystem::path& path) {
  start_backend();
  last_backend_error();
  ggml_context* tensors = nullptr;
  gguf_.reset(gguf_init_from_file(path.c_str(), {.no_alloc = true, .ctx = &tensors}));
  if (!gguf_) fail(ErrorKind::InvalidInput, "it is no GGUF file: {}", last_backend_error());
  tensors_.reset(tensors);

  size_ = file_size(path);
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  void* start =
      file ? mmap(nullptr, size_, PROT_READ, MAP_SHARED, fileno(file.get()), 0) : MAP_FAILED;
  if (start == MAP_FAILED) fail(ErrorKind::Io, "{}", std::generic_category().message(errno));
  mapping_.reset(static_cast<std::byte*>(start), [size = size_](void* p) { munmap(p, size); });

  buffer_.reset(ggml_backend_cpu_buffer_from_ptr(start, size_));
  ggml_backend_buffer_set_usage(buffer_.get(), GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
  for (int64_t i = 0; i < gguf_get_n_tensors(gguf_.get()); ++i) {
    ggml_tensor* tensor = ggml_get_tensor(tensors, gguf_get_tensor_name(gguf_.get(), i));
    const size_t at = gguf_get_data_offset(gguf_.get()) + gguf_get_tensor_offset(gguf_.get(), i);
    if (at > size_ || ggml_nbytes(tensor) > size_ - at) {
      fail(ErrorKind::InvalidInput, "the file is cut short");
    }
    ggml_backend_tensor_alloc(buffer_.get(), tensor, mapping_.get() + at);
  }
}

Checksum GgufFile::hash() const {
  const ByteView bytes(mapping_.get(), size_);
  const Checksum sum = checksum(bytes);
  pages::release(bytes);  // Most of a large vocabulary's embeddings are never read again.
  return sum;
}

int64_t GgufFile::find(const char* key, gguf_type type, bool required) const {
  const int64_t id = gguf_find_key(gguf_.get(), key);
  if (id < 0 ? required : gguf_get_kv_type(gguf_.get(), id) != type) {
    fail(ErrorKind::InvalidInput, "it has no valid {}", key);
  }
  return id;
}

uint32_t GgufFile::integer(const char* key, std::optional<uint32_t> fallback) const {
  const int64_t id = find(key, GGUF_TYPE_UINT32, !fallback);
  return id < 0 ? fallback.value_or(0) : gguf_get_val_u32(gguf_.get(), id);
}

float GgufFile::real(const char* key) const {
  return gguf_get_val_f32(gguf_.get(), find(key, GGUF_TYPE_FLOAT32, true));
}

bool GgufFile::flag(const char* key, bool fallback) const {
  const int64_t id = find(key, GGUF_TYPE_BOOL, false);
  return id < 0 ? fallback : gguf_get_val_bool(gguf_.get(), id);
}

std::string_view GgufFile::text(const char* key, std::optional<std::string_view> fallback) const {
  const int64_t id = find(key, GGUF_TYPE_STRING, !fallback);
  return id < 0 ? fallback.value_or("") : gguf_get_val_str(gguf_.get(), id);
}

std::vector<std::string_view> GgufFile::texts(const char* key) const {
  const int64_t id = find(key, GGUF_TYPE_ARRAY, true);
  if (gguf_get_arr_type(gguf_.get(), id) != GGUF_TYPE_STRING) {
    fail(ErrorKind::InvalidInput, "it has no valid {}", key);
  }
  std::vector<std::string_view> texts(gguf_get_arr_n(gguf_.get(), id));
  for (size_t i = 0; i < texts.size(); ++i) texts[i] = gguf_get_arr_str(gguf_.get(), id, i);
  return texts;
}

std::pair<const void*, size_t> GgufFile::array(const char* key, gguf_type element) const {
  const int64_t id = find(key, GGUF_TYPE_ARRAY, false);
  if (id < 0) return {};
  if (gguf_get_arr_type(gguf_.get(), id) != element) {
    fail(ErrorKind::InvalidInput, "it has no valid {}", key);
  }
  return {gguf_get_arr_data(gguf_.get(), id), gguf_get_arr_n(gguf_.get(), id)};
}

bool GgufFile::has_tensor(const std::string& name) const {
  return ggml_get_tensor(tensors_.get(), name.c_str()) != nullptr;
}

const ggml_tensor& GgufFile::tensor(const std::string& name, size_t columns, size_t rows) const {
  const ggml_tensor* found = ggml_get_tensor(tensors_.get(), name.c_str());
  if (found == nullptr) fail(ErrorKind::InvalidInput, "it lacks the tensor {}", name);
  const bool numbers =
      found->type == GGML_TYPE_F32 || ggml_get_type_traits(found->type)->to_float != nullptr;
  if (!numbers || ggml_is_empty(found) || !ggml_is_matrix(found) ||
      std::cmp_not_equal(found->ne[0], columns) ||
      (rows != 0 && std::cmp_not_equal(found->ne[1], rows))) {
    fail(ErrorKind::InvalidInput, "its tensor {} has the wrong shape or type", name);
  }
  return *found;
}

void decode_row(const ggml_tensor& tensor, size_t row, std::span<float> out) {
  const std::byte* from = static_cast<const std::byte*>(tensor.data) + row * tensor.nb[1];
  if (tensor.type == GGML_TYPE_F32) {
    std::memcpy(out.data(), from, out.size_bytes());
  } else {
    ggml_get_type_traits(tensor.type)->to_float(from, out.data(), std::ssize(out));
  }
}

}  // namespace kvgraft::engine
