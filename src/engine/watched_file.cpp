#include "engine/watched_file.h"

#include <fmt/format.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <csignal>
#include <mutex>
#include <vector>

namespace kvgraft::engine {
namespace {

FileStamp stamp_from(const struct stat& file) {
  const auto time = [](timespec at) {
    return std::chrono::seconds(at.tv_sec) + std::chrono::nanoseconds(at.tv_nsec);
  };
  return {file.st_dev, file.st_ino, static_cast<uint64_t>(file.st_size), time(file.st_mtim),
          time(file.st_ctim)};
}

/// A line of /proc/self/maps, which alone knows where llama.cpp has mapped a file.
struct MappedRegion {
  /// Reads "begin-end rights offset major:minor inode".
  static MappedRegion parse(const char* at, const char* end) {
    std::array<uint64_t, 7> fields{};
    for (uint64_t& field : fields) {
      const bool is_rights = &field == &fields[2];
      at = is_rights ? std::find(at, end, ' ') : std::from_chars(at, end, field, 16).ptr;
      if (at != end) ++at;
    }
    return {fields[0], fields[1], {fields[4], fields[5], fields[6]}};
  }

  /// Allocates nothing, so a signal's handler may call it.
  static MappedRegion around(const void* address) {
    const auto wanted = reinterpret_cast<uintptr_t>(address);
    const int maps = ::open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
    MappedRegion found;
    std::array<char, 1024> piece{};
    std::array<char, 96> line{};
    size_t length = 0;
    for (ssize_t count = 0; (count = ::read(maps, piece.data(), piece.size())) > 0;) {
      for (const char character : std::span(piece).first(count)) {
        if (length < line.size()) line[length++] = character;
        if (character != '\n') continue;
        const MappedRegion region = parse(line.data(), line.data() + std::exchange(length, 0));
        if (region.begin <= wanted && wanted < region.end) found = region;
      }
    }
    ::close(maps);
    return found;
  }

  uintptr_t begin = 0;
  uintptr_t end = 0;
  /// On overlayfs and Btrfs, these numbers are not the ones that `stat` gives. Zeros for no file.
  std::array<uint64_t, 3> file{};
};

}  // namespace

/// The process's handler of SIGBUS. It passes on each signal that is not about a watched file.
class WatchedFile::Guard {
 public:
  /// Never destroyed, since a model may outlive any static object.
  static Guard& instance() {
    static Guard& guard = *new Guard;
    return guard;
  }

  void add(WatchedFile& file) {
    std::call_once(installed_, [this] {
      struct sigaction action{};
      action.sa_sigaction = on_signal;
      action.sa_flags = SA_SIGINFO;
      ::sigaction(SIGBUS, &action, &previous_);
    });
    const std::scoped_lock lock(mutex_);
    files_.push_back(&file);
  }

  void remove(WatchedFile& file) {
    const std::scoped_lock lock(mutex_);
    std::erase(files_, &file);
  }

 private:
  static void on_signal(int signal, siginfo_t* info, void* context) {
    const int error = errno;
    const bool is_mended = info->si_code == BUS_ADRERR && instance().mend(info->si_addr);
    errno = error;
    if (is_mended) return;
    const struct sigaction& previous = instance().previous_;
    if (previous.sa_handler == SIG_DFL || previous.sa_handler == SIG_IGN) {
      ::sigaction(signal, &previous, nullptr);
      ::raise(signal);
    } else if ((previous.sa_flags & SA_SIGINFO) != 0) {
      previous.sa_sigaction(signal, info, context);
    } else {
      previous.sa_handler(signal);
    }
  }

  // The lock is safe to take: this signal comes from the thread's own read of a mapped file, and
  // no thread reads one while it holds the lock.
  bool mend(void* address) {
    const std::scoped_lock lock(mutex_);
    const MappedRegion region = MappedRegion::around(address);
    if (region.end == 0) return false;
    if (region.file == MappedRegion().file) {  // Another thread may have been here first.
      return std::ranges::any_of(files_, &WatchedFile::is_torn);
    }
    bool is_ours = false;
    for (WatchedFile* file : files_) {
      if (MappedRegion::around(file->landmark_).file != region.file) continue;
      file->is_torn_ = true;
      is_ours = true;
    }
    void* begin =
        static_cast<char*>(address) - (reinterpret_cast<uintptr_t>(address) - region.begin);
    return is_ours && ::mmap(begin, region.end - region.begin, PROT_READ,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED;
  }

  std::once_flag installed_;
  struct sigaction previous_{};
  std::mutex mutex_;
  std::vector<WatchedFile*> files_;
};

FileStamp FileStamp::of(const std::filesystem::path& path) {
  struct stat file{};
  return ::stat(path.c_str(), &file) == 0 ? stamp_from(file) : FileStamp();
}

std::string to_string(const FileStamp& stamp) {
  return fmt::format("{} {} {} {} {}", stamp.device, stamp.inode, stamp.size,
                     stamp.modified.count(), stamp.changed.count());
}

WatchedFile::WatchedFile(const std::filesystem::path& path)
    : path_(std::filesystem::absolute(path)),
      file_(path, O_RDONLY),
      first_stamp_(stamp()),
      landmark_(::mmap(nullptr, 1, PROT_READ, MAP_SHARED, descriptor(), 0)) {
  or_errno(landmark_ == MAP_FAILED ? -1 : 0);
  Guard::instance().add(*this);
}

WatchedFile::~WatchedFile() {
  Guard::instance().remove(*this);
  ::munmap(landmark_, 1);
}

FileStamp WatchedFile::stamp() const {
  struct stat file{};
  return ::fstat(descriptor(), &file) == 0 ? stamp_from(file) : FileStamp();
}

}  // namespace kvgraft::engine
