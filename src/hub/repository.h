#pragma once

#include <cstdint>
#include <filesystem>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "base/http.h"

namespace kvgraft::hub {

struct RemoteFile {
  std::string path;  ///< Within the repository. A stranger wrote it.
  uint64_t size = 0;
  std::string sha256;           ///< The hub gives it for large files only.
  std::filesystem::path local;  ///< Where it lies, if it was listed without the hub.
};

/// The main branch of a model repository on Hugging Face, or at `HF_ENDPOINT`.
class Repository {
 public:
  /// Lists the files of `owner/name`: if the hub cannot be reached, those that Hugging Face's own
  /// cache holds. Throws NotFound if the hub has or shows none.
  Repository(std::string name, std::stop_token cancel);

  const std::string& name() const { return name_; }
  const std::vector<RemoteFile>& files() const { return files_; }
  /// Null if there is no such file.
  const RemoteFile* find(std::string_view path) const;

  /// Makes `target` a checked copy of `file`, from Hugging Face's cache or else from the hub,
  /// resuming what an earlier call left beside it. The caller keeps others out of that folder.
  void download(const RemoteFile& file, const std::filesystem::path& target);

 private:
  http::Request request(std::string url) const;
  void require_ok(const http::Response& response, std::string_view what) const;
  void list();
  bool list_snapshot();
  void fetch(const RemoteFile& file, const std::filesystem::path& partial);
  void fetch_rest(const RemoteFile& file, const std::filesystem::path& partial);

  std::string name_;
  std::string endpoint_;
  std::string token_;
  std::stop_token cancel_;
  http::Client client_;
  std::vector<RemoteFile> files_;
};

}  // namespace kvgraft::hub
