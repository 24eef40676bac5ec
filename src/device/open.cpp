#include "device/open.h"

#include <zstd.h>

#include "base/environment.h"
#include "base/error.h"
#include "base/file.h"
#include "base/log.h"
#include "device/self_test.h"

namespace kvgraft::device {
namespace {

using namespace std::string_view_literals;

/// The PTX of all programs, each behind its heading and before a zero byte, as one zstd frame.
constexpr std::string_view kPackedPtx =
#include "embedded/ptx.inc"
    ;

/// The programs as a driver takes them. Each function also adds all that decides them to `key`.
Device::Code shipped_ptx(int capability, Sha256& key) {
  key.field(kPackedPtx).field(std::to_string(capability));
  std::string all(ZSTD_getFrameContentSize(kPackedPtx.data(), kPackedPtx.size()), '\0');
  ZSTD_decompress(all.data(), all.size(), kPackedPtx.data(), kPackedPtx.size());
  std::map<std::string, size_t> starts;
  for (size_t at = 0; at < all.size(); at = all.find('\0', at) + 1) {
    starts[all.substr(at, all.find('\n', at) + 1 - at)] = at;
  }
  return [all = std::move(all), starts = std::move(starts), capability](const Program& program) {
    return std::string(&all[starts.at(program.ptx_heading(capability))]);
  };
}

Device::Code opencl_source(Sha256& key) {
  static const Sources kSources = {
#include "embedded/source.inc"
  };
  for (const Program& program : all_programs()) key.field(program.text(kSources));
  return [](const Program& program) { return program.text(kSources); };
}

}  // namespace

std::unique_ptr<Device> open_tested(DeviceKind kind, kernels::ThreadPool& pool) {
  std::unique_ptr<Driver> driver =
      kind == DeviceKind::Cuda ? open_cuda()
                               : open_opencl(environment("KVGRAFT_OPENCL_DEVICE").value_or(""),
                                             environment("KVGRAFT_DEVICE_FLAGS").value_or(""));
  driver->for_each = on(pool);
  const Driver::Info info = driver->info();
  Sha256 key;
  key.field(version()).field(info.name).field(info.version);
  auto device = std::make_unique<Device>(std::move(driver), kind == DeviceKind::Cuda
                                                                ? shipped_ptx(info.capability, key)
                                                                : opencl_source(key));
  const std::filesystem::path record = default_cache_dir() / "devices" / to_hex(key.finish());
  if (std::error_code ignored; std::filesystem::exists(record, ignored)) return device;

  log::info("testing {} against the CPU, once for this driver", device->name());
  if (const std::optional<std::string> operation = first_difference(*device, pool)) {
    fail(ErrorKind::Unavailable,
         "{} failed its self-test: {} differs from the CPU's, so use --device cpu", device->name(),
         *operation);
  }
  try {
    create_private_dir(record.parent_path());
    write_file(record, bytes_of(info.name + '\n' + info.version + '\n'));
  } catch (const Error& error) {
    log::warn("the self-test will run again next time: {}", error.what());
  }
  return device;
}

}  // namespace kvgraft::device
