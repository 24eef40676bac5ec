#include "documents/walk.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "documents/git.h"
#include "documents/ignore.h"

namespace kvgraft::knowledge::documents {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kMaxIgnoreBytes = uint64_t{1} << 20;

bool is_within(const fs::path& path, const fs::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

std::string why_not_followed(const fs::path& link) {
  std::error_code error;
  const fs::path target = fs::canonical(link, error);
  if (error == std::errc::too_many_symbolic_link_levels || (!error && is_within(link, target))) {
    return "it is a symbolic link that makes a loop";
  }
  return error ? "it is a broken symbolic link" : "it is a symbolic link; name it to follow it";
}

/// From the top of the git repository that holds `folder` down to its parent; none if there is
/// none.
std::vector<fs::path> folders_above(const fs::path& folder) {
  std::vector<fs::path> above;
  std::error_code error;
  for (fs::path path = folder; !fs::exists(path / ".git", error);
       above.insert(above.begin(), path)) {
    if (!path.has_relative_path()) return {};
    path = path.parent_path();
  }
  return above;
}

class Walker {
 public:
  Walker(const fs::path& store, std::stop_token cancel) : cancel_(std::move(cancel)) {
    std::error_code ignored;
    store_ = fs::weakly_canonical(fs::absolute(store, ignored), ignored);
  }

  void start(const fs::path& named) {
    std::error_code error;
    const fs::path path = fs::canonical(named, error);
    if (error) {
      std::error_code ignored;
      const fs::file_status status = fs::symlink_status(named, ignored);
      if (status.type() == fs::file_type::not_found) return walk_.missing.push_back(named);
      return pass_over(fs::absolute(named).lexically_normal(),
                       fs::is_symlink(status) ? why_not_followed(named) : unreadable(error));
    }
    const fs::file_status status = fs::status(path, error);
    if (!fs::is_directory(status)) return take(path, status);
    walk_.folders.push_back(path);
    rules_.clear();
    const std::vector<fs::path> above = folders_above(path);
    for (const fs::path& folder : above) {
      if (!read_rules_of(folder, /*is_top=*/false, path)) return;
    }
    enter(path, /*is_top=*/above.empty());
  }

  Walk finish() && {
    for (auto& [path, found] : found_) walk_.found.push_back(std::move(found));
    return std::move(walk_);
  }

 private:
  static std::string unreadable(const std::error_code& error) {
    return fmt::format("it cannot be read ({})", error.message());
  }

  void pass_over(const fs::path& path, std::string why) {
    found_.try_emplace(path, Found{.path = path, .why_not = std::move(why)});
  }

  void take(const fs::path& path, fs::file_status status) {
    if (fs::is_directory(status)) return enter(path);
    if (!fs::is_regular_file(status)) return pass_over(path, "it is not a regular file");
    std::error_code error;
    const uint64_t bytes = fs::file_size(path, error);
    found_[path] = {.path = path, .bytes = error ? 0 : bytes};
  }

  void enter(const fs::path& folder, bool is_top = false) {
    if (cancel_.stop_requested()) return;
    if (folder == store_) return pass_over(folder, "it is the store");
    found_.erase(folder);
    const size_t outer_rules = rules_.size();
    const bool has_rules = read_rules_of(folder, is_top, folder);
    std::error_code error;
    for (fs::directory_iterator next(folder, error);
         has_rules && !error && next != fs::directory_iterator(); next.increment(error)) {
      std::error_code vanished;
      consider(next->path(), next->symlink_status(vanished));
    }
    if (error) pass_over(folder, unreadable(error));
    rules_.erase(rules_.begin() + static_cast<ptrdiff_t>(outer_rules), rules_.end());
  }

  void consider(const fs::path& path, fs::file_status status) {
    if (path.filename().native().starts_with('.')) return pass_over(path, "it is hidden");
    if (is_ignored(path, fs::is_directory(status))) return pass_over(path, "git ignores it");
    if (fs::is_symlink(status)) return pass_over(path, why_not_followed(path));
    take(path, status);
  }

  bool is_ignored(const fs::path& path, bool is_folder) const {
    for (const IgnoreFile& rules : std::views::reverse(rules_)) {
      if (const auto verdict = rules.ignores(path, is_folder)) return *verdict;
    }
    return false;
  }

  /// Without its rules, files that were meant to stay private could be added. So if any cannot be
  /// read, `wanted` is passed over and the result is false.
  bool read_rules_of(const fs::path& folder, bool is_top, const fs::path& wanted) try {
    std::error_code error;
    std::vector<fs::path> files;
    if (is_top || fs::exists(folder / ".git", error)) files = git_exclude_files(folder, cancel_);
    files.push_back(folder / ".gitignore");
    for (const fs::path& file : files) {
      if (fs::is_regular_file(file, error))
        rules_.emplace_back(folder, decode_text(read_file(file, kMaxIgnoreBytes)));
    }
    return true;
  } catch (const Error& error) {
    pass_over(wanted, fmt::format("what git ignores there is not known ({})", error.what()));
    return false;
  }

  std::stop_token cancel_;
  fs::path store_;
  std::vector<IgnoreFile> rules_;  ///< Outermost first.
  std::map<fs::path, Found> found_;
  Walk walk_;
};

}  // namespace

Walk walk(std::span<const fs::path> paths, const fs::path& store, const std::stop_token& cancel) {
  Walker walker(store, cancel);
  for (const fs::path& path : paths) walker.start(path);
  return std::move(walker).finish();
}

}  // namespace kvgraft::knowledge::documents
