#include "reproduce/energy.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <sys/resource.h>

#include <fstream>
#include <optional>
#include <utility>

namespace kvgraft::experiments {
namespace {

namespace fs = std::filesystem;

template <class T>
std::optional<T> read_value(const fs::path& path) {
  T value;
  return std::ifstream(path) >> value ? std::optional(value) : std::nullopt;
}

double cpu_seconds() {
  double seconds = 0;
  for (const auto who : {RUSAGE_SELF, RUSAGE_CHILDREN}) {
    rusage usage{};
    getrusage(who, &usage);
    for (const timeval& time : {usage.ru_utime, usage.ru_stime}) {
      seconds += time.tv_sec + time.tv_usec / 1e6;
    }
  }
  return seconds;
}

/// A function of NVML, all of which return 0 on success.
template <class... Args>
auto nvml_function(void* library, const char* name) {
  return reinterpret_cast<int (*)(Args...)>(dlsym(library, name));
}

}  // namespace

EnergyMeter::EnergyMeter(bool with_gpus, const fs::path& powercap) {
  find_packages(powercap);
  if (with_gpus) find_gpus();
  lap();
}

double EnergyMeter::lap() {
  if (counters_.empty()) {
    const double before = std::exchange(last_cpu_seconds_, cpu_seconds());
    return last_cpu_seconds_ - before;
  }
  double joules = 0;
  for (Counter& counter : counters_) {
    const double before = std::exchange(counter.last, counter.read());
    joules += counter.last - before + (counter.last < before ? counter.range : 0);
  }
  return joules;
}

void EnergyMeter::add(std::string_view source, std::function<double()> read, double range) {
  if (counters_.empty()) source_ = source;
  if (!source_.ends_with(source)) source_ += fmt::format(" and {}", source);
  counters_.push_back({std::move(read), range});
}

// Most systems let root alone read these counters.
void EnergyMeter::find_packages(const fs::path& powercap) {
  for (int number = 0;; ++number) {
    const fs::path zone = powercap / fmt::format("intel-rapl:{}", number);
    const auto name = read_value<std::string>(zone / "name");
    if (!name) return;
    const fs::path counter = zone / "energy_uj";
    if (!name->starts_with("package") || !read_value<double>(counter)) continue;
    add(
        "RAPL", [counter] { return read_value<double>(counter).value_or(0) / 1e6; },
        read_value<double>(zone / "max_energy_range_uj").value_or(0) / 1e6);
  }
}

// The library comes with the driver, and stays loaded.
void EnergyMeter::find_gpus() {
  void* library = dlopen("libnvidia-ml.so.1", RTLD_NOW);
  if (library == nullptr) return;
  const auto start = nvml_function<>(library, "nvmlInit_v2");
  const auto find = nvml_function<unsigned, void**>(library, "nvmlDeviceGetHandleByIndex_v2");
  const auto read =
      nvml_function<void*, unsigned long long*>(library, "nvmlDeviceGetTotalEnergyConsumption");
  if (start == nullptr || find == nullptr || read == nullptr || start() != 0) return;
  void* device = nullptr;
  for (unsigned index = 0; find(index, &device) == 0; ++index) {
    const auto joules = [read, device] {
      unsigned long long millijoules = 0;
      return read(device, &millijoules) == 0 ? millijoules / 1e3 : 0;
    };
    if (joules() > 0) add("NVML", joules, 0);
  }
}

}  // namespace kvgraft::experiments
