#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>

/// Refuses a model that would get the process killed once its slots are full.
namespace kvgraft::engine {

/// The least of this machine's memory and the limits of this process's control groups, which are
/// read from `proc/` and `sys/` under `root`.
uint64_t memory_limit(const std::filesystem::path& root = "/");

/// The host memory of a model and its context, in bytes.
struct Footprint {
  uint64_t weights = 0;
  uint64_t slot = 0;     ///< The cache and the recurrent state of one full slot.
  uint64_t buffers = 0;  ///< For computing a batch.

  uint64_t with(int slots) const { return weights + slot * slots + buffers; }
};

/// Says what `slots` of `tokens` need beyond `room`, and which -c or --parallel would fit.
std::string explain_shortage(size_t tokens, int slots, uint64_t room,
                             const std::function<Footprint(size_t tokens)>& footprint);

/// Memory that is spoken for, though perhaps not yet touched, so that each model that a process
/// loads is checked against what the others leave.
class Reservation {
 public:
  /// What this process may still reserve.
  static uint64_t room();

  Reservation() = default;
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;
  ~Reservation();

  /// Returns false, and takes nothing, if there is no room.
  bool take(uint64_t bytes);

 private:
  uint64_t bytes_ = 0;
};

}  // namespace kvgraft::engine
