// The device's kernels on their own: their goldens, their rates at an 8B model's shapes, and their
// PTX. It needs none of kvgraft's libraries; bench/device builds and runs it.

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "../packaging/ptx/nvrtc.h"
#include "device/cases.h"
#include "kernels/noise.h"

namespace kvgraft::device {
namespace {

using kernels::Noise;

// Those of Llama 3.1 8B.
constexpr size_t kWidth = 4096;
constexpr size_t kFeedForward = 14336;
constexpr size_t kHeads = 32;
constexpr size_t kKvHeads = 8;
constexpr size_t kHeadSize = 128;

constexpr const char* kUsage = R"(usage: bench/device cuda|opencl goldens
       bench/device cuda|opencl rates|plans [TYPE|attention]...
       bench/device ptx CAPABILITY FILE           (such as 90 and attention.cl)
)";

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::string source_of(const Program& program) {
  return program.text(read_sources("src/device/source"));
}

std::string ptx_of(const Program& program, int capability) {
  static const SharedLibrary kNvrtc({".env/lib/libnvrtc.so.12", "libnvrtc.so.12", "libnvrtc.so.13"},
                                    "found no NVRTC");
  // NVRTC 13 knows no earlier target.
  constexpr int kTuring = 75;
  return compile_to_ptx(kNvrtc, source_of(program),
                        ptx_options(std::max(program.ptx_target(capability), kTuring),
                                    variable("KVGRAFT_DEVICE_FLAGS")));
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

/// Prints microseconds for each count of tokens, and how fast the first reads and the last
/// computes.
class Rates {
 public:
  /// With `every_plan`, each way to deal the work to blocks has its own line.
  Rates(Device& device, bool every_plan)
      : device_(device),
        every_plan_(every_plan),
        inputs_(device.upload(Noise(1).floats(kTokens.back() * kFeedForward))),
        outputs_(device.driver().allocate(kTokens.back() * kFeedForward * sizeof(float))) {
    std::printf("%-30s", "microseconds, for tokens");
    for (const size_t tokens : kTokens) std::printf("%7zu", tokens);
    std::printf("%7s%8s\n", "GB/s", "TFLOP/s");
  }

  void time_products(const Format& format, size_t rows, size_t columns) {
    const std::vector<std::byte> weights = ProductCase{&format, 1, rows, columns}.weights();
    const Matrix matrix = Matrix::upload(device_, format, weights.data(), 1, rows, columns);
    const std::vector<Handle> copies =
        copies_of(matrix.buffer, Planes(format, 1, rows, columns).size);
    const auto time = [&](std::optional<int> scale) {
      const std::string name =
          format.name + (" " + std::to_string(rows)) + " x " + std::to_string(columns);
      report(scale ? "  scale " + std::to_string(*scale) : name, weights.size(), 2 * rows * columns,
             [&](size_t tokens) {
               const Products products{.input = dense(inputs_, {columns, tokens}),
                                       .output = dense(outputs_, {rows, tokens}),
                                       .scale = scale};
               if (format.group != 0) round(device_, products.input, format.group);
               return seconds_for(copies, [&](const Handle& copy) {
                 multiply(device_, {&format, 1, rows, columns, copy}, products);
               });
             });
    };
    time({});
    for (const int scale : kProductScales) {
      if (every_plan_) time(scale);
    }
  }

  void time_attention(size_t positions) {
    const size_t values = positions * kKvHeads * kHeadSize;
    const size_t bytes = 2 * values * sizeof(kernels::Half);
    const std::vector<Handle> copies =
        copies_of(device_.upload(Noise(2).halves(2 * values)), bytes);
    const auto time = [&](const std::string& name, std::optional<Attention::Plan> plan) {
      report(name, bytes, 4 * (positions - kTokens.back() / 2) * kHeads * kHeadSize,
             [&](size_t tokens) {
               std::vector<kernels::Window> seen(tokens);
               for (size_t i = 0; i < tokens; ++i) seen[i].end = positions - tokens + i + 1;
               const Windows windows(device_, "windows", seen, tokens);
               return seconds_for(copies, [&](const Handle& cache) {
                 attend(device_,
                        {.queries = by_head(inputs_, kHeadSize, kHeads, tokens),
                         .keys = by_head(cache, kHeadSize, kKvHeads, positions),
                         .values = by_head(cache, kHeadSize, kKvHeads, positions, values),
                         .output = dense(outputs_, {kHeadSize, kHeads, tokens}),
                         .scale = AttentionCase::kScale,
                         .plan = plan},
                        windows);
               });
             });
    };
    time("attention over " + std::to_string(positions), {});
    for (const Attention::Plan plan : kAttentionPlans) {
      if (every_plan_) time("  " + plan.title(), plan);
    }
  }

 private:
  static constexpr std::array<size_t, 10> kTokens = {1, 2, 4, 8, 16, 32, 64, 128, 256, 512};

  /// A model's layers do not stay in the device's cache, so each run takes another copy.
  std::vector<Handle> copies_of(const Handle& buffer, size_t size) {
    const std::span<const std::byte> bytes = device_.driver().read(buffer, 0, size, nullptr);
    std::vector<Handle> copies(std::min<size_t>(64, 1 + (size_t{256} << 20) / size));
    for (Handle& copy : copies) copy = device_.upload(bytes);
    return copies;
  }

  /// The time of one `work`. The first passes load the kernels and record the launches.
  double seconds_for(const std::vector<Handle>& copies,
                     const std::function<void(const Handle&)>& work) {
    const auto pass = [&](size_t runs) {
      const auto start = std::chrono::steady_clock::now();
      for (size_t run = 0; run < runs; ++run) work(copies[run % copies.size()]);
      device_.driver().read(outputs_, 0, 1, nullptr);
      return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() /
             static_cast<double>(runs);
    };
    pass(1);
    const size_t runs = std::min<size_t>(256, 1 + static_cast<size_t>(0.005 / pass(1)));
    return std::min({pass(runs), pass(runs), pass(runs)});
  }

  /// `flops` are those of one token.
  static void report(const std::string& name, size_t bytes, size_t flops,
                     const std::function<double(size_t)>& seconds_of) {
    std::array<double, kTokens.size()> seconds{};
    std::ranges::transform(kTokens, seconds.begin(), seconds_of);
    std::printf("%-30s", name.c_str());
    for (const double each : seconds) std::printf("%7.1f", each * 1e6);
    std::printf("%7.0f%8.1f\n", static_cast<double>(bytes) / seconds.front() / 1e9,
                static_cast<double>(flops * kTokens.back()) / seconds.back() / 1e12);
    std::fflush(stdout);
  }

  Device& device_;
  bool every_plan_;
  Handle inputs_;
  Handle outputs_;
};

void print_rates(Device& device, bool every_plan, std::vector<std::string> names) {
  if (names.empty()) names = {"q4_0", "q4_K", "q6_K", "q8_0", "f16", "attention"};
  Rates rates(device, every_plan);
  for (const std::string& name : names) {
    if (const Format* format = find_format(name)) {
      rates.time_products(*format, kKvHeads * kHeadSize, kWidth);
      rates.time_products(*format, kWidth, kWidth);
      rates.time_products(*format, kFeedForward, kWidth);
      rates.time_products(*format, kWidth, kFeedForward);
    } else if (name == "attention") {
      for (const size_t positions : {512, 8192}) rates.time_attention(positions);
    } else {
      throw Error(ErrorKind::InvalidInput, "there is no type of weights called " + name);
    }
  }
}

int run(const std::vector<std::string>& words) {
  if (words.size() == 3 && words[0] == "ptx") {
    for (const Program& program : all_programs()) {
      if (words[2] == program.file) std::puts(ptx_of(program, std::stoi(words[1])).c_str());
    }
    return 0;
  }
  if (words.size() < 2 || (words[0] != "cuda" && words[0] != "opencl") ||
      (words[1] != "goldens" && words[1] != "rates" && words[1] != "plans")) {
    std::fputs(kUsage, stderr);
    return 2;
  }
  const bool on_cuda = words[0] == "cuda";
  std::unique_ptr<Driver> driver =
      on_cuda ? open_cuda()
              : open_opencl(variable("KVGRAFT_OPENCL_DEVICE"), variable("KVGRAFT_DEVICE_FLAGS"));
  Device device(std::move(driver), [&](const Program& program) {
    return on_cuda ? ptx_of(program, device.driver().info().capability) : source_of(program);
  });
  std::printf("%s, %s\n", device.name().c_str(), device.driver().info().version.c_str());
  if (words[1] == "goldens") return check_goldens(device);
  print_rates(device, words[1] == "plans", {words.begin() + 2, words.end()});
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
