#pragma once

#include <span>
#include <vector>

#include "documents/walk.h"
#include "library/session.h"

namespace kvgraft::knowledge::documents {

/// The documents that this store added from the walked folders, and whose files are gone. Another
/// store's are for that store to judge: its files need never have been here.
std::vector<StoredEntry> vanished_documents(Session& session, const Walk& walked);

/// Throws InvalidInput if one of them lay under a folder that is now empty, as the mount point of a
/// disk is while the disk is away.
void refuse_empty_folders(std::span<const StoredEntry> vanished);

/// Whether this store added the document from a file that now has other bytes.
bool has_changed_on_disk(Library& library, const StoredEntry& entry);

/// A sentence that says so, or that the file is gone. Empty if it is as it was.
std::string caution_about(Library& library, const StoredEntry& entry);

}  // namespace kvgraft::knowledge::documents
