// ggml has no public way to give a context other buffers, so we replace three of the functions in
// the tables of its CPU buffers. llama.cpp leaves a mapped file unread only on a NUMA machine, so
// we also answer that question for it.

#include "engine/lazy_buffers.h"

#include <ggml-backend.h>
#include <sys/mman.h>

#include <array>
#include <cstring>
#include <mutex>
#include <utility>

#include "engine/backend.h"

namespace kvgraft::engine {
namespace {

using Allocate = ggml_backend_buffer_t (*)(ggml_backend_buffer_type_t, size_t);

/// How a ggml_backend_buffer_type begins.
struct TypeTable {
  void* name;
  Allocate allocate;
};

/// How a ggml_backend_buffer begins.
struct BufferTable {
  void (*free)(ggml_backend_buffer_t);
  std::array<void*, 8> tensor_functions;
  void (*clear)(ggml_backend_buffer_t, uint8_t);
  void* reset;
  ggml_backend_buffer_type_t type;
};

Allocate allocate_eagerly = nullptr;
thread_local LazyBuffers* counted_in = nullptr;

void unmap_buffer(ggml_backend_buffer_t buffer) {
  const size_t size = ggml_backend_buffer_get_size(buffer);
  ::munmap(ggml_backend_buffer_get_base(buffer), size);
  if (counted_in != nullptr) counted_in->total -= size;
}

void clear_buffer(ggml_backend_buffer_t buffer, uint8_t value) {
  void* base = ggml_backend_buffer_get_base(buffer);
  const size_t size = ggml_backend_buffer_get_size(buffer);
  if (value != 0 || ::madvise(base, size, MADV_DONTNEED) != 0) std::memset(base, value, size);
  if (counted_in != nullptr) counted_in->cleared += size;
}

ggml_backend_buffer_t allocate_buffer(ggml_backend_buffer_type_t type, size_t size) {
  if (counted_in == nullptr) return allocate_eagerly(type, size);
  void* base = ::mmap(nullptr, size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (base == MAP_FAILED) return nullptr;
  ggml_backend_buffer_t buffer = ggml_backend_cpu_buffer_from_ptr(base, size);
  auto* table = reinterpret_cast<BufferTable*>(buffer);
  table->free = unmap_buffer;
  table->clear = clear_buffer;
  table->type = type;
  counted_in->total += size;
  return buffer;
}

// The type lies behind the functions, so it is where we expect only if they are as many as we do.
bool are_tables_known() {
  ggml_backend_buffer_type_t type = ggml_backend_cpu_buffer_type();
  ggml_backend_buffer_t sample = ggml_backend_buft_alloc_buffer(type, 1);
  const bool known = sample != nullptr && reinterpret_cast<BufferTable*>(sample)->type == type;
  ggml_backend_buffer_free(sample);
  return known;
}

using Find = void* (*)(ggml_backend_reg_t, const char*);

/// How a ggml_backend_reg begins.
struct RegistryTable {
  int version;
  std::array<void*, 3> device_functions;
  Find find_function;
};

Find find_own_function = nullptr;
thread_local bool maps_lazily = false;

void* find_function(ggml_backend_reg_t registry, const char* name) {
  if (!maps_lazily || std::strcmp(name, "ggml_backend_cpu_is_numa") != 0) {
    return find_own_function(registry, name);
  }
  return reinterpret_cast<void*>(+[] { return true; });
}

}  // namespace

LazyMapping::LazyMapping() {
  static std::once_flag once;
  std::call_once(once, [] {
    if (!is_tested_backend()) return;
    auto* table = reinterpret_cast<RegistryTable*>(
        ggml_backend_dev_backend_reg(ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU)));
    find_own_function = std::exchange(table->find_function, find_function);
  });
  maps_lazily = true;
}

LazyMapping::~LazyMapping() { maps_lazily = false; }

LazyBuffers::LazyBuffers() {
  static std::once_flag once;
  std::call_once(once, [] {
    if (!is_tested_backend() || !are_tables_known()) return;
    auto* table = reinterpret_cast<TypeTable*>(ggml_backend_cpu_buffer_type());
    allocate_eagerly = table->allocate;
    table->allocate = allocate_buffer;
  });
  counted_in = this;
}

LazyBuffers::~LazyBuffers() { counted_in = nullptr; }

}  // namespace kvgraft::engine
