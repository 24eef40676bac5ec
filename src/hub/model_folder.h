#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"

namespace kvgraft::hub {

/// The type that a checkpoint is converted to if none is asked for.
inline constexpr std::string_view kDefaultQuant = "q8_0";
/// The label of the file that a GGUF repository gave when no type was asked for.
inline constexpr std::string_view kDefaultLabel = "default";

/// The record that a model was pulled whole, kept beside it as `LABEL.json`.
struct Receipt {
  struct Part {
    std::filesystem::path path;
    uint64_t size = 0;
    std::string sha256;
  };

  /// Whether all files have their sizes, and with `verify` their hashes too.
  bool is_whole(bool verify = false) const;

  std::string label;       ///< The type that was asked for.
  std::string checkpoint;  ///< The local folder that it was converted from, if any.
  std::string fingerprint;
  std::vector<Part> files;  ///< At least one.
};

/// The folder of the model cache that holds what came from one repository or local checkpoint.
class ModelFolder {
 public:
  /// A local `checkpoint` has a `fingerprint` that changes with it, and outdates its models.
  explicit ModelFolder(std::filesystem::path folder, std::string checkpoint = {},
                       std::string fingerprint = {})
      : folder_(std::move(folder)),
        checkpoint_(std::move(checkpoint)),
        fingerprint_(std::move(fingerprint)) {}

  const std::filesystem::path& path() const { return folder_; }

  /// The label that a name without a type stands for. It keeps to the file that it once chose,
  /// whichever types are pulled later.
  std::string_view default_label() const;

  /// The model's first file, if the model is whole and up to date.
  std::optional<std::filesystem::path> find(std::string_view label, bool verify) const;

  std::vector<Receipt> receipts() const;

  /// Creates the folder and waits until no one else writes to it. Keep the result while writing.
  [[nodiscard]] File lock(const std::stop_token& cancel) const;

  /// Writes a receipt under each label for `files`, which are in the folder, and returns the first.
  std::filesystem::path publish(std::span<const std::string> labels,
                                std::span<const std::filesystem::path> files) const;

  /// Removes a model under all its labels; with the last model go unfinished downloads too.
  void remove(const Receipt& model, const std::stop_token& cancel) const;

 private:
  std::filesystem::path receipt_path(std::string_view label) const;
  std::optional<Receipt> read(const std::filesystem::path& receipt) const;

  std::filesystem::path folder_;
  std::string checkpoint_;
  std::string fingerprint_;
};

}  // namespace kvgraft::hub
