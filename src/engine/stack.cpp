#include "engine/stack.h"

#include <pthread.h>

#include <cstdint>
#include <future>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/size.h"

namespace kvgraft::engine {
namespace {

size_t free_stack() {
  thread_local const auto kBounds = [] {
    void* lowest = nullptr;
    size_t size = 0;
    if (pthread_attr_t attributes; pthread_getattr_np(pthread_self(), &attributes) == 0) {
      pthread_attr_getstack(&attributes, &lowest, &size);
      pthread_attr_destroy(&attributes);
    }
    return std::pair(reinterpret_cast<uintptr_t>(lowest), size);
  }();
  const size_t left = reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) - kBounds.first;
  return left < kBounds.second ? left : 0;  // A coroutine's stack lies elsewhere.
}

}  // namespace

void run_with_stack(size_t bytes, const std::function<void()>& work) {
  if (free_stack() >= bytes) return work();
  constexpr size_t kThreadsOwn = size_t{1} << 20;  // Its thread-local variables lie there too.
  std::packaged_task<void()> task(work);
  const auto run = [](void* given) -> void* {
    (*static_cast<decltype(task)*>(given))();
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, bytes + kThreadsOwn);
  pthread_t thread{};
  const int error = pthread_create(&thread, &attributes, run, &task);
  pthread_attr_destroy(&attributes);
  if (error != 0) {
    fail(ErrorKind::Unavailable, "cannot start a thread with a stack of {}: {}", format_size(bytes),
         std::generic_category().message(error));
  }
  pthread_join(thread, nullptr);
  task.get_future().get();
}

}  // namespace kvgraft::engine
