#include "store/repair.h"

#include <algorithm>
#include <map>

#include "base/cancel.h"
#include "base/error.h"
#include "base/progress.h"

namespace kvgraft::store {
namespace {

namespace fs = std::filesystem;

/// Why the catalog cannot be trusted, or nothing.
std::optional<std::string> catalog_flaw(const StoreOptions& options) {
  try {
    Disk disk(options.dir, options.budget);
    Catalog& catalog = disk.catalog();
    const sqlite::Transaction snapshot(catalog.database(), sqlite::Transaction::Mode::Read);
    const std::vector<std::string> problems = catalog.database().problems();
    if (!problems.empty()) return problems.front();
    for (const BlockId& id : catalog.ids()) {
      const std::optional<BlockRecord> record = catalog.get(id);
      if (!record) return "its index has lost a block";
      if (record->start > 0 && !catalog.get(record->parent)) return "a block has lost its parent";
    }
    return std::nullopt;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Corrupt) throw;
    const std::string_view message = error.what();
    return std::string(message.substr(0, message.rfind(';')));  // Less the advice to run this.
  }
}

void remove_database(const fs::path& file) {
  for (const char* suffix : {"", "-wal", "-shm"}) remove_file(file.string() + suffix);
}

void index_blocks(const Paths& paths, Catalog catalog) {
  std::multimap<size_t, BlockHeader> by_start;
  for (const fs::path& file : list_dir(paths.blocks())) {
    const std::optional<BlockId> id = Paths::id_of(file);
    if (!id) continue;
    try {
      const BlockHeader header = BlockFile(file, *id).header();
      by_start.emplace(header.start, header);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Corrupt) throw;  // Otherwise it is now a stray.
    }
  }
  sqlite::Transaction transaction(catalog.database());
  for (const auto& [start, header] : by_start) {
    if (catalog.has_parent_of(header)) catalog.put(header, /*owners_lost=*/true);
  }
  transaction.commit();
  catalog.database().scrub();  // The file must be whole without its log.
}

/// In a draft, so that an interruption leaves no catalog that is sound but empty.
void rebuild_catalog(const Paths& paths) {
  File writers = File::open(paths.blocks());
  writers.lock();
  const fs::path draft = paths.draft_catalog();
  remove_database(draft);
  index_blocks(paths, Catalog(draft));
  remove_database(paths.catalog());
  rename_file(draft, paths.catalog());
}

/// What is wrong with a block of the catalog. Nothing if it is sound, or has been evicted.
std::optional<Error> block_flaw(Disk& disk, const BlockId& id) {
  const std::optional<BlockRecord> record = disk.catalog().get(id);
  if (!record) return std::nullopt;
  try {
    if (BlockRecord::of(disk.open(id).read().header()) == *record) return std::nullopt;
    return Error(ErrorKind::Corrupt, "it differs from its record in the catalog");
  } catch (const Error& error) {
    return error.kind() == ErrorKind::NotFound ? Error(error.kind(), "its file is missing") : error;
  }
}

}  // namespace

CheckReport check_state(const StoreOptions& options, const std::stop_token& cancel) {
  CheckReport report;
  if (const std::optional<std::string> flaw = catalog_flaw(options)) {
    rebuild_catalog(Paths(options.dir));
    report.problems.push_back({"rebuilt the catalog of state from the blocks: " + *flaw, true});
  }

  Disk disk(options.dir, options.budget);
  if (const Freed strays = remove_strays(disk); strays.blocks > 0) {
    report.problems.push_back(
        {fmt::format("removed {} files that the catalog does not know", strays.blocks), true});
  }
  const std::vector<BlockId> ids = disk.catalog().ids();
  Progress progress("checking state", ids.size());
  for (const BlockId& id : ids) {
    throw_if_cancelled(cancel);
    std::optional<Error> flaw = block_flaw(disk, id);
    if (flaw) {  // Unless a writer was just replacing or evicting it.
      const File writers = disk.lock();
      flaw = block_flaw(disk, id);
    }
    if (flaw && is_loss(*flaw)) {
      report.problems.push_back(remove_damaged(disk, id, flaw->what()));
    } else if (flaw) {
      report.problems.push_back(
          {fmt::format("{}; if that lasts, delete the file and check again", flaw->what()), false});
    }
    progress.set(++report.blocks);
  }

  sqlite::Transaction transaction(disk.catalog().database());
  if (!disk.catalog().recount()) report.problems.push_back({"corrected the catalog's sums", true});
  transaction.commit();
  return report;
}

Problem remove_damaged(Disk& disk, const BlockId& id, std::string_view why) {
  const uint64_t descendants = std::max<uint64_t>(disk.remove_damaged(id), 1) - 1;
  return {fmt::format("block {:.12} is damaged ({}); removed it{}", to_hex(id), why,
                      descendants > 0 ? fmt::format(" and {} after it", descendants) : ""),
          true};
}

Freed remove_strays(Disk& disk) {
  const File writers = disk.lock();
  remove_file(disk.paths().incoming());
  remove_database(disk.paths().draft_catalog());
  Freed freed;
  for (const fs::path& file : list_dir(disk.paths().blocks())) {
    const std::optional<BlockId> id = Paths::id_of(file);
    std::error_code ignored;
    if ((id && disk.catalog().get(*id)) || fs::is_directory(file, ignored)) continue;
    freed.bytes += size_of_file(file).value_or(0);
    ++freed.blocks;
    remove_file(file);
  }
  return freed;
}

}  // namespace kvgraft::store
