#include "hub/repository.h"

#include <algorithm>

#include "base/environment.h"
#include "base/file.h"
#include "base/log.h"
#include "base/progress.h"
#include "base/size.h"
#include "base/text.h"
#include "hub/hf_home.h"
#include "hub/hub_json.h"

namespace kvgraft::hub {
namespace fs = std::filesystem;
namespace {

constexpr uint64_t kAnnouncedSize = 20 << 20;
constexpr int kMaxPages = 100;
constexpr int kMaxFruitlessAttempts = 3;

std::string hub_endpoint() {
  std::string url(trim(environment("HF_ENDPOINT").value_or("https://huggingface.co")));
  while (url.ends_with('/')) url.pop_back();
  return url.find("://") == std::string::npos ? "https://" + url : url;
}

/// The query of the next page's URL. The rest is ignored, so that the token stays on our endpoint.
std::string next_query(std::string_view link) {
  const size_t end = link.rfind('>', link.find("rel=\"next\""));
  const size_t start = link.rfind('?', end);
  if (link.find("rel=\"next\"") == std::string_view::npos || start >= end) return {};
  return std::string(link.substr(start, end - start));
}

bool is_sha256(std::string_view hex) {
  Digest digest{};
  return from_hex(hex, digest);
}

RemoteFile remote_file(const HubJson& item) {
  RemoteFile file{.path = text_of(item, "path"), .sha256 = text_of(member(item, "lfs"), "oid")};
  if (member(item, "size").is_number_unsigned()) file.size = item["size"];
  // A gated repository lists stars in place of its hashes.
  if (!is_sha256(file.sha256)) file.sha256.clear();
  return file;
}

bool matches(const fs::path& path, const RemoteFile& file) {
  return size_of_file(path) == file.size &&
         (file.sha256.empty() || sha256_of_file(path) == file.sha256);
}

/// Makes `target` another name for `local`, if that is a sound copy of `file`. A hard link, where
/// the file system has them, lasts when the other name is deleted.
bool link_if_same(const fs::path& local, const RemoteFile& file, const fs::path& target) {
  std::error_code error;
  const fs::path real = fs::canonical(local, error);
  if (error || !matches(real, file)) return false;
  remove_file(target);
  fs::create_hard_link(real, target, error);
  if (error) fs::create_symlink(real, target, error);
  return !error;
}

void require_space(const fs::path& folder, const RemoteFile& file, uint64_t bytes) {
  std::error_code error;
  const uint64_t available = fs::space(folder, error).available;
  if (error || bytes <= available) return;
  fail(ErrorKind::Io, "{} needs {}, but {} has only {} free; XDG_CACHE_HOME moves the cache",
       excerpt(file.path), format_size(bytes), folder.string(), format_size(available));
}

}  // namespace

Repository::Repository(std::string name, std::stop_token cancel)
    : name_(std::move(name)),
      endpoint_(hub_endpoint()),
      token_(trim(environment("HF_TOKEN").value_or(stored_token()))),
      cancel_(std::move(cancel)) {
  try {
    if (is_offline()) fail(ErrorKind::Io, "{} is not pulled yet, and HF_HUB_OFFLINE is set", name_);
    list();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Io || cancel_.stop_requested() || !list_snapshot()) throw;
    log::info("taking {} from {}", name_, hf_cache_of(name_).string());
  }
}

const RemoteFile* Repository::find(std::string_view path) const {
  const auto found = std::ranges::find(files_, path, &RemoteFile::path);
  return found == files_.end() ? nullptr : &*found;
}

http::Request Repository::request(std::string url) const {
  return {.url = std::move(url),
          .bearer_token = token_,
          .follow_redirects = true,
          .retries = 3,
          .cancel = cancel_};
}

void Repository::require_ok(const http::Response& response, std::string_view what) const {
  const std::string host = http::redact(endpoint_);
  if (response.status == 404) fail(ErrorKind::NotFound, "{} has no {}", host, what);
  // The hub does not tell a stranger whether a private repository exists.
  if (response.status == 401 || response.status == 403) {
    fail(ErrorKind::NotFound, "{} has no {}, or it is private or gated (HTTP {}); {}", host, what,
         response.status,
         token_.empty() ? "check the name, or set HF_TOKEN or run `hf auth login`"
                        : "check the name, and HF_TOKEN or your login");
  }
  if (response.status == 429) {
    fail(ErrorKind::Io, "{} limits the rate of requests; try again in some minutes{}", host,
         token_.empty() ? ", or set HF_TOKEN for a higher limit" : "");
  }
  if (!response.ok())
    fail(ErrorKind::Io, "{} answered HTTP {} for {}", host, response.status, what);
}

