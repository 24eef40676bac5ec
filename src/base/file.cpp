#include "base/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <mutex>
#include <random>
#include <thread>

#include "base/error.h"
#include "base/size.h"

namespace kvgraft {
namespace {

namespace fs = std::filesystem;

std::atomic<bool> injecting = false;
std::mutex hook_mutex;
std::function<int(IoCall)> fault_hook;

/// Makes a system call, unless a test fails it; again if a signal interrupts it.
template <class Call>
auto attempt(IoCall kind, Call call) -> decltype(call()) {
  if (const int error = FaultInjector::fault(kind)) {
    errno = error;
    return -1;
  }
  for (;;) {
    const auto result = call();
    if (result >= 0 || errno != EINTR) return result;
  }
}

[[noreturn]] void refuse(std::string_view verb, const fs::path& path,
                         ErrorKind kind = ErrorKind::Io) {
  const int code = errno;
  const std::string message =
      fmt::format("cannot {} {}: {}", verb, path.string(), std::generic_category().message(code));
  if (code == ENOSPC || code == EDQUOT) throw DiskFull(message);
  throw Error(kind, message);
}

mode_t mode_of(File::Access access) { return access == File::Access::Private ? 0600 : 0666; }

fs::path temporary_beside(const fs::path& path) {
  return fmt::format("{}.{:08x}.tmp", path.string(), std::random_device()());
}

}  // namespace

FaultInjector::FaultInjector(std::function<int(IoCall)> hook) {
  const std::scoped_lock lock(hook_mutex);
  fault_hook = std::move(hook);
  injecting = true;
}

FaultInjector::~FaultInjector() {
  const std::scoped_lock lock(hook_mutex);
  fault_hook = nullptr;
  injecting = false;
}

int FaultInjector::fault(IoCall call) {
  if (!injecting) return 0;
  const std::scoped_lock lock(hook_mutex);
  return fault_hook ? fault_hook(call) : 0;
}

File File::open(const fs::path& path) {
  const int descriptor =
      attempt(IoCall::Open, [&] { return ::open(path.c_str(), O_RDONLY | O_CLOEXEC); });
  if (descriptor < 0) refuse("open", path, errno == ENOENT ? ErrorKind::NotFound : ErrorKind::Io);
  return {path, descriptor};
}

File File::create(const fs::path& path, Access access) {
  const int descriptor = attempt(IoCall::Open, [&] {
    return ::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode_of(access));
  });
  if (descriptor < 0) refuse("create", path);
  return {path, descriptor};
}

File File::append(const fs::path& path) {
  const int descriptor = attempt(IoCall::Open, [&] {
    return ::open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0666);
  });
  if (descriptor < 0) refuse("write", path);
  return {path, descriptor};
}

File& File::operator=(File&& other) noexcept {
  std::swap(path_, other.path_);
  std::swap(descriptor_, other.descriptor_);
  return *this;
}

File::~File() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

uint64_t File::size() const {
  struct stat status{};
  if (::fstat(descriptor_, &status) != 0) refuse("examine", path_);
  return status.st_size;
}

size_t File::read(std::span<std::byte> into) {
  const ssize_t count =
      attempt(IoCall::Read, [&] { return ::read(descriptor_, into.data(), into.size()); });
  if (count < 0) refuse("read", path_, errno == EISDIR ? ErrorKind::InvalidInput : ErrorKind::Io);
  return count;
}

void File::read_at(uint64_t offset, std::span<std::byte> into) const {
  while (!into.empty()) {
    const ssize_t count = attempt(IoCall::Read, [&] {
      return ::pread(descriptor_, into.data(), into.size(), static_cast<off_t>(offset));
    });
    if (count < 0) refuse("read", path_);
    if (count == 0) fail(ErrorKind::Corrupt, "{} ends early", path_.string());
    into = into.subspan(count);
    offset += count;
  }
}

void File::write(ByteView bytes) {
  while (!bytes.empty()) {
    const ssize_t count =
        attempt(IoCall::Write, [&] { return ::write(descriptor_, bytes.data(), bytes.size()); });
    if (count < 0) refuse("write", path_);
    bytes = bytes.subspan(count);
  }
}

void File::sync() {
  // EINVAL: the file system has no such operation for folders.
  if (attempt(IoCall::Sync, [&] { return ::fsync(descriptor_); }) != 0 && errno != EINVAL) {
    refuse("sync", path_);
  }
}

bool File::try_lock(Lock kind) {
  if (::flock(descriptor_, (kind == Lock::Shared ? LOCK_SH : LOCK_EX) | LOCK_NB) == 0) return true;
  if (errno != EWOULDBLOCK) refuse("lock", path_);
  return false;
}

