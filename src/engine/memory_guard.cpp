#include "engine/memory_guard.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <fstream>

#include "base/control_groups.h"
#include "base/size.h"

namespace kvgraft::engine {
namespace {

constexpr size_t kLeastAdvisedContext = 256;

std::atomic<uint64_t> reserved_bytes = 0;

// A twentieth is left for the program itself, blocks on their way to disk, and the system.
uint64_t usable_memory() { return memory_limit() / 20 * 19; }

}  // namespace

uint64_t memory_limit(const std::filesystem::path& root) {
  uint64_t limit = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  for (const std::filesystem::path& group : control_groups("memory", root)) {
    for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
      if (uint64_t bytes = 0; std::ifstream(group / name) >> bytes) limit = std::min(limit, bytes);
    }
  }
  return limit;
}

std::string explain_shortage(size_t tokens, int slots, uint64_t room,
                             const std::function<Footprint(size_t tokens)>& footprint) {
  const Footprint wanted = footprint(tokens);
  int fewer = slots;
  while (fewer > 0 && wanted.with(fewer) > room) --fewer;
  const auto shorter_for = [&](int count) {
    size_t shorter = std::bit_floor(tokens - 1);
    while (shorter >= kLeastAdvisedContext && footprint(shorter).with(count) > room) shorter /= 2;
    return shorter >= kLeastAdvisedContext ? shorter : 0;
  };

  std::string advice = fewer > 0 && fewer < slots ? fmt::format("--parallel {}", fewer) : "";
  if (const size_t shorter = shorter_for(slots)) {
    advice = fmt::format("-c {}{}{}", shorter, advice.empty() ? "" : " or ", advice);
  } else if (const size_t alone = advice.empty() ? shorter_for(1) : 0) {
    advice = fmt::format("-c {} with --parallel 1", alone);
  }
  return fmt::format(
      "-c {} with --parallel {} needs about {} (weights {}, state {}, buffers {}), and there is "
      "room for {}: {} would fit",
      tokens, slots, format_size(wanted.with(slots)), format_size(wanted.weights),
      format_size(wanted.slot * slots), format_size(wanted.buffers), format_size(room),
      advice.empty() ? "only a smaller model" : advice);
}

uint64_t Reservation::room() {
  const uint64_t usable = usable_memory();
  return usable - std::min(usable, reserved_bytes.load());
}

Reservation::~Reservation() { reserved_bytes -= bytes_; }

bool Reservation::take(uint64_t bytes) {
  if (reserved_bytes.fetch_add(bytes) + bytes > usable_memory()) {
    reserved_bytes -= bytes;
    return false;
  }
  bytes_ += bytes;
  return true;
}

}  // namespace kvgraft::engine
