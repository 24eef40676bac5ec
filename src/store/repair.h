#pragma once

#include <cstdint>
#include <stop_token>

#include "kvgraft/options.h"
#include "kvgraft/store.h"
#include "store/disk.h"

namespace kvgraft::store {

/// Reads every block and the whole catalog. Removes blocks that are damaged, with those that
/// descend from them, and rebuilds a damaged or missing catalog from the blocks. A block that
/// merely cannot be read is reported and left, as is all damage in a store that cannot be written.
CheckReport check_state(const StoreOptions& options, const std::stop_token& cancel = {});

/// Disk::remove_damaged, with its report.
Problem remove_damaged(Disk& disk, const BlockId& id, std::string_view why);

/// If the disk is too full for the databases to be written, evicts enough to make room for that.
Freed relieve_full_disk(const StoreOptions& options);

/// Removes the files among the blocks that the catalog does not know.
Freed remove_strays(Disk& disk);

}  // namespace kvgraft::store