void File::lock() {
  // Polling, because a blocking flock would wait for ever on a process that has been stopped.
  constexpr int kAttempts = 60'000;
  for (int attempts = 1; !try_lock(Lock::Exclusive); ++attempts) {
    if (attempts == kAttempts) {
      fail(ErrorKind::Busy, "another process keeps {} locked", path_.string());
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

AtomicFile::AtomicFile(fs::path path, File::Access access)
    : path_(std::move(path)), file_(path_, -1) {
  const fs::path folder = fs::absolute(path_).parent_path();
  file_.descriptor_ = attempt(IoCall::Open, [&] {
    return ::open(folder.c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, mode_of(access));
  });
  if (file_.descriptor_ >= 0) return;
  if (errno != EOPNOTSUPP) refuse("create", path_);
  temporary_ = temporary_beside(path_);
  file_ = File::create(temporary_, access);
}

AtomicFile::~AtomicFile() {
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

void AtomicFile::commit() {
  file_.sync();
  if (temporary_.empty()) {  // No call both names a file and replaces another.
    temporary_ = temporary_beside(path_);
    const std::string unnamed = fmt::format("/proc/self/fd/{}", file_.descriptor_);
    if (::linkat(AT_FDCWD, unnamed.c_str(), AT_FDCWD, temporary_.c_str(), AT_SYMLINK_FOLLOW) != 0)
      refuse("write", path_);
  }
  rename_file(temporary_, path_);
  sync_parent(path_);
}

std::string read_file(const fs::path& path, uint64_t max_bytes) {
  constexpr size_t kChunk = size_t{64} << 10;
  File file = File::open(path);
  std::string text;
  for (const uint64_t stated = file.size(); std::max<uint64_t>(stated, text.size()) <= max_bytes;) {
    const size_t done = text.size();
    text.resize(done + kChunk);
    text.resize(done + file.read(std::as_writable_bytes(std::span(text)).subspan(done)));
    if (text.size() == done) return text;
  }
  fail(ErrorKind::InvalidInput, "{} is larger than the limit of {}", path.string(),
       format_size(max_bytes));
}

void write_file(const fs::path& path, ByteView bytes, File::Access access) {
  AtomicFile file(path, access);
  file.write(bytes);
  file.commit();
}

void create_private_dir(const fs::path& path) {
  std::error_code ignored;
  if (path.empty() || fs::is_directory(path, ignored)) return;
  create_private_dir(path.parent_path());
  if (attempt(IoCall::MakeDir, [&] { return ::mkdir(path.c_str(), 0700); }) == 0) return;
  if (errno != EEXIST) refuse("create", path);
  if (!fs::is_directory(path, ignored)) fail(ErrorKind::Io, "{} is not a folder", path.string());
}

void make_private(const fs::path& path) {
  // EPERM: the file system has no modes.
  if (::chmod(path.c_str(), 0600) != 0 && errno != EPERM) refuse("protect", path);
}

void require_writable(const fs::path& path) {
  if (::access(path.c_str(), W_OK) != 0) refuse("write to", path);
}

std::vector<fs::path> list_dir(const fs::path& path) {
  std::vector<fs::path> names;
  std::error_code error(FaultInjector::fault(IoCall::Open), std::generic_category());
  if (!error) {
    for (fs::directory_iterator it(path, error), end; !error && it != end; it.increment(error)) {
      names.push_back(it->path());
    }
  }
  if (error && error != std::errc::no_such_file_or_directory) {
    fail(ErrorKind::Io, "cannot list {}: {}", path.string(), error.message());
  }
  std::ranges::sort(names);
  return names;
}

std::optional<uint64_t> size_of_file(const fs::path& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) == 0) return status.st_size;
  if (errno != ENOENT) refuse("examine", path);
  return std::nullopt;
}

bool is_plain_name(std::string_view name) {
  return !name.empty() && name.size() <= 200 && !name.starts_with('.') &&
         std::ranges::none_of(name, [](unsigned char c) { return c < ' ' || c == '/'; });
}

std::string sha256_of_file(const fs::path& path) {
  File file = File::open(path);
  Sha256 hash;
  std::vector<std::byte> buffer(1 << 20);
  while (const size_t count = file.read(buffer)) hash.update(std::span(buffer).first(count));
  return to_hex(hash.finish());
}

void rename_file(const fs::path& from, const fs::path& to) {
  if (attempt(IoCall::Rename, [&] { return ::rename(from.c_str(), to.c_str()); }) != 0) {
    refuse("write", to);
  }
}

void remove_file(const fs::path& path) {
  if (attempt(IoCall::Remove, [&] { return ::unlink(path.c_str()); }) != 0 && errno != ENOENT) {
    refuse("remove", path);
  }
}

void sync_parent(const fs::path& path) { File::open(fs::absolute(path).parent_path()).sync(); }

}  // namespace kvgraft
