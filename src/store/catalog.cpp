#include "store/catalog.h"

#include <algorithm>
#include <chrono>

#include "base/error.h"
#include "store/block_file.h"

namespace kvgraft::store {
namespace {

// Every character of a CREATE statement is part of the format.
//
// Pages of 8 KiB hold a full block's key in `blocks_by_tokens` without overflow. The triggers keep
// eviction and `totals` free of scans. A lookup touches only the last block of its chain: that
// time passes to the parent when the block goes.
constexpr std::string_view kSchema = R"sql(
PRAGMA page_size = 8192;
PRAGMA auto_vacuum = FULL;

CREATE TABLE blocks (
  number INTEGER PRIMARY KEY,
  id BLOB NOT NULL UNIQUE,
  parent BLOB NOT NULL,
  model BLOB NOT NULL,
  tenant BLOB NOT NULL,
  start INTEGER NOT NULL,
  has_snapshot INTEGER NOT NULL,
  bytes INTEGER NOT NULL,
  used INTEGER NOT NULL,
  owners_lost INTEGER NOT NULL,
  children INTEGER NOT NULL DEFAULT 0,
  owned INTEGER NOT NULL DEFAULT 0,
  tokens BLOB NOT NULL);
CREATE INDEX blocks_by_tokens ON blocks (parent, tokens);
CREATE INDEX leaves ON blocks (owned, used) WHERE children = 0;

CREATE TABLE claims (
  block INTEGER NOT NULL REFERENCES blocks ON DELETE CASCADE,
  owner TEXT NOT NULL,
  PRIMARY KEY (block, owner)) WITHOUT ROWID;
CREATE INDEX claims_by_owner ON claims (owner);

CREATE TABLE models (id BLOB PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE loose (id BLOB PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE disowned (id BLOB PRIMARY KEY, tenant BLOB NOT NULL) WITHOUT ROWID;
CREATE TABLE counters (name TEXT PRIMARY KEY, value INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE totals (blocks INTEGER, bytes INTEGER, owned_bytes INTEGER);
INSERT INTO totals VALUES (0, 0, 0);

CREATE TRIGGER block_added AFTER INSERT ON blocks BEGIN
  UPDATE totals SET blocks = blocks + 1, bytes = bytes + new.bytes;
  UPDATE blocks SET children = children + 1 WHERE id = new.parent;
  DELETE FROM disowned WHERE id = new.id;
END;
CREATE TRIGGER block_changed AFTER UPDATE OF bytes, owned ON blocks BEGIN
  UPDATE totals SET bytes = bytes + new.bytes - old.bytes,
    owned_bytes = owned_bytes + new.owned * new.bytes - old.owned * old.bytes;
END;
CREATE TRIGGER block_erased AFTER DELETE ON blocks BEGIN
  UPDATE totals SET blocks = blocks - 1, bytes = bytes - old.bytes,
    owned_bytes = owned_bytes - old.owned * old.bytes;
  UPDATE blocks SET children = children - 1, used = max(used, old.used) WHERE id = old.parent;
  INSERT OR IGNORE INTO loose VALUES (old.id);
END;
CREATE TRIGGER claim_added AFTER INSERT ON claims BEGIN
  UPDATE blocks SET owned = model IN models WHERE number = new.block;
END;
CREATE TRIGGER claim_erased AFTER DELETE ON claims BEGIN
  UPDATE blocks SET owned = owned AND EXISTS (SELECT 1 FROM claims WHERE block = number)
    WHERE number = old.block;
END;
)sql";

// See thinning.h. From format 2 on, `blocks.has_snapshot` is an Extent.
constexpr std::string_view kFormat2 = R"sql(
CREATE TABLE windows (
  model BLOB PRIMARY KEY, tokens INTEGER NOT NULL, sliding TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE thinnable (
  block INTEGER PRIMARY KEY REFERENCES blocks ON DELETE CASCADE,
  needed INTEGER NOT NULL DEFAULT 0,
  grafted INTEGER NOT NULL DEFAULT 0);
CREATE INDEX unexamined ON thinnable (block) WHERE needed = 0;
INSERT INTO thinnable (block) SELECT number FROM blocks WHERE has_snapshot;
)sql";

// See quotes.h.
constexpr std::string_view kFormat3 = R"sql(
CREATE TABLE texts (
  block INTEGER PRIMARY KEY REFERENCES blocks ON DELETE CASCADE, text BLOB NOT NULL);
)sql";

// See replies.h.
constexpr std::string_view kFormat4 = R"sql(
CREATE TABLE replies (
  number INTEGER PRIMARY KEY,
  id BLOB NOT NULL UNIQUE,
  root BLOB NOT NULL,
  tenant BLOB NOT NULL,
  tokens BLOB NOT NULL);
)sql";
constexpr int kSchemaStatements = 20;  // Those that start with CREATE.

int64_t us_since_1970(Moment moment) {
  return std::chrono::duration_cast<std::chrono::microseconds>(moment.time_since_epoch()).count();
}

int64_t now_us() { return us_since_1970(Moment::clock::now()); }

/// The counter that holds the time of the last erasure.
std::string erasure_of(const std::optional<Digest>& tenant) {
  return "erased_us" + (tenant ? " " + to_hex(*tenant) : "");
}

[[noreturn]] void malformed() {
  fail(ErrorKind::Corrupt, "the catalog of state is damaged; run `kvgraft check` to rebuild it");
}

Digest digest_at(const sqlite::Statement& row, int column) {
  Digest digest;
  const ByteView bytes = row.blob(column);
  if (bytes.size() != digest.size()) malformed();
  std::ranges::copy(bytes, digest.begin());
  return digest;
}

std::vector<BlockId> all_ids(sqlite::Statement rows) {
  std::vector<BlockId> ids;
  while (rows.step()) ids.push_back(digest_at(rows, 0));
  return ids;
}

template <class... Args>
std::optional<BlockRecord> first_record(sqlite::Database& database, std::string_view condition,
                                        const Args&... args) {
  sqlite::Statement row = database.query(
      fmt::format("SELECT id, parent, model, start, has_snapshot, bytes, tokens FROM blocks "
                  "WHERE {} LIMIT 1",
                  condition),
      args...);
  if (!row.step()) return std::nullopt;
  const ByteView tokens = row.blob(6);
  BlockRecord record{.id = digest_at(row, 0),
                     .parent = digest_at(row, 1),
                     .model = digest_at(row, 2),
                     .start = static_cast<size_t>(row.integer(3)),
                     .tokens = std::vector<Token>(tokens.size() / sizeof(Token)),
                     .extent = static_cast<Extent>(row.integer(4)),
                     .bytes = static_cast<uint64_t>(row.integer(5))};
  if (tokens.empty() || tokens.size() % sizeof(Token) != 0) malformed();
  std::ranges::copy(tokens, std::as_writable_bytes(std::span(record.tokens)).begin());
  // SQLite has no checksums, and a record with other tokens would graft another prompt's state.
  if (block_id(record.parent, record.tokens) != record.id) malformed();
  return record;
}

}  // namespace

BlockRecord BlockRecord::of(const BlockHeader& header) {
  return {.id = header.id(),
          .parent = header.parent,
          .model = header.scope.model,
          .start = header.start,
          .tokens = header.tokens,
          .extent = header.extent(),
          .bytes = footprint(encoded_size(header))};
}

// The log is emptied after the transaction that takes it past `checkpoint_pages_`, so the rest of
// its room is for that transaction, and for the log's index.
Catalog::Catalog(const std::filesystem::path& path, uint64_t log_bytes)
    : database_(path, {.application_id = 0x4b564743,  // "KVGC"
                       .sql = std::string(kSchema),
                       .migrations = {{.format = 2, .sql = std::string(kFormat2)},
                                      {.format = 3, .sql = std::string(kFormat3)},
                                      {.format = 4, .sql = std::string(kFormat4)}},
                       .durable = false,
                       .cure = "run `kvgraft check` to rebuild it"}),
      checkpoint_pages_(
          std::max<int64_t>(1, static_cast<int64_t>(log_bytes) / kCatalogPage / 2 - 16)) {
  database_.migrate();
  database_.execute(fmt::format("PRAGMA wal_autocheckpoint = {}; PRAGMA journal_size_limit = {}",
                                checkpoint_pages_, log_bytes * 3 / 4));
  // A flipped bit in the stored schema may still parse, and would then pass SQLite's own checks.
  const int64_t intact =
      database_.integer("SELECT count(*) FROM sqlite_schema WHERE instr(? || ? || ? || ?, sql) > 0",
                        kSchema, kFormat2, kFormat3, kFormat4);
  if (intact != kSchemaStatements) malformed();
}

std::optional<BlockRecord> Catalog::get(const BlockId& id) {
  return first_record(database_, "id = ?", id);
}

bool Catalog::has_parent_of(const BlockHeader& header) {
  if (header.start == 0) return true;
  const std::optional<BlockRecord> parent = get(header.parent);
  return parent && parent->end() == header.start;
}

std::optional<BlockRecord> Catalog::child_before(const BlockId& parent,
                                                 std::span<const Token> tokens) {
  return first_record(database_, "parent = ? AND tokens <= ? ORDER BY tokens DESC", parent,
                      std::as_bytes(tokens));
}

std::optional<BlockRecord> Catalog::child_after(const BlockId& parent,
                                                std::span<const Token> tokens) {
  return first_record(database_, "parent = ? AND tokens > ? ORDER BY tokens", parent,
                      std::as_bytes(tokens));
}

std::vector<BlockId> Catalog::ids(const std::optional<Digest>& tenant) {
  return all_ids(database_.query(
      "SELECT id FROM blocks WHERE ?1 IS NULL OR tenant = ?1 ORDER BY start, id", tenant));
}

void Catalog::put(const BlockHeader& header, bool owners_lost) {
  sqlite::Transaction transaction(database_);
  const BlockRecord record = BlockRecord::of(header);
  database_.run(
      "INSERT INTO blocks (id, parent, model, tenant, start, has_snapshot, bytes, used, "
      "owners_lost, tokens) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10) "
      "ON CONFLICT (id) DO UPDATE SET model = ?3, start = ?5, has_snapshot = ?6, bytes = ?7",
      record.id, record.parent, record.model, header.scope.tenant, record.start,
      static_cast<int>(record.extent), record.bytes, now_us(), owners_lost,
      std::as_bytes(std::span(record.tokens)));
  database_.run("DELETE FROM thinnable WHERE block = (SELECT number FROM blocks WHERE id = ?)",
                record.id);
  database_.run(
      "INSERT INTO thinnable (block) SELECT number FROM blocks WHERE id = ? AND (has_snapshot > 0 "
      "OR has_snapshot = 0 AND model IN (SELECT model FROM windows))",
      record.id);
  transaction.commit();
}

void Catalog::touch(const BlockId& id) {
  database_.run("UPDATE blocks SET used = ? WHERE id = ?", now_us(), id);
}

uint64_t Catalog::erase(const BlockId& id) {
  return database_.run(
      "WITH RECURSIVE tree (id) AS (SELECT ? UNION SELECT blocks.id FROM tree JOIN blocks "
      "ON blocks.parent = tree.id) DELETE FROM blocks WHERE id IN tree",
      id);
}

std::optional<BlockId> Catalog::victim(bool even_owned,
                                       const std::function<bool(const BlockId&)>& accept) {
  sqlite::Statement rows = database_.query(
      "SELECT id FROM blocks WHERE children = 0 AND owned <= ? ORDER BY owned, used", even_owned);
  while (rows.step()) {
    if (const BlockId id = digest_at(rows, 0); accept(id)) return id;
  }
  return std::nullopt;
}

void Catalog::use(const Digest& model) {
  if (uses(model)) return;
  sqlite::Transaction transaction(database_);
  database_.run("INSERT OR IGNORE INTO models VALUES (?)", model);
  database_.run(
      "UPDATE blocks SET owned = 1 WHERE number IN (SELECT block FROM claims) AND model = ?",
      model);
  transaction.commit();
}

bool Catalog::uses(const Digest& model) {
  return database_.integer("SELECT ? IN models", model) != 0;
}

void Catalog::claim(const Claim& claim) {
  database_.run("INSERT OR IGNORE INTO claims SELECT number, ? FROM blocks WHERE id = ?",
                claim.owner, claim.block);
}

std::vector<Claim> Catalog::claims(const Digest& tenant) {
  std::vector<Claim> claims;
  sqlite::Statement rows = database_.query(
      "SELECT id, owner FROM claims JOIN blocks ON number = block WHERE tenant = ? ORDER BY 1, 2",
      tenant);
  while (rows.step()) claims.push_back({digest_at(rows, 0), rows.text(1)});
  return claims;
}

std::vector<Claim> Catalog::claims_on(const BlockId& id) {
  std::vector<Claim> claims;
  sqlite::Statement rows =
      database_.query("SELECT owner FROM claims JOIN blocks ON number = block WHERE id = ?", id);
  while (rows.step()) claims.push_back({id, rows.text(0)});
  return claims;
}

void Catalog::disown(const Digest& tenant, std::span<const std::string> owners) {
  // A block whose owners were lost with an earlier catalog may be anyone's.
  std::vector<BlockId> suspects =
      all_ids(database_.query("SELECT id FROM blocks WHERE owners_lost AND tenant = ?", tenant));
  for (const std::string& owner : owners) {
    for (const BlockId& id : all_ids(database_.query(
             "SELECT id FROM claims JOIN blocks ON number = block WHERE owner = ? AND tenant = ?",
             owner, tenant))) {
      database_.run(
          "DELETE FROM claims WHERE owner = ? AND block = (SELECT number FROM blocks WHERE id = ?)",
          owner, id);
      suspects.push_back(id);
    }
  }
  for (const BlockId& id : suspects) {
    const int64_t unclaimed = database_.integer(
        "SELECT NOT EXISTS (SELECT 1 FROM claims WHERE block = number) FROM blocks WHERE id = ?",
        id);
    if (unclaimed != 0) erase_everywhere(id, tenant);
  }
}

void Catalog::erase_everywhere(const BlockId& id, const Digest& tenant) {
  erase(id);
  database_.run("INSERT OR IGNORE INTO disowned VALUES (?, ?)", id, tenant);
}

void Catalog::note_erasure(const std::optional<Digest>& tenant) {
  database_.run("INSERT OR REPLACE INTO counters VALUES (?, ?)", erasure_of(tenant), now_us());
}

// A time that lies ahead is of a clock that has been set back, and would keep all state out.
bool Catalog::erased_since(Moment begun, const std::optional<Digest>& tenant) {
  const auto erased = static_cast<int64_t>(counter(erasure_of(tenant)));
  return us_since_1970(begun) <= erased && erased <= now_us();
}

void Catalog::note_text(const BlockId& id, std::string_view text) {
  database_.run("INSERT OR IGNORE INTO texts SELECT number, ? FROM blocks WHERE id = ?",
                bytes_of(text), id);
}

std::map<BlockId, PromptText> Catalog::prompt_texts(const Digest& tenant) {
  std::map<BlockId, PromptText> texts;
  sqlite::Statement rows = database_.query(
      "SELECT id, parent, text FROM blocks LEFT JOIN texts ON block = number "
      "WHERE tenant = ? AND number NOT IN (SELECT block FROM claims)",
      tenant);
  while (rows.step()) {
    PromptText& prompt = texts[digest_at(rows, 0)];
    prompt.parent = digest_at(rows, 1);
    if (!rows.is_null(2)) prompt.text = rows.text(2);
  }
  return texts;
}

std::vector<BlockId> Catalog::disowned(const Digest& tenant) {
  return all_ids(database_.query("SELECT id FROM disowned WHERE tenant = ?", tenant));
}

void Catalog::forget_disowned(const BlockId& id) {
  database_.run("DELETE FROM disowned WHERE id = ?", id);
}

void Catalog::add_loose(const BlockId& id) {
  database_.run("INSERT OR IGNORE INTO loose VALUES (?)", id);
}

std::vector<BlockId> Catalog::loose() { return all_ids(database_.query("SELECT id FROM loose")); }

void Catalog::clear_loose() { database_.run("DELETE FROM loose"); }

Totals Catalog::totals() {
  const int64_t pages =
      database_.integer("PRAGMA page_count") - database_.integer("PRAGMA freelist_count");
  sqlite::Statement row = database_.query("SELECT blocks, bytes, owned_bytes FROM totals");
  if (!row.step()) malformed();
  return {.blocks = static_cast<uint64_t>(row.integer(0)),
          .block_bytes = static_cast<uint64_t>(row.integer(1)),
          .owned_bytes = static_cast<uint64_t>(row.integer(2)),
          .catalog_bytes = static_cast<uint64_t>(pages * kCatalogPage)};
}

bool Catalog::recount() {
  const auto correct = [this](std::string_view table, std::string_view columns,
                              std::string_view truth) {
    return database_.run(fmt::format("UPDATE {0} SET ({1}) = ({2}) WHERE ({1}) IS NOT ({2})", table,
                                     columns, truth));
  };
  int64_t wrong =
      correct("blocks", "children, owned",
              "SELECT count(*), blocks.model IN models AND EXISTS (SELECT 1 FROM claims "
              "WHERE block = blocks.number) FROM blocks AS child "
              "WHERE child.parent = blocks.id");
  wrong += correct("totals", "blocks, bytes, owned_bytes",
                   "SELECT count(*), ifnull(sum(b.bytes), 0), ifnull(sum(b.owned * b.bytes), 0) "
                   "FROM blocks AS b");
  return wrong == 0;
}

void Catalog::count(std::string_view name, uint64_t amount) {
  database_.run("INSERT INTO counters VALUES (?1, ?2) ON CONFLICT DO UPDATE SET value = value + ?2",
                name, amount);
}

uint64_t Catalog::counter(std::string_view name) {
  return database_.integer("SELECT value FROM counters WHERE name = ?", name);
}

}  // namespace kvgraft::store
