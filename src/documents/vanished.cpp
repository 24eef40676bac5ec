#include "documents/vanished.h"

#include <chrono>
#include <map>
#include <ranges>

#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"
#include "documents/documents.h"
#include "documents/load.h"
#include "library/words.h"

namespace kvgraft::knowledge::documents {

namespace fs = std::filesystem;

std::vector<StoredEntry> vanished_documents(Session& session, const Walk& walked) {
  std::map<std::string, StoredEntry> gone;
  for (const fs::path& folder : walked.folders) {
    for (const StoredEntry& entry :
         added_under(session.library(), decode_name((folder / "").native()))) {
      // A file that cannot be reached just now is not gone.
      std::error_code error;
      if (!fs::exists(entry.title, error) && !error) gone.emplace(entry.title, entry);
    }
  }
  for (const Found& found : walked.found) {
    if (!is_utf8(found.path.native())) gone.erase(decode_name(found.path.native()));
  }
  const auto entries = std::views::values(gone);
  return {entries.begin(), entries.end()};
}

bool has_changed_on_disk(Library& library, const StoredEntry& entry) try {
  std::error_code error;
  if (!entry.added_here || !entry.title.starts_with('/') ||
      !fs::is_regular_file(entry.title, error))
    return false;
  const auto written = std::chrono::file_clock::to_sys(fs::last_write_time(entry.title, error));
  constexpr int64_t kCoarsestTimeMs = 2000;  // Of any file system.
  if (written.time_since_epoch() < std::chrono::milliseconds(entry.updated_ms - kCoarsestTimeMs))
    return false;
  const Origin from = origin(library, entry).value_or(Origin());
  return to_hex(sha256(bytes_of(load_document(entry.title, from.encoding)))) != from.sha256;
} catch (const Error&) {
  return true;  // It was a document when it was added.
}

std::string caution_about(Library& library, const StoredEntry& entry) {
  std::error_code error;
  // A name with bytes that are not UTF-8 no longer leads to its file.
  const bool is_gone = entry.added_here && entry.title.starts_with('/') &&
                       entry.title.find("\\x") == entry.title.npos &&
                       !fs::exists(entry.title, error) && !error;
  const std::string name = excerpt(entry.title, 400);
  if (is_gone || has_changed_on_disk(library, entry)) {
    return fmt::format("{} has {} since it was added, and this is its earlier text.", name,
                       is_gone ? "been deleted" : "changed");
  }
  const std::string extension = fold_case(fs::path(entry.title).extension().native());
  if (!entry.added_here || !is_one_of(extension, ".pdf .docx .odt .epub .html .htm") ||
      !origin(library, entry).value_or(Origin()).encoding.empty())
    return "";
  return name + " was read by an earlier release, which could change a number; add it again.";
}

void refuse_empty_folders(std::span<const StoredEntry> vanished) {
  for (const StoredEntry& entry : vanished) {
    std::error_code error;
    fs::path folder = entry.title;
    while (!fs::exists(folder, error) && folder.has_relative_path()) folder = folder.parent_path();
    if (!fs::is_empty(folder, error)) continue;
    fail(ErrorKind::InvalidInput,
         "{} is empty, as it would be if its disk were not mounted, so nothing is pruned; "
         "`kvgraft rm` of that folder removes its documents",
         folder.string());
  }
}

}  // namespace kvgraft::knowledge::documents
