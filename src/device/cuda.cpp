// CUDA, through the driver alone.
//
// A launch costs the host more time than most of a token's kernels take. So launches are gathered
// into batches, and a batch that comes again byte for byte is replayed as one graph.

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <fstream>
#include <unordered_map>
#include <utility>
#include <vector>

#include "device/driver.h"
#include "device/shared_library.h"
#include "device/source/arguments.h"

namespace kvgraft::device {
namespace {

// The device starts on one batch while the host gathers the next, so the first is short.
constexpr size_t kLaunchesInFirstBatch = 8;
constexpr size_t kMostLaunchesInBatch = 128;
constexpr size_t kMostBatchesKept = 512;

constexpr size_t kStagingBytes = size_t{32} << 20;
constexpr size_t kMostStagedAtOnce = size_t{4} << 20;
constexpr size_t kStagedInTask = size_t{128} << 10;

/// A batch is a run of these, each followed by its kernel's parameters.
struct Launch {
  void* kernel;
  uint32_t blocks;
  bool early;
  uint8_t buffers;
  uint16_t argument_bytes;
};

/// CUlaunchAttribute.
struct LaunchAttribute {
  int64_t id;
  std::array<int, 16> value;
};

/// CUlaunchConfig.
struct LaunchConfig {
  std::array<unsigned, 3> blocks;
  std::array<unsigned, 3> threads;
  unsigned shared_bytes;
  void* stream;
  const LaunchAttribute* attributes;
  unsigned attribute_count;
};

class Cuda final : public Driver {
 public:
  Cuda() {
    constexpr int kProcessors = 16;  // CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT
    constexpr int kMajor = 75;  // CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, and then MINOR.
    constexpr unsigned kNonBlocking = 1;
    std::array<char, 256> name{};
    int version = 0;
    check("cuInit", 0U);
    check("cuDeviceGet", &device_, 0);
    check("cuDeviceGetName", name.data(), static_cast<int>(name.size()), device_);
    check("cuDriverGetVersion", &version);
    info_ = {.name = std::string("cuda:") + name.data(),
             .version = "CUDA " + std::to_string(version / 1000) + "." +
                        std::to_string(version % 1000 / 10),
             .processors = static_cast<size_t>(attribute(kProcessors)),
             .capability = 10 * attribute(kMajor) + attribute(kMajor + 1)};
    if (info_.capability < 61) {
      throw Error(ErrorKind::Unavailable, info_.name + " is older than compute capability 6.1");
    }
    if (version < 12000) {
      throw Error(ErrorKind::Unavailable, "the NVIDIA driver is for " + info_.version +
                                              ": install one for CUDA 12, release 525 or later");
    }
    // The driver compiles our PTX, so each release of it must pass the self-test.
    if (std::string release; std::ifstream("/sys/module/nvidia/version") >> release) {
      info_.version += ", release " + release;
    }
    // Earlier drivers cannot put kernels that overlap into a graph.
    overlaps_ = info_.capability >= 90 && version >= 12030;
    check("cuDevicePrimaryCtxRetain", &context_, device_);
    size_t total = 0;
    run("cuMemGetInfo_v2", &info_.memory, &total);
    run("cuStreamCreate", &stream_, kNonBlocking);
    run("cuStreamCreate", &side_stream_, kNonBlocking);
  }

  ~Cuda() override {
    graphs_.clear();
    landing_.reset();
    staging_.reset();
    released_.emplace_back("cuStreamDestroy_v2", stream_);
    released_.emplace_back("cuStreamDestroy_v2", side_stream_);
    free_released();
    library_.call("cuDevicePrimaryCtxRelease_v2", device_);
  }

  Handle allocate(size_t size) override {
    submit();
    free_released();
    void* memory = nullptr;
    run("cuMemAlloc_v2", &memory, size);
    return own(memory, "cuMemFree_v2");
  }

  // From memory that is not page-locked, the driver has taken the bytes when it returns. It copies
  // them on one thread, so many bytes go faster through a page-locked buffer of our own.
  void write(const Handle& buffer, size_t offset, std::span<const std::byte> bytes) override {
    submit();
    for (size_t done = 0; done < bytes.size(); done += kMostStagedAtOnce) {
      std::span piece = bytes.subspan(done, std::min(kMostStagedAtOnce, bytes.size() - done));
      if (piece.size() > kStagedInTask) piece = stage(piece);
      run("cuMemcpyHtoDAsync_v2", address(buffer, offset + done), piece.data(), piece.size(),
          stream_);
    }
  }

