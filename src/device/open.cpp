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

Device::Code shipped_ptx(int capability) {
  std::string all(ZSTD_getFrameContentSize(kPackedPtx.data(), kPackedPtx.size()), '\0');
  ZSTD_decompress(all.data(), all.size(), kPackedPtx.data(), kPackedPtx.size());
  std::map<std::string, std::string> by_heading;
  for (size_t at = 0; at < all.size(); at = all.find('\0', at) + 1) {
    by_heading[all.substr(at, all.find('\n', at) + 1 - at)] = &all[at];
  }
  return [by_heading = std::move(by_heading), capability](const Program& program) {
    return by_heading.at(program.ptx_heading(capability));
  };
}

std::string opencl_source(const Program& program) {
  static const Sources kSources = {
#include "embedded/source.inc"
  };
  return program.text(kSources);
}

}  // namespace

std::unique_ptr<Device> open_tested(DeviceKind kind, kernels::ThreadPool& pool) {
  std::unique_ptr<Driver> driver =
      kind == DeviceKind::Cuda ? open_cuda()
                               : open_opencl(environment("KVGRAFT_OPENCL_DEVICE").value_or(""),
                                             environment("KVGRAFT_DEVICE_FLAGS").value_or(""));
  driver->for_each = [&pool](size_t count, size_t weight, const auto& item) {
    pool.for_each(count, weight, item);
  };
  const Driver::Info info = driver->info();
  const Device::Code code = kind == DeviceKind::Cuda ? shipped_ptx(info.capability) : opencl_source;
  Sha256 key;
  key.field(version()).field(info.name).field(info.version);
  for (const Program& program : all_programs()) key.field(code(program));
  auto device = std::make_unique<Device>(std::move(driver), code);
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
