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
  catalog.database().require_writable();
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
  create_private_dir(paths.blocks());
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
    try {
      rebuild_catalog(Paths(options.dir));
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Io) throw;
      return {.problems = {{fmt::format("{}, and {}", *flaw, error.what()), false}}};
    }
    report.problems.push_back({"rebuilt the catalog of state from the blocks: " + *flaw, true});
  }

  Disk disk(options.dir, options.budget);
  const bool writable = disk.catalog().database().is_writable();
  if (const Freed strays = writable ? remove_strays(disk) : Freed(); strays.blocks > 0) {
    report.problems.push_back(
        {fmt::format("removed {} files that the catalog does not know", strays.blocks), true});
  }
  const std::vector<BlockId> ids = disk.catalog().ids();
  Progress progress("checking state", ids.size());
  for (const BlockId& id : ids) {
    throw_if_cancelled(cancel);
    std::optional<Error> flaw = block_flaw(disk, id);
    if (flaw && writable) {  // Unless a writer was just replacing or evicting it.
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

  if (!writable) disk.catalog().database().detach();
  sqlite::Transaction transaction(disk.catalog().database());
  if (!disk.catalog().recount())
    report.problems.push_back({"the catalog's sums were off", writable});
  transaction.commit();
  return report;
}

Problem remove_damaged(Disk& disk, const BlockId& id, std::string_view why) {
  if (!disk.catalog().database().is_writable()) {
    return {fmt::format("block {:.12} is damaged ({})", to_hex(id), why), false};
  }
  const uint64_t descendants = std::max<uint64_t>(disk.remove_damaged(id), 1) - 1;
  return {fmt::format("block {:.12} is damaged ({}); removed it{}", to_hex(id), why,
                      descendants > 0 ? fmt::format(" and {} after it", descendants) : ""),
          true};
}

// The catalog cannot record an eviction without space for its log. So the victims are chosen on a
// copy in memory, and their files go first. A kill in between leaves blocks that count as damaged.
Freed relieve_full_disk(const StoreOptions& options) {
  constexpr uint64_t kWorkingRoom = uint64_t{1} << 20;
  const Paths paths(options.dir);
  std::vector<BlockId> victims;
  Freed freed;
  {
    Disk disk(options.dir, options.budget);
    Catalog& catalog = disk.catalog();
    std::error_code unknown;
    if (catalog.database().is_writable() &&
        fs::space(options.dir, unknown).available >= kWorkingRoom) {
      return {};
    }
    if (size_of_file(paths.catalog())) require_writable(paths.catalog());
    catalog.database().detach();
    const auto is_idle = [&](const BlockId& id) {
      return !size_of_file(paths.block(id)) ||
             File::open(paths.block(id)).try_lock(File::Lock::Exclusive);
    };
    while (freed.bytes < kWorkingRoom) {
      const std::optional<BlockId> victim = catalog.victim(/*even_owned=*/true, is_idle);
      if (!victim) break;
      freed.bytes += footprint(size_of_file(paths.block(*victim)).value_or(0));
      remove_file(paths.block(*victim));
      freed.blocks += catalog.erase(*victim);
      victims.push_back(*victim);
    }
    if (!catalog.database().is_writable() && catalog.totals().blocks == 0) {
      freed.bytes += size_of_file(paths.catalog()).value_or(0);  // Nothing else is left to give.
      std::error_code error;
      fs::remove_all(paths.blocks().parent_path(), error);
      if (!error) return freed;
    }
  }
  Disk disk(options.dir, options.budget);
  for (const BlockId& id : victims) disk.catalog().count(counter::kEvictedBlocks, disk.remove(id));
  return freed;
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
