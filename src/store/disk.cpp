#include "store/disk.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "store/lookup.h"
#include "store/replies.h"
#include "store/settings.h"

namespace kvgraft::store {
namespace {

namespace fs = std::filesystem;

/// Some of the budget is kept for the catalog's log, whose size changes from moment to moment.
uint64_t log_share_of(uint64_t budget) {
  constexpr uint64_t kLeast = uint64_t{384} << 10;
  constexpr uint64_t kMost = uint64_t{2} << 20;
  return std::min(std::clamp(budget / 8, kLeast, kMost), budget / 4);
}

fs::path catalog_in(const Paths& paths) {
  // The second look is for a process that created the catalog, and a block, in between.
  if (!size_of_file(paths.catalog()) && !list_dir(paths.blocks()).empty() &&
      !size_of_file(paths.catalog())) {
    fail(ErrorKind::Corrupt, "{} is missing; run `kvgraft check` to rebuild it",
         paths.catalog().string());
  }
  return paths.catalog();
}

std::optional<File> open_if_there(const fs::path& path) {
  try {
    return File::open(path);
  } catch (const Error&) {
    return std::nullopt;  // Whoever reads it next reports that.
  }
}

}  // namespace

std::optional<BlockId> Paths::id_of(const fs::path& file) {
  BlockId id;
  if (file.extension() != ".kvb" || !from_hex(file.stem().string(), id)) return std::nullopt;
  return id;
}

bool is_loss(const Error& error) {
  return error.kind() == ErrorKind::Corrupt || error.kind() == ErrorKind::NotFound;
}

std::optional<Block> read_if_sound(const Paths& paths, const BlockId& id) {
  try {
    return BlockFile(paths.block(id), id).read();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::NotFound) {
      log::warn("left out block {:.12} ({}); run `kvgraft check`", to_hex(id), error.what());
    }
    return std::nullopt;
  }
}

Disk::Disk(const fs::path& store_dir, std::optional<uint64_t> budget)
    : store_dir_(store_dir),
      paths_(store_dir),
      is_budget_given_(budget.has_value()),
      budget_(budget ? *budget : kBudget.read(store_dir).value_or(kDefaultBudget)),
      catalog_(catalog_in(paths_), log_share_of(budget_)) {
  if (!budget && !has_room(0) && !kBudget.read(store_dir))
    budget_ = catalog_.totals().bytes() + log_share_of(budget_);
}

uint64_t Disk::capacity() const { return budget_ - log_share_of(budget_); }

void Disk::remember_budget() try {
  if (is_budget_given_) kBudget.write(store_dir_, budget_);
} catch (const Error& error) {
  log::warn("the store will not remember this budget: {}", error.what());
}

// Only childless blocks are evicted, so a shared lock on the last file of a chain pins all of it.
Match Disk::find(const Query& query) {
  Match match = longest_prefix(query, catalog_);
  while (!match.chain.empty()) {
    const BlockId& last = match.chain.back().id;
    std::optional<File> file = open_if_there(paths_.block(last));
    if ((!file || file->try_lock(File::Lock::Shared)) && catalog_.get(last)) {
      if (file) match.pin = std::make_shared<File>(std::move(*file));
      break;
    }
    shorten(match, match.chain.size() - 1);  // It was being evicted.
  }
  return match;
}

Disk::Outcome Disk::write(const Block& block, std::span<const std::string> owners, bool replace) {
  const BlockRecord record = BlockRecord::of(block.header());
  const File writers = lock();
  if (block.begun && (catalog_.erased_since(*block.begun, block.header().scope.tenant) ||
                      (owners.empty() && catalog_.erased_since(*block.begun)))) {
    return Outcome::Overtaken;
  }
  const std::optional<BlockRecord> present = catalog_.get(record.id);
  const bool wanted = !present || replace || record.extent > present->extent;
  if (wanted) {
    if (!catalog_.has_parent_of(block.header())) return Outcome::NoParent;
    const bool could_fit = record.bytes <= (owners.empty() ? room_beside_knowledge() : capacity());
    if (!could_fit) return Outcome::NoRoom;
    // Thinning a block later takes room for its thinner copy, so that is kept free too.
    const BlockHeader thin = Thinning(catalog_).thinned(block.header());
    const uint64_t spare = thin.extent() < record.extent ? footprint(encoded_size(thin)) : 0;
    make_room(record.bytes + spare, /*even_owned=*/false, &record);
    if (!owners.empty()) make_room(record.bytes, /*even_owned=*/true, &record);
    if (!has_room(record.bytes)) return Outcome::NoRoom;
    // Thinning may have found an ancestor damaged, and removed it.
    if (!catalog_.has_parent_of(block.header())) return Outcome::NoParent;
    publish(block, record.id);
  }

  sqlite::Transaction transaction(catalog_.database());
  if (wanted) catalog_.put(block.header());
  if (block.text) catalog_.note_text(record.id, *block.text);
  catalog_.touch(record.id);
  for (const std::string& owner : owners) catalog_.claim({record.id, owner});
  catalog_.clear_loose();
  transaction.commit();
  return wanted ? Outcome::Written : Outcome::Present;
}

void Disk::write_reply(const Scope& scope, std::span<const Token> tokens, Moment begun) {
  const File writers = lock();
  if (catalog_.erased_since(begun, scope.tenant) || catalog_.erased_since(begun)) return;
  if (!has_room(tokens.size_bytes() + 4 * kCatalogPage)) return;  // Its trees may need new pages.
  sqlite::Transaction transaction(catalog_.database());
  add_reply(catalog_, scope, tokens);
  trim_replies(catalog_, budget_);
  transaction.commit();
}