  void submit() override {
    if (std::exchange(gathered_, 0) == 0) return;
    const auto [known, is_new] = graphs_.try_emplace(std::exchange(batch_, {}));
    auto& [batch, graph] = *known;
    if (is_new) return issue(batch);
    if (!graph) graph = record(batch);
    run("cuGraphLaunch", graph.get(), stream_);
  }

  Handle mark() override {
    constexpr unsigned kUntimed = 2;  // CU_EVENT_DISABLE_TIMING
    submit();
    void* event = nullptr;
    run("cuEventCreate", &event, kUntimed);
    Handle owned = own(event, "cuEventDestroy_v2");
    check("cuEventRecord", event, stream_);
    return owned;
  }

  std::span<const std::byte> read(const Handle& buffer, size_t offset, size_t size,
                                  const Handle& mark) override {
    submit();
    if (size > landing_size_) {
      landing_ = allocate_locked(size);
      landing_size_ = size;
    }
    if (mark) run("cuEventSynchronize", mark.get());
    void* stream = mark ? side_stream_ : stream_;
    run("cuMemcpyDtoHAsync_v2", landing_.get(), address(buffer, offset), size, stream);
    check("cuStreamSynchronize", stream);
    if (!mark) start_afresh();
    return {static_cast<const std::byte*>(landing_.get()), size};
  }

  Handle load(const std::string& code) override {
    void* module = nullptr;
    run("cuModuleLoadData", &module, (overlaps_ ? with_overlaps(code) : code).c_str());
    return own(module, "cuModuleUnload");
  }

  Handle find_kernel(const Handle& program, const char* name) override {
    void* function = nullptr;
    run("cuModuleGetFunction", &function, program.get(), name);
    return {program, function};
  }

  void launch(const Handle& kernel, size_t blocks, std::span<void* const> buffers,
              std::span<const std::byte> arguments, bool early) override {
    const Launch launch{kernel.get(), static_cast<uint32_t>(blocks), early && overlaps_,
                        static_cast<uint8_t>(buffers.size()),
                        static_cast<uint16_t>(arguments.size())};
    batch_.append(reinterpret_cast<const char*>(&launch), sizeof launch);
    batch_.append(reinterpret_cast<const char*>(buffers.data()), buffers.size_bytes());
    batch_.append(reinterpret_cast<const char*>(arguments.data()), arguments.size());
    if (++gathered_ < batch_launches_) return;
    batch_launches_ = std::min(2 * batch_launches_, kMostLaunchesInBatch);
    submit();
  }

 private:
  static uintptr_t address(const Handle& buffer, size_t offset) {
    return reinterpret_cast<uintptr_t>(buffer.get()) + offset;
  }

  /// The PTX is made for older cards, with the instructions that need sm_90 in comments.
  static std::string with_overlaps(std::string ptx) {
    constexpr std::string_view kTarget = "\n.target sm_90";
    constexpr std::string_view kComment = "//sm_90";
    ptx.replace(ptx.find("\n.target"), kTarget.size(), kTarget);
    for (size_t at = 0; (at = ptx.find(kComment, at)) != std::string::npos;) {
      ptx.replace(at, kComment.size(), kComment.size(), ' ');
    }
    return ptx;
  }

  /// Once the device has done all its work.
  void start_afresh() {
    staged_ = 0;
    batch_launches_ = kLaunchesInFirstBatch;
    if (graphs_.size() > kMostBatchesKept) graphs_.clear();
    free_released();
  }

  Handle allocate_locked(size_t size) {
    void* memory = nullptr;
    run("cuMemAllocHost_v2", &memory, size);
    return own(memory, "cuMemFreeHost");
  }

