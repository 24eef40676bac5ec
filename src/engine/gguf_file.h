#pragma once

#include <ggml-cpp.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "base/hash.h"

namespace kvgraft::engine {

/// A GGUF file, mapped into memory. A member throws InvalidInput if what it reads is missing, or
/// has another type or shape.
class GgufFile {
 public:
  explicit GgufFile(const std::filesystem::path& path);

  /// Of every byte of the file.
  Checksum hash() const;

  const gguf_context* metadata() const { return gguf_.get(); }

  // Without a `fallback`, the key must be there.
  uint32_t integer(const char* key, std::optional<uint32_t> fallback = {}) const;
  float real(const char* key) const;
  bool flag(const char* key, bool fallback) const;
  std::string_view text(const char* key, std::optional<std::string_view> fallback = {}) const;

  std::vector<std::string_view> texts(const char* key) const;
  /// An array of float, int32_t or std::byte; empty if the key is missing.
  template <class T>
  std::span<const T> numbers(const char* key) const {
    const auto [data, count] = array(key, std::is_same_v<T, float>     ? GGUF_TYPE_FLOAT32
                                          : std::is_same_v<T, int32_t> ? GGUF_TYPE_INT32
                                                                       : GGUF_TYPE_UINT8);
    return {static_cast<const T*>(data), count};
  }

  bool has_tensor(const std::string& name) const;
  /// A matrix of numbers with `columns` columns, and with `rows` rows unless that is 0.
  const ggml_tensor& tensor(const std::string& name, size_t columns, size_t rows = 0) const;

 private:
  /// The key's index, or -1 if it is missing and need not be there.
  int64_t find(const char* key, gguf_type type, bool required) const;
  std::pair<const void*, size_t> array(const char* key, gguf_type element) const;

  size_t size_ = 0;
  std::shared_ptr<std::byte> mapping_;
  gguf_context_ptr gguf_;
  ggml_context_ptr tensors_;
  ggml_backend_buffer_ptr buffer_;
};

/// Writes one row of a tensor from `GgufFile::tensor` as floats.
void decode_row(const ggml_tensor& tensor, size_t row, std::span<float> out);

}  // namespace kvgraft::engine
