#include "documents/ignore.h"

#include <fnmatch.h>

#include <ranges>
#include <span>

#include "base/text.h"

namespace kvgraft::knowledge::documents {
namespace {

constexpr std::string_view kAnyNames = "**";

/// On a mismatch it lets the latest "**" take one more name, which is never exponential.
bool matches(std::span<const std::string> parts, std::span<const std::string> names) {
  size_t part = 0;
  size_t name = 0;
  std::optional<std::pair<size_t, size_t>> retry;
  while (name < names.size()) {
    if (part < parts.size() && parts[part] == kAnyNames) {
      retry = {++part, name};
    } else if (part < parts.size() && fnmatch(parts[part].c_str(), names[name].c_str(), 0) == 0) {
      ++part;
      ++name;
    } else if (retry) {
      part = retry->first;
      name = ++retry->second;
    } else {
      return false;
    }
  }
  while (part < parts.size() && parts[part] == kAnyNames) ++part;
  return part == parts.size();
}

}  // namespace

IgnoreFile::IgnoreFile(std::filesystem::path folder, std::string_view text)
    : folder_(std::move(folder)) {
  for (const std::string_view line : split_lines(text)) add(line);
}

void IgnoreFile::add(std::string_view line) {
  if (line.starts_with('#')) return;
  while (line.ends_with(' ') && !line.ends_with("\\ ")) line.remove_suffix(1);
  Pattern pattern{.negated = line.starts_with('!'), .folders_only = line.ends_with('/')};
  if (pattern.negated) line.remove_prefix(1);
  if (pattern.folders_only) line.remove_suffix(1);
  if (line.empty()) return;

  if (line.find('/') == std::string_view::npos) pattern.parts.emplace_back(kAnyNames);
  for (const auto part : std::views::split(line, '/')) {
    if (!part.empty()) pattern.parts.emplace_back(part.begin(), part.end());
  }
  // "a/**" is all that is inside a, and not a itself.
  if (line.ends_with("/**")) pattern.parts.emplace_back("*");
  patterns_.push_back(std::move(pattern));
}

std::optional<bool> IgnoreFile::ignores(const std::filesystem::path& path, bool is_folder) const {
  if (patterns_.empty()) return std::nullopt;
  const std::filesystem::path relative = path.lexically_relative(folder_);
  const std::vector<std::string> names(relative.begin(), relative.end());
  for (const Pattern& pattern : std::views::reverse(patterns_)) {
    if ((is_folder || !pattern.folders_only) && matches(pattern.parts, names)) {
      return !pattern.negated;
    }
  }
  return std::nullopt;
}

}  // namespace kvgraft::knowledge::documents
