#include "hub/model_folder.h"

#include <chrono>
#include <thread>

#include "base/cancel.h"
#include "base/http.h"
#include "base/log.h"
#include "hub/hub_json.h"

namespace kvgraft::hub {
namespace fs = std::filesystem;
namespace {

constexpr int kFormat = 1;

}  // namespace

fs::path ModelFolder::receipt_path(std::string_view label) const {
  return folder_ / (http::escape(label) + ".json");
}

bool ModelFolder::has_receipt(std::string_view label) const {
  return size_of_file(receipt_path(label)).has_value();
}

std::optional<fs::path> ModelFolder::find(std::string_view label, bool verify) const {
  if (!has_receipt(label)) return std::nullopt;
  const HubJson receipt =
      HubJson::parse(read_file(receipt_path(label), 1 << 20), nullptr, /*allow_exceptions=*/false);
  if (member(receipt, "format") != kFormat || text_of(receipt, "origin") != origin_) {
    return std::nullopt;
  }
  std::optional<fs::path> first;
  for (const HubJson& file : member(receipt, "files")) {
    const fs::path path = folder_ / text_of(file, "name");
    const std::optional<uint64_t> size = size_of_file(path);
    if (!size || member(file, "size") != *size) return std::nullopt;
    if (verify && text_of(file, "sha256") != sha256_of_file(path)) return std::nullopt;
    if (!first) first = path;
  }
  return first;
}

File ModelFolder::lock(const std::stop_token& cancel) const {
  create_private_dir(folder_);
  File folder = File::open(folder_);
  for (bool first = true; !folder.try_lock(File::Lock::Exclusive); first = false) {
    if (first) log::info("waiting for another pull of this model");
    throw_if_cancelled(cancel);
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  // A conversion that was killed leaves gigabytes behind. Downloads, in contrast, are resumed.
  for (const fs::path& name : list_dir(folder_)) {
    if (name.extension() == ".tmp" || name.extension() == ".full")
      remove_file(folder_ / name.filename());
  }
  return folder;
}

fs::path ModelFolder::publish(std::span<const std::string> labels,
                              std::span<const fs::path> files) const {
  HubJson receipt = {{"format", kFormat}, {"origin", origin_}};
  for (const fs::path& path : files) {
    receipt["files"].push_back({{"name", path.filename().string()},
                                {"size", size_of_file(path).value_or(0)},
                                {"sha256", sha256_of_file(path)}});
  }
  for (const std::string& label : labels) {
    write_file(receipt_path(label), bytes_of(receipt.dump(2)), File::Access::Umask);
  }
  return files.front();
}

}  // namespace kvgraft::hub