  /// A page-locked copy of `bytes`, which lasts until the work so far is done.
  std::span<const std::byte> stage(std::span<const std::byte> bytes) {
    if (!staging_) staging_ = allocate_locked(kStagingBytes);
    if (staged_ + bytes.size() > kStagingBytes) {
      run("cuStreamSynchronize", stream_);
      staged_ = 0;
    }
    std::byte* copy = static_cast<std::byte*>(staging_.get()) + staged_;
    staged_ += bytes.size();
    for_each((bytes.size() + kStagedInTask - 1) / kStagedInTask, kStagedInTask, [&](size_t task) {
      const size_t start = task * kStagedInTask;
      std::memcpy(copy + start, &bytes[start], std::min(kStagedInTask, bytes.size() - start));
    });
    return {copy, bytes.size()};
  }

  int attribute(int which) const {
    int value = 0;
    check("cuDeviceGetAttribute", &value, which, device_);
    return value;
  }

  void issue(std::string_view batch) const {
    // CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
    static constexpr LaunchAttribute kMayStartEarly{6, {1}};
    std::vector<const void*> parameters;
    check("cuCtxSetCurrent", context_);
    while (!batch.empty()) {
      Launch launch{};
      std::memcpy(&launch, batch.data(), sizeof launch);
      batch.remove_prefix(sizeof launch);
      parameters.clear();
      for (size_t i = 0; i <= launch.buffers; ++i) {
        parameters.push_back(batch.data());
        batch.remove_prefix(i < launch.buffers ? sizeof(void*) : launch.argument_bytes);
      }
      const LaunchConfig config{.blocks = {launch.blocks, 1, 1},
                                .threads = {kThreads, 1, 1},
                                .stream = stream_,
                                .attributes = &kMayStartEarly,
                                .attribute_count = launch.early ? 1U : 0U};
      check("cuLaunchKernelEx", &config, launch.kernel, parameters.data(), nullptr);
    }
  }

  Handle record(std::string_view batch) {
    constexpr int kThreadLocal = 1;  // CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
    void* graph = nullptr;
    void* runnable = nullptr;
    run("cuStreamBeginCapture_v2", stream_, kThreadLocal);
    issue(batch);
    check("cuStreamEndCapture", stream_, &graph);
    const Handle recorded = own(graph, "cuGraphDestroy");
    check("cuGraphInstantiateWithFlags", &runnable, graph, uint64_t{0});
    return own(runnable, "cuGraphExecDestroy");
  }

  template <class... Arguments>
  void check(const char* function, Arguments... arguments) const {
    const int status = library_.call(function, arguments...);
    if (status == 0) return;
    const char* reason = nullptr;
    library_.call("cuGetErrorString", status, &reason);
    throw Error(ErrorKind::Unavailable, "CUDA's " + std::string(function) + " failed: " +
                                            (reason != nullptr ? reason : std::to_string(status)));
  }

  // Each thread has a current context of its own, and we are called from several.
  template <class... Arguments>
  void run(const char* function, Arguments... arguments) const {
    check("cuCtxSetCurrent", context_);
    check(function, arguments...);
  }

  /// The object outlives its handle until the launches that may use it have been submitted.
  Handle own(void* object, const char* release) {
    return {object, [this, release](void* it) { released_.emplace_back(release, it); }};
  }

  void free_released() {
    if (released_.empty()) return;
    library_.call("cuCtxSetCurrent", context_);
    library_.call("cuStreamSynchronize", stream_);
    for (const auto& [release, object] : std::exchange(released_, {})) {
      library_.call(release, object);
    }
  }

  SharedLibrary library_{{"libcuda.so.1"}, "found no NVIDIA driver (libcuda.so.1)"};
  int device_ = 0;
  bool overlaps_ = false;
  void* context_ = nullptr;
  void* stream_ = nullptr;
  void* side_stream_ = nullptr;  ///< For reading while kernels run.
  std::vector<std::pair<const char*, void*>> released_;
  Handle staging_;
  size_t staged_ = 0;
  Handle landing_;
  size_t landing_size_ = 0;
  std::string batch_;
  size_t gathered_ = 0;
  size_t batch_launches_ = kLaunchesInFirstBatch;
  /// By batch; null for one that has come only once.
  std::unordered_map<std::string, Handle> graphs_;
};

}  // namespace

std::unique_ptr<Driver> open_cuda() { return std::make_unique<Cuda>(); }

}  // namespace kvgraft::device
