#pragma once

#include <cstddef>
#include <functional>

namespace kvgraft::kernels {

/// `ThreadPool::for_each`, for code that must also build without a pool.
using ForEach =
    std::function<void(size_t count, size_t weight, const std::function<void(size_t)>& item)>;

inline void on_this_thread(size_t count, size_t /*weight*/,
                           const std::function<void(size_t)>& item) {
  for (size_t i = 0; i < count; ++i) item(i);
}

}  // namespace kvgraft::kernels
