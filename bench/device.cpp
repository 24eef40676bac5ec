// The device's kernels on their own: their goldens, their rates at a 7B model's shapes, and their
// PTX. It needs nothing of kvgraft's dependencies; bench/device builds and runs it.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <functional>
#include <iterator>
#include <map>
#include <string>
#include <vector>

#include "device/cases.h"
#include "device/shared_library.h"
#include "kernels/noise.h"

namespace kvgraft::device {
namespace {

namespace fs = std::filesystem;
using kernels::Noise;

// Those of Mistral 7B.
constexpr size_t kWidth = 4096;
constexpr size_t kFeedForward = 14336;
constexpr size_t kHeads = 32;
constexpr size_t kKvHeads = 8;
constexpr size_t kHeadSize = 128;

constexpr const char* kUsage = R"(usage: bench/device cuda|opencl goldens
       bench/device cuda|opencl rates [DIVISOR]   (which shrinks the shapes, for a slow device)
       bench/device ptx CAPABILITY [FILE]         (such as 90 and attention.cl)
)";

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

Sources read_sources() {
  Sources sources;
  for (const fs::directory_entry& entry : fs::directory_iterator("src/device/source")) {
    std::ifstream file(entry.path());
    sources[entry.path().filename()].assign(std::istreambuf_iterator<char>(file), {});
  }
  return sources;
}

int check_goldens(Device& device) {
  std::map<std::string, uint64_t> expected;
  std::ifstream file("tests/fixtures/kernel_hashes.txt");
  for (std::string name; file >> name;) file >> expected[name];
  int wrong = 0;
  for (const Case& c : all_cases()) {
    if (!c.is_golden) continue;
    const bool equal = kernels::hash_of(c.run(device)) == expected[c.name];
    std::printf("%-8s%s\n", equal ? "equal" : "DIFFERS", c.title().c_str());
    std::fflush(stdout);
    wrong += equal ? 0 : 1;
  }
  return wrong == 0 ? 0 : 1;
}

class Rates {
 public:
  Rates(Device& device, size_t divisor)
      : device_(device),
        divisor_(divisor),
        tokens_(512 / std::min<size_t>(divisor, 8)),
        on_cuda_(device.name().starts_with("cuda")),
        inputs_(device.upload(Noise(1).floats(tokens_ * kFeedForward))),
        outputs_(device.driver().allocate(tokens_ * kFeedForward * sizeof(float))) {}

  void print() {
    if (on_cuda_) peak_ = peak_bandwidth();
    if (peak_ > 0) std::printf("the memory's bandwidth is %.0f GB/s\n", peak_ / 1e9);
    std::printf("%-34s%7s%12s%9s%7s%9s\n", "", "tokens", "us", "GB/s", "share", "TFLOP/s");
    for (const auto& [rows, columns] :
         {std::pair{kWidth, kWidth}, {kFeedForward, kWidth}, {kWidth, kFeedForward}}) {
      for (const char* type : {"q4_0", "q4_K", "q6_K", "q8_0", "f16"}) {
        time_products(*find_format(type), rows / divisor_, columns);
      }
    }
    for (const size_t positions : {1024, 8192})
      time_attention(std::max(positions / divisor_, tokens_));
  }

 private:
  /// A model's layers do not stay in the device's cache, so each run takes another copy of its
  /// data.
  size_t copies_of(size_t bytes) const { return 1 + (size_t{256} << 20) / divisor_ / bytes; }

  /// Prints the time of one `work(run)`, among enough runs to take a fifth of a second.
  void report(const std::string& what, size_t tokens, double bytes, double flops,
              const std::function<void(size_t)>& work) {
    const auto seconds_for = [&](size_t runs) {
      const auto start = std::chrono::steady_clock::now();
      for (size_t run = 0; run < runs; ++run) work(run);
      std::byte any{};
      device_.driver().read(outputs_, 0, {&any, 1});
      return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    };
    seconds_for(1);  // This one compiles.
    const auto runs = static_cast<size_t>(1 + 0.2 / seconds_for(1));
    const double seconds = seconds_for(runs) / static_cast<double>(runs);
    const std::string share =
        peak_ > 0 ? std::to_string(static_cast<int>(100 * bytes / seconds / peak_)) + "%" : "";
    std::printf("%-34s%7zu%12.1f%9.1f%7s%9.3f\n", what.c_str(), tokens, seconds * 1e6,
                bytes / seconds / 1e9, share.c_str(), flops / seconds / 1e12);
    std::fflush(stdout);
  }

  void time_products(const Format& format, size_t rows, size_t columns) {
    const std::vector<std::byte> weights = ProductCase{&format, 1, rows, columns}.weights();
    std::vector<Matrix> matrices(copies_of(weights.size()));
    for (Matrix& matrix : matrices) {
      matrix = Matrix::upload(device_, format, weights.data(), 1, rows, columns);
    }
    const std::string shape = " " + std::to_string(rows) + " x " + std::to_string(columns);
    const auto bytes = static_cast<double>(weights.size());
    for (const size_t tokens : {size_t{1}, tokens_}) {
      const auto flops = static_cast<double>(2 * tokens * rows * columns);
      report(format.name + shape, tokens, bytes, flops, [&](size_t run) {
        multiply(device_, matrices[run % matrices.size()],
                 {dense(inputs_, {columns, tokens}), dense(outputs_, {rows, tokens})});
      });
      if (on_cuda_ && format.type == kernels::WeightType::F16) {
        report("cuBLAS f16" + shape, tokens, bytes, flops, [&](size_t run) {
          multiply_with_cublas(matrices[run % matrices.size()], static_cast<int>(tokens));
        });
      }
    }
  }

