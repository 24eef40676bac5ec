#include "sandbox/view.h"

#include <fcntl.h>
#include <linux/landlock.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <functional>
#include <optional>

#include "sandbox/refusal.h"

namespace kvgraft::knowledge {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxLinks = 40;  // As in the kernel.
constexpr const char* kNullDevice = "/dev/null";

/// The rights of Landlock's first release. We use no later one, so that the sandbox is the same on
/// every kernel: filter.cpp refuses all that those would govern.
constexpr uint64_t kHandledRights = (LANDLOCK_ACCESS_FS_MAKE_SYM << 1) - 1;

/// Looks up paths as the kernel does, a name at a time, for as long as `may_pass` agrees.
struct Walk {
  std::function<bool(const fs::path&)> may_pass;
  int links = 0;

  std::optional<fs::path> from(fs::path place, const fs::path& path) {
    for (const fs::path& name : path) {
      if (name.empty() || name == ".") continue;
      if (name.is_absolute() || name == "..") {
        place = name.is_absolute() ? "/" : place.parent_path();
        continue;
      }
      std::optional<fs::path> next = place / name;
      if (!may_pass(*next)) return std::nullopt;
      std::error_code no_link;
      const fs::path target = fs::read_symlink(*next, no_link);
      if (!no_link) next = ++links > kMaxLinks ? std::nullopt : from(place, target);
      if (!next) return std::nullopt;
      place = std::move(*next);
    }
    return place;
  }
};

[[noreturn]] void refuse_for_landlock(int error) {
  refuse_to_run(fmt::format(
      "Landlock is not available ({}); {}", std::generic_category().message(error),
      error == EOPNOTSUPP
          ? "add landlock to the kernel's lsm= boot parameter"
          : "it takes Linux 5.13 or later, and in a container a seccomp profile that allows it"));
}

}  // namespace

View::View(const std::vector<fs::path>& readable, const fs::path& working_folder) {
  const auto reach = [this](const fs::path& path) -> std::optional<fs::path> {
    if (std::error_code error; !fs::exists(path, error)) return std::nullopt;
    const auto note = [this](const fs::path& step) {
      steps_.insert(step);
      return true;
    };
    return Walk{note}.from("/", path);
  };
  for (const fs::path& path : readable) {
    if (auto root = reach(path)) roots_.push_back(std::move(*root));
  }
  if (auto root = reach(kNullDevice)) roots_.push_back(std::move(*root));
  working_folder_ = reach(working_folder).value_or("/");
}

Descriptor View::ruleset() const {
  const landlock_ruleset_attr handled{.handled_access_fs = kHandledRights};
  Descriptor rules(syscall(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0));
  if (rules.get() < 0) refuse_for_landlock(errno);
  for (const fs::path& root : roots_) {
    // Closing any other kind of descriptor would drop this process's locks on a database.
    const Descriptor place(open(root.c_str(), O_PATH | O_CLOEXEC));
    if (place.get() < 0) continue;
    landlock_path_beneath_attr rule{
        .allowed_access = LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_EXECUTE,
        .parent_fd = place.get()};
    if (std::error_code error; fs::is_directory(root, error))
      rule.allowed_access |= LANDLOCK_ACCESS_FS_READ_DIR;
    if (root == kNullDevice) rule.allowed_access |= LANDLOCK_ACCESS_FS_WRITE_FILE;
    if (syscall(SYS_landlock_add_rule, rules.get(), LANDLOCK_RULE_PATH_BENEATH, &rule, 0) != 0)
      refuse_for_landlock(errno);
  }
  return rules;
}

bool View::contains(const fs::path& path) const {
  const auto is_inside = [this](const fs::path& step) {
    return steps_.contains(step) || std::ranges::any_of(roots_, [&](const fs::path& root) {
             return std::ranges::mismatch(root, step).in1 == root.end();
           });
  };
  return Walk{is_inside}.from(working_folder_, path).has_value();
}

}  // namespace kvgraft::knowledge
