#include "device/open.h"

#include "base/environment.h"
#include "base/error.h"
#include "base/file.h"
#include "base/log.h"
#include "device/self_test.h"

namespace kvgraft::device {
namespace {

Sources embedded_sources() {
  return {
      {
          "arguments.h",
#include "embedded/arguments.h.inc"
      },
      {
          "attention.cl",
#include "embedded/attention.cl.inc"
      },
      {
          "float_products.cl",
#include "embedded/float_products.cl.inc"
      },
      {
          "prelude.cl",
#include "embedded/prelude.cl.inc"
      },
      {
          "products.cl",
#include "embedded/products.cl.inc"
      },
      {
          "quantised_products.cl",
#include "embedded/quantised_products.cl.inc"
      },
      {
          "rows.cl",
#include "embedded/rows.cl.inc"
      },
  };
}

}  // namespace

std::unique_ptr<Device> open_tested(DeviceKind kind, kernels::ThreadPool& pool) {
  auto device = std::make_unique<Device>(
      kind == DeviceKind::Cuda ? open_cuda()
                               : open_opencl(environment("KVGRAFT_OPENCL_DEVICE").value_or("")),
      embedded_sources(), environment("KVGRAFT_DEVICE_FLAGS").value_or(""));
  const Digest key = Sha256().field(version()).field(device->fingerprint()).finish();
  const std::filesystem::path record = default_cache_dir() / "devices" / to_hex(key);
  if (std::error_code ignored; std::filesystem::exists(record, ignored)) return device;

  log::info("testing {} against the CPU, once for this driver", device->name());
  if (const std::optional<std::string> operation = first_difference(*device, pool)) {
    fail(ErrorKind::Unavailable,
         "{} failed its self-test: {} differs from the CPU's, so use --device cpu", device->name(),
         *operation);
  }
  try {
    create_private_dir(record.parent_path());
    write_file(record, bytes_of(device->name() + '\n' + device->driver().info().version + '\n'));
  } catch (const Error& error) {
    log::warn("the self-test will run again next time: {}", error.what());
  }
  return device;
}

}  // namespace kvgraft::device