  void time_attention(size_t positions) {
    const size_t values = positions * kKvHeads * kHeadSize;
    const size_t bytes = 2 * values * sizeof(kernels::Half);
    std::vector<Handle> caches(copies_of(bytes));
    for (Handle& cache : caches) cache = device_.upload(Noise(2).halves(2 * values));
    for (const size_t tokens : {size_t{1}, tokens_}) {
      std::vector<kernels::Window> seen(tokens);
      for (size_t i = 0; i < tokens; ++i) seen[i].end = positions - tokens + i + 1;
      const Windows windows(device_, "windows", seen, tokens);
      const size_t flops = 2 * (seen.front().end + positions) * tokens * kHeads * kHeadSize;
      report("attention over " + std::to_string(positions), tokens, static_cast<double>(bytes),
             static_cast<double>(flops), [&](size_t run) {
               const Handle& cache = caches[run % caches.size()];
               attend(device_,
                      {.queries = by_head(inputs_, kHeadSize, kHeads, tokens),
                       .keys = by_head(cache, kHeadSize, kKvHeads, positions),
                       .values = by_head(cache, kHeadSize, kKvHeads, positions, values),
                       .output = dense(outputs_, {kHeadSize, kHeads, tokens}),
                       .scale = AttentionCase::kScale},
                      windows);
             });
    }
  }

  /// In bytes a second.
  static double peak_bandwidth() {
    constexpr int kMemoryClock = 36;  // CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, and then BUS_WIDTH.
    const SharedLibrary cuda({"libcuda.so.1"}, "found no NVIDIA driver");
    int kilohertz = 0;
    int bits = 0;
    cuda.call("cuDeviceGetAttribute", &kilohertz, kMemoryClock, 0);
    cuda.call("cuDeviceGetAttribute", &bits, kMemoryClock + 1, 0);
    return 2e3 * kilohertz * bits / 8;
  }

  /// With float16 inputs on tensor cores, which is its fastest way, and is not exact.
  void multiply_with_cublas(const Matrix& matrix, int tokens) {
    constexpr int kFloat = 0;         // CUDA_R_32F
    constexpr int kHalf = 2;          // CUDA_R_16F
    constexpr int kSumInFloats = 68;  // CUBLAS_COMPUTE_32F
    static const SharedLibrary kCublas({"libcublas.so.13", "libcublas.so.12"}, "found no cuBLAS");
    if (cublas_ == nullptr) {
      kCublas.call("cublasCreate_v2", &cublas_);
      halves_ = device_.upload(Noise(1).halves(tokens_ * kFeedForward));
    }
    const float one = 1;
    const float zero = 0;
    const auto rows = static_cast<int>(matrix.rows);
    const auto columns = static_cast<int>(matrix.columns);
    if (kCublas.call("cublasGemmEx", cublas_, 1, 0, rows, tokens, columns, &one,
                     matrix.buffer.get(), kHalf, columns, halves_.get(), kHalf, columns, &zero,
                     outputs_.get(), kFloat, rows, kSumInFloats, -1) != 0) {
      throw Error(ErrorKind::Unavailable, "cuBLAS failed");
    }
  }

  Device& device_;
  size_t divisor_;
  size_t tokens_;  ///< In a step of prefill.
  bool on_cuda_;
  Handle inputs_;
  Handle outputs_;
  Handle halves_;
  double peak_ = 0;
  void* cublas_ = nullptr;
};

int run(const std::vector<std::string>& words) {
  const std::string flags = variable("KVGRAFT_DEVICE_FLAGS");
  if (words.size() >= 2 && words[0] == "ptx") {
    for (const Program& program : all_programs()) {
      if (words.size() > 2 && words[2] != program.file) continue;
      std::puts(compile_to_ptx(program.text(read_sources()), flags, std::stoi(words[1])).c_str());
    }
    return 0;
  }
  if (words.size() < 2 || (words[0] != "cuda" && words[0] != "opencl") ||
      (words[1] != "goldens" && words[1] != "rates")) {
    std::fputs(kUsage, stderr);
    return 2;
  }
  Device device(words[0] == "cuda" ? open_cuda() : open_opencl(variable("KVGRAFT_OPENCL_DEVICE")),
                read_sources(), flags);
  std::printf("%s, %s\n", device.name().c_str(), device.driver().info().version.c_str());
  if (words[1] == "goldens") return check_goldens(device);
  Rates(device, words.size() > 2 ? std::clamp(std::stoi(words[2]), 1, 1024) : 1).print();
  return 0;
}

}  // namespace
}  // namespace kvgraft::device

int main(int argc, char** argv) try {
  return kvgraft::device::run({argv + 1, argv + argc});
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
