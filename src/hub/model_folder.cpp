#include "hub/model_folder.h"

#include <algorithm>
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

bool Receipt::is_whole(bool verify) const {
  return std::ranges::all_of(files, [&](const Part& file) {
    return size_of_file(file.path) == file.size &&
           (!verify || sha256_of_file(file.path) == file.sha256);
  });
}

std::string_view ModelFolder::default_label() const {
  return size_of_file(receipt_path(kDefaultLabel)) ? kDefaultLabel : kDefaultQuant;
}

std::optional<Receipt> ModelFolder::read(const fs::path& path) const {
  if (path.extension() != ".json" || !size_of_file(path)) return std::nullopt;
  const HubJson json =
      HubJson::parse(read_file(path, 1 << 20), nullptr, /*allow_exceptions=*/false);
  Receipt receipt{json.contains("label") ? text_of(json, "label") : path.stem().string(),
                  text_of(json, "checkpoint"), text_of(json, "origin")};
  for (const HubJson& file : member(json, "files")) {
    const std::string name = text_of(file, "name");
    if (!is_plain_name(name) || !member(file, "size").is_number_unsigned()) return std::nullopt;
    receipt.files.push_back({folder_ / name, file["size"], text_of(file, "sha256")});
  }
  if (member(json, "format") != kFormat || receipt.files.empty()) return std::nullopt;
  return receipt;
}

std::optional<fs::path> ModelFolder::find(std::string_view label, bool verify) const {
  const std::optional<Receipt> receipt = read(receipt_path(label));
  if (!receipt || receipt->fingerprint != fingerprint_ || !receipt->is_whole(verify))
    return std::nullopt;
  return receipt->files.front().path;
}

std::vector<Receipt> ModelFolder::receipts() const {
  std::vector<Receipt> receipts;
  for (const fs::path& path : list_dir(folder_)) {
    if (std::optional<Receipt> receipt = read(path)) receipts.push_back(std::move(*receipt));
  }
  return receipts;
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
  HubJson receipt = {{"format", kFormat}, {"origin", fingerprint_}, {"checkpoint", checkpoint_}};
  for (const fs::path& path : files) {
    receipt["files"].push_back({{"name", path.filename().string()},
                                {"size", size_of_file(path).value_or(0)},
                                {"sha256", sha256_of_file(path)}});
  }
  for (const std::string& label : labels) {
    receipt["label"] = label;
    const std::string text = receipt.dump(2, ' ', false, HubJson::error_handler_t::replace);
    write_file(receipt_path(label), bytes_of(text), File::Access::Umask);
  }
  return files.front();
}

void ModelFolder::remove(const Receipt& model, const std::stop_token& cancel) const {
  const File held = lock(cancel);
  // The files go first, so that what an interruption leaves can still be named and removed.
  for (const Receipt::Part& file : model.files) remove_file(file.path);
  for (const Receipt& receipt : receipts()) {
    if (receipt.files[0].path == model.files[0].path) remove_file(receipt_path(receipt.label));
  }
  // The folder itself stays, because another process may be waiting for its lock.
  if (!receipts().empty()) return;
  std::error_code ignored;
  for (const fs::path& path : list_dir(folder_)) fs::remove_all(path, ignored);
}

}  // namespace kvgraft::hub