void Repository::list() {
  std::string query = "?recursive=true";
  for (int page = 0; !query.empty(); ++page) {
    if (page == kMaxPages) fail(ErrorKind::InvalidInput, "{} has too many files", name_);
    const std::string url = fmt::format("{}/api/models/{}/tree/main{}", endpoint_, name_, query);
    http::Response response = client_.send(request(url));
    // A login that has expired must not stand between the user and a public model.
    if (response.status == 401 && !token_.empty() && !environment("HF_TOKEN")) {
      token_.clear();
      response = client_.send(request(url));
    }
    require_ok(response, "model " + name_);
    if (!trim(response.body).starts_with('[')) {
      fail(ErrorKind::Io, "{} did not answer with a list of files; check HF_ENDPOINT and the proxy",
           http::redact(endpoint_));
    }
    for (const HubJson& item : parse_hub_json(response.body, "the hub's list of files")) {
      if (text_of(item, "type") == "file") files_.push_back(remote_file(item));
    }
    query = next_query(response.header("link"));
  }
}

bool Repository::list_snapshot() {
  files_.clear();
  const std::optional<fs::path> snapshot = hf_snapshot_of(name_);
  if (!snapshot) return false;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(*snapshot, ignored)) {
    if (!entry.is_regular_file(ignored)) continue;
    const std::string blob = fs::read_symlink(entry, ignored).filename();
    files_.push_back({.path = entry.path().lexically_relative(*snapshot),
                      .size = entry.file_size(ignored),
                      .sha256 = is_sha256(blob) ? blob : "",
                      .local = entry});
  }
  return !files_.empty();
}

void Repository::download(const RemoteFile& file, const fs::path& target) {
  // Without a hash, nothing shows that old bytes belong to the file as it is now.
  const bool can_check = !file.sha256.empty();
  if (can_check && matches(target, file)) return;
  const fs::path local =
      can_check && file.local.empty() ? hf_cache_of(name_) / "blobs" / file.sha256 : file.local;
  if (link_if_same(local, file, target)) return;
  if (!file.local.empty()) fail(ErrorKind::Io, "{} is damaged", file.local.string());

  if (file.size >= kAnnouncedSize) {
    log::info("downloading {} of {} ({})", excerpt(file.path), name_, format_size(file.size));
  }
  const fs::path partial = target.string() + ".part";
  if (!can_check || size_of_file(partial) > file.size) remove_file(partial);

  for (int attempt = 0; attempt < 2; ++attempt) {
    fetch(file, partial);
    if (matches(partial, file)) {
      File::append(partial).sync();
      return rename_file(partial, target);
    }
    remove_file(partial);
  }
  fail(ErrorKind::Io, "{} of {} arrived damaged twice: its size or SHA-256 checksum is wrong",
       excerpt(file.path), name_);
}

/// Resumes a broken transfer for as long as that gets further.
void Repository::fetch(const RemoteFile& file, const fs::path& partial) {
  uint64_t furthest = File::append(partial).size();
  require_space(partial.parent_path(), file, file.size - furthest);
  for (int fruitless = 0; furthest < file.size;) {
    try {
      return fetch_rest(file, partial);
    } catch (const Error& error) {
      const uint64_t reached = size_of_file(partial).value_or(0);
      fruitless = reached > furthest ? 0 : fruitless + 1;
      furthest = std::max(furthest, reached);
      const bool hopeless = error.kind() != ErrorKind::Io || fruitless == kMaxFruitlessAttempts;
      if (hopeless || cancel_.stop_requested()) throw;
      log::debug("resuming after: {}", error.what());
    }
  }
}

void Repository::fetch_rest(const RemoteFile& file, const fs::path& partial) {
  File out = File::append(partial);
  uint64_t offset = out.size();
  Progress progress("downloading " + excerpt(file.path), file.size, Progress::Unit::Bytes);

  http::Request get =
      request(fmt::format("{}/{}/resolve/main/{}", endpoint_, name_, http::escape(file.path, "/")));
  get.retries = 2;
  get.max_bytes = file.size;
  if (offset > 0) get.headers["Range"] = fmt::format("bytes={}-", offset);
  bool started = false;
  get.sink = [&](const http::Response& response, std::string_view piece) {
    if (!std::exchange(started, true) && offset > 0 && response.status != 206) {
      remove_file(partial);  // The server ignores ranges.
      out = File::append(partial);
      offset = 0;
    }
    out.write(bytes_of(piece));
    offset += piece.size();
    progress.set(offset);
  };
  require_ok(client_.send(get), fmt::format("file {} in {}", excerpt(file.path), name_));
}

}  // namespace kvgraft::hub