// No fsync: after a power cut a block may fail its checksum, and is then computed again.
void Disk::publish(const Block& block, const BlockId& id) {
  catalog_.add_loose(id);
  try {
    remove_file(paths_.incoming());
    File file = File::create(paths_.incoming());
    file.write(bytes_of(encode_preface(block)));
    file.write(block.payload());
    rename_file(paths_.incoming(), paths_.block(id));
  } catch (const Error&) {
    remove_file(paths_.incoming());  // A full disk needs the space back now.
    throw;
  }
}

uint64_t Disk::room_beside_knowledge() {
  const Totals totals = catalog_.totals();
  return capacity() - std::min(capacity(), totals.owned_bytes + totals.catalog_bytes);
}

void Disk::make_room(uint64_t bytes, bool even_owned, const BlockRecord* incoming) {
  thin_out(bytes, {.incoming = incoming});
  evict(bytes, /*even_owned=*/false, incoming);
  thin_out(bytes, {.incoming = incoming, .only_ends_resume = true, .even_owned = even_owned});
  if (even_owned) evict(bytes, even_owned, incoming);
}

void Disk::thin_out(uint64_t bytes, const Thinning::Choice& choice) {
  Thinning thinning(catalog_);
  for (int64_t cursor = 0; !has_room(bytes);) {
    const std::optional<BlockId> id = thinning.next(cursor, choice);
    if (!id) return;
    std::optional<File> pin = open_if_there(paths_.block(*id));
    if (pin && !pin->try_lock(File::Lock::Exclusive)) continue;
    try {
      const BlockFile file = open(*id);
      publish(file.read(thinning.thinned(file.header())), *id);
    } catch (const DiskFull&) {
      return;  // Whole blocks can go with no room to spare.
    } catch (const Error& error) {
      if (!is_loss(error)) continue;  // It can still be evicted whole.
      catalog_.erase(*id);
      catalog_.count(counter::kDamagedBlocks);
    }
    sweep();
  }
}

void Disk::evict(uint64_t bytes, bool even_owned, const BlockRecord* incoming) {
  for (bool exhausted = false; !exhausted && !has_room(bytes);) {
    // A victim stays locked until its record is gone, so that no reader pins it meanwhile.
    std::vector<File> locked;
    const auto is_idle = [&](const BlockId& id) {
      if (incoming != nullptr && (id == incoming->id || id == incoming->parent)) return false;
      std::optional<File> file = open_if_there(paths_.block(id));
      if (file && !file->try_lock(File::Lock::Exclusive)) return false;
      if (file) locked.push_back(std::move(*file));
      return true;
    };
    sqlite::Transaction transaction(catalog_.database());
    while (!exhausted && locked.size() < catalog_.batch_size() && !has_room(bytes)) {
      const std::optional<BlockId> victim = catalog_.victim(even_owned, is_idle);
      const uint64_t evicted = victim ? catalog_.erase(*victim) : 0;
      catalog_.count(counter::kEvictedBlocks, evicted);
      exhausted = evicted == 0;
    }
    transaction.commit();
    sweep();
  }
}

void Disk::trim() {
  if (has_room(0)) return;
  const File writers = lock();
  trim_replies(catalog_, budget_);
  make_room(0, true);
}

bool Disk::evict_prompts() {
  const File writers = lock();
  evict(capacity(), false);
  catalog_.note_erasure();
  erase_replies(catalog_);
  return !catalog_.victim(false, [](const BlockId&) { return true; });
}

uint64_t Disk::remove(const BlockId& id) {
  const File writers = lock();
  const uint64_t removed = catalog_.erase(id);
  sweep();
  return removed;
}

uint64_t Disk::remove_damaged(const BlockId& id) {
  const uint64_t removed = remove(id);
  if (removed > 0) catalog_.count(counter::kDamagedBlocks);
  return removed;
}

void Disk::remove_owners(const Digest& tenant, std::span<const std::string> owners,
                         const Quotes& quotes) {
  const File writers = lock();
  sqlite::Transaction transaction(catalog_.database());
  catalog_.disown(tenant, owners);
  const bool has_erased_quotes = erase_quotes(catalog_, tenant, quotes);
  const bool has_erased_replies = erase_replies(catalog_, tenant);
  catalog_.note_erasure(tenant);
  transaction.commit();
  sweep();
  sqlite::Database& database = catalog_.database();
  if (!(has_erased_quotes || has_erased_replies ? database.purge() : database.scrub())) {
    log::warn("another process is reading the catalog; `kvgraft gc` will erase the last traces");
  }
}

File Disk::lock() {
  catalog_.database().require_writable();
  create_private_dir(paths_.blocks());
  File folder = File::open(paths_.blocks());
  folder.lock();
  // Another process may have been given a new budget since this one started.
  if (!is_budget_given_) budget_ = kBudget.read(store_dir_).value_or(budget_);
  sweep();
  return folder;
}

void Disk::sweep() {
  const std::vector<BlockId> loose = catalog_.loose();
  if (loose.empty()) return;
  remove_file(paths_.incoming());
  for (const BlockId& id : loose) {
    if (!catalog_.get(id)) {
      remove_file(paths_.block(id));
      continue;
    }
    try {
      catalog_.put(open(id).header());  // It was being replaced.
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::Io) throw;  // Damage is for the block's next reader to report.
    }
  }
  catalog_.clear_loose();
}

}  // namespace kvgraft::store
