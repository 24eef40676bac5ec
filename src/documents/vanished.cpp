#include "documents/vanished.h"

#include <map>
#include <ranges>

#include "base/error.h"
#include "base/text.h"
#include "documents/documents.h"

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
