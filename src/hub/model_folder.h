#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>

#include "base/file.h"

namespace kvgraft::hub {

/// The folder of the model cache that holds what came from one repository or checkpoint. A model
/// counts as there once its receipt is: `LABEL.json`, with the size and hash of each file.
class ModelFolder {
 public:
  /// `origin` changes whenever the source does; a receipt for another is ignored.
  explicit ModelFolder(std::filesystem::path folder, std::string origin = {})
      : folder_(std::move(folder)), origin_(std::move(origin)) {}

  const std::filesystem::path& path() const { return folder_; }

  /// Whether a model was ever published under `label`, whatever has become of it since.
  bool has_receipt(std::string_view label) const;

  /// The model's first file, if all have their sizes, and with `verify` their hashes too.
  std::optional<std::filesystem::path> find(std::string_view label, bool verify) const;

  /// Creates the folder and waits until no one else writes to it. Keep the result while writing.
  [[nodiscard]] File lock(const std::stop_token& cancel) const;

  /// Writes a receipt under each label for `files`, which are in the folder, and returns the first.
  std::filesystem::path publish(std::span<const std::string> labels,
                                std::span<const std::filesystem::path> files) const;

 private:
  std::filesystem::path receipt_path(std::string_view label) const;

  std::filesystem::path folder_;
  std::string origin_;
};

}  // namespace kvgraft::hub
