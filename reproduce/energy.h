#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace kvgraft::experiments {

/// Reads the machine's energy counters: RAPL for CPU packages and NVML for NVIDIA GPUs. They count
/// all that the machine does. Without one, it reads the CPU time of this process and its children.
class EnergyMeter {
 public:
  explicit EnergyMeter(bool with_gpus,
                       const std::filesystem::path& powercap = "/sys/class/powercap");

  /// "RAPL", "NVML", "RAPL and NVML" or "CPU time".
  const std::string& source() const { return source_; }
  /// "joules" or "cpu_seconds".
  std::string unit() const { return counters_.empty() ? "cpu_seconds" : "joules"; }

  /// What has been used since the last call.
  double lap();

 private:
  struct Counter {
    std::function<double()> read;  ///< In joules.
    double range = 0;              ///< Where it wraps to 0.
    double last = 0;
  };

  void add(std::string_view source, std::function<double()> read, double range);
  void find_packages(const std::filesystem::path& powercap);
  void find_gpus();

  std::vector<Counter> counters_;
  std::string source_ = "CPU time";
  double last_cpu_seconds_ = 0;
};

}  // namespace kvgraft::experiments
