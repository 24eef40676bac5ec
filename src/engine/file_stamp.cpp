#include "engine/file_stamp.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <thread>

namespace kvgraft::engine {

FileStamp::FileStamp(const std::filesystem::path& path) {
  // ext4, XFS, Btrfs, F2FS, ZFS and overlayfs. Others have no change time, keep stale ones from a
  // server, or, as tmpfs does, miss writes through a mapping.
  constexpr std::array<uint32_t, 6> kReliable = {0xEF53,     0x58465342, 0x9123683E,
                                                 0xF2F52010, 0x2FC12FC1, 0x794C7630};
  std::error_code ignored;
  path_ = std::filesystem::absolute(path, ignored);
  struct stat file{};
  struct statfs system{};
  if (::stat(path_.c_str(), &file) != 0 || ::statfs(path_.c_str(), &system) != 0) return;
  changed_ns_ = file.st_ctim.tv_sec * 1'000'000'000 + file.st_ctim.tv_nsec;
  text_ = fmt::format("{} {} {} {} {} {}", file.st_dev, file.st_ino, file.st_size,
                      file.st_mtim.tv_sec, file.st_mtim.tv_nsec, changed_ns_);
  reliable_ = file.st_ctim.tv_nsec != 0 &&
              std::ranges::count(kReliable, static_cast<uint32_t>(system.f_type)) > 0;
}

void FileStamp::settle() const {
  // Two writes within one tick of the kernel's clock get the same time.
  constexpr std::chrono::nanoseconds kTwoTicks = std::chrono::milliseconds(20);
  const auto age =
      std::chrono::system_clock::now().time_since_epoch() - std::chrono::nanoseconds(changed_ns_);
  std::this_thread::sleep_for(std::min(kTwoTicks, kTwoTicks - age));

  // A write through a mapping is noted only if its page was clean.
  if (const int descriptor = ::open(path_.c_str(), O_RDONLY | O_CLOEXEC); descriptor >= 0) {
    ::fdatasync(descriptor);
    ::close(descriptor);
  }
}

}  // namespace kvgraft::engine
