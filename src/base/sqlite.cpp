#include "base/sqlite.h"

#include <sqlite3.h>

#include <cerrno>

#include "base/error.h"
#include "base/file.h"

namespace kvgraft::sqlite {
namespace {

namespace fs = std::filesystem;

constexpr int kBusyTimeoutMs = 60'000;

/// Follows the system's own file object in memory, and puts the fault seam before its methods.
struct SeamMethods : sqlite3_io_methods {
  const sqlite3_io_methods* real;
};

template <auto Method, IoCall Call, int Failure, class... Args>
int through_seam(sqlite3_file* file, Args... args) {
  const int error = FaultInjector::fault(Call);
  if (error != 0) return error == ENOSPC ? SQLITE_FULL : Failure;
  return (static_cast<const SeamMethods*>(file->pMethods)->real->*Method)(file, args...);
}

sqlite3_vfs* system_vfs() {
  static sqlite3_vfs* const vfs = sqlite3_vfs_find(nullptr);
  return vfs;
}

int open_through_seam(sqlite3_vfs* /*seam*/, const char* name, sqlite3_file* file, int flags,
                      int* granted) {
  using Io = sqlite3_io_methods;
  file->pMethods = nullptr;
  if (FaultInjector::fault(IoCall::Open) != 0) return SQLITE_CANTOPEN;
  const int code = system_vfs()->xOpen(system_vfs(), name, file, flags, granted);
  if (file->pMethods == nullptr) return code;

  void* tail = reinterpret_cast<std::byte*>(file) + system_vfs()->szOsFile;
  auto* methods = new (tail) SeamMethods{*file->pMethods, file->pMethods};
  methods->xRead = through_seam<&Io::xRead, IoCall::Read, SQLITE_IOERR_READ>;
  methods->xWrite = through_seam<&Io::xWrite, IoCall::Write, SQLITE_IOERR_WRITE>;
  methods->xSync = through_seam<&Io::xSync, IoCall::Sync, SQLITE_IOERR_FSYNC>;
  methods->xTruncate = through_seam<&Io::xTruncate, IoCall::Truncate, SQLITE_IOERR_TRUNCATE>;
  file->pMethods = methods;
  return code;
}

/// The name of a VFS that is the system's, behind the fault seam.
const char* seam_vfs() {
  static sqlite3_vfs vfs = *system_vfs();
  [[maybe_unused]] static const int registered = [] {
    vfs.zName = "kvgraft";
    vfs.szOsFile += sizeof(SeamMethods);
    vfs.xOpen = open_through_seam;
    return sqlite3_vfs_register(&vfs, 0);
  }();
  return vfs.zName;
}

}  // namespace

Statement::~Statement() {
  if (!handle_) return;
  sqlite3_reset(handle_.get());
  sqlite3_clear_bindings(handle_.get());
  const char* sql = sqlite3_sql(handle_.get());
  database_->idle_.try_emplace(sql, std::move(handle_));
}

bool Statement::step() {
  const int code = sqlite3_step(handle_.get());
  if (code != SQLITE_ROW && code != SQLITE_DONE) database_->require(code);
  return code == SQLITE_ROW;
}

bool Statement::is_null(int column) const {
  return sqlite3_column_type(handle_.get(), column) == SQLITE_NULL;
}

int64_t Statement::integer(int column) const { return sqlite3_column_int64(handle_.get(), column); }

double Statement::real(int column) const { return sqlite3_column_double(handle_.get(), column); }

std::string Statement::text(int column) const { return std::string(text_of(blob(column))); }

ByteView Statement::blob(int column) const {
  const auto* data = static_cast<const std::byte*>(sqlite3_column_blob(handle_.get(), column));
  return {data, static_cast<size_t>(sqlite3_column_bytes(handle_.get(), column))};
}

void Statement::bind(int index, std::nullopt_t) {
  database_->require(sqlite3_bind_null(handle_.get(), index));
}

void Statement::bind(int index, int64_t value) {
  database_->require(sqlite3_bind_int64(handle_.get(), index, value));
}

void Statement::bind(int index, double value) {
  database_->require(sqlite3_bind_double(handle_.get(), index, value));
}

// In both of these, a null pointer would bind NULL instead of an empty value.
void Statement::bind(int index, std::string_view text) {
  database_->require(sqlite3_bind_text64(handle_.get(), index, text.empty() ? "" : text.data(),
                                         text.size(), SQLITE_TRANSIENT, SQLITE_UTF8));
}

void Statement::bind(int index, ByteView blob) {
  database_->require(blob.empty() ? sqlite3_bind_zeroblob(handle_.get(), index, 0)
                                  : sqlite3_bind_blob64(handle_.get(), index, blob.data(),
                                                        blob.size(), SQLITE_TRANSIENT));
}

Database::Database(fs::path path, const Schema& schema)
    : path_(std::move(path)), cure_(schema.cure), handle_(nullptr, sqlite3_close_v2) {
  if (!size_of_file(path_)) create(schema);
  // SQLite would take an empty file for a new database, and delete the log beside it.
  if (size_of_file(path_) == 0) require(SQLITE_NOTADB);
  connect(path_);
  const int64_t version = integer("PRAGMA user_version");
  if (integer("PRAGMA application_id") != schema.application_id) require(SQLITE_NOTADB);
  if (version > schema.version) {
    fail(ErrorKind::Unavailable,
         "{} has format {}, and this release reads up to {}; upgrade kvgraft", path_.string(),
         version, schema.version);
  }
  execute("PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY");
  execute(schema.durable ? "PRAGMA synchronous = FULL" : "PRAGMA synchronous = NORMAL");
}

Database::~Database() = default;

void Database::connect(const fs::path& path) {
  sqlite3* opened = nullptr;
  // An absolute path cannot be taken for a URI.
  const int code =
      sqlite3_open_v2(fs::absolute(path).c_str(), &opened, SQLITE_OPEN_READWRITE, seam_vfs());
  handle_.reset(opened);
  require(code);
  sqlite3_busy_timeout(opened, kBusyTimeoutMs);
}

void Database::create(const Schema& schema) {
  const fs::path folder = fs::absolute(path_).parent_path();
  create_private_dir(folder);
  File creators = File::open(folder);
  creators.lock();
  if (size_of_file(path_)) return;
  if (size_of_file(path_.string() + "-wal") > 0) {
    fail(ErrorKind::Corrupt, "{} is missing, though its log is there; {}", path_.string(), cure_);
  }

  const fs::path draft = path_.string() + ".new";
  remove_file(draft);
  File file = File::create(draft);
  connect(draft);
  execute("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF");
  execute(schema.sql);
  execute(fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}", schema.application_id,
                      schema.version));
  execute("PRAGMA journal_mode = WAL");
  handle_.reset();
  file.sync();
  rename_file(draft, path_);
  creators.sync();
  if (schema.durable) sync_parent(folder);
}

Statement Database::prepare(std::string_view sql) {
  if (const auto idle = idle_.find(sql); idle != idle_.end()) {
    return {*this, std::move(idle_.extract(idle).mapped())};
  }
  sqlite3_stmt* prepared = nullptr;
  require(
      sqlite3_prepare_v2(handle(), sql.data(), static_cast<int>(sql.size()), &prepared, nullptr));
  return {*this, Statement::Handle(prepared, sqlite3_finalize)};
}

int64_t Database::finish(Statement statement) {
  while (statement.step()) {
  }
  return sqlite3_changes64(handle());
}

void Database::execute(std::string_view script) {
  require(sqlite3_exec(handle(), std::string(script).c_str(), nullptr, nullptr, nullptr));
}

int64_t Database::last_insert_id() const { return sqlite3_last_insert_rowid(handle()); }

bool Database::scrub() { return integer("PRAGMA wal_checkpoint(TRUNCATE)") == 0; }

std::vector<std::string> Database::problems() {
  std::vector<std::string> found;
  for (Statement rows = query("SELECT replace(integrity_check, char(10), ' ') "
                              "FROM pragma_integrity_check WHERE integrity_check != 'ok'");
       rows.step();) {
    found.push_back(rows.text(0));
  }
  for (Statement rows = query("PRAGMA foreign_key_check"); rows.step();) {
    found.push_back(fmt::format("a row of {} has no row in {}", rows.text(0), rows.text(2)));
  }
  return found;
}

void Database::require(int code) const {
  if (code == SQLITE_OK) return;
  const bool explained = handle_ && sqlite3_errcode(handle()) == code;
  const char* cause = explained ? sqlite3_errmsg(handle()) : sqlite3_errstr(code);
  if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB) {
    fail(ErrorKind::Corrupt, "{} is damaged ({}); {}", path_.string(), cause, cure_);
  }
  fail(code == SQLITE_BUSY ? ErrorKind::Busy : ErrorKind::Io, "cannot use {}: {}", path_.string(),
       cause);
}

Transaction::Transaction(Database& database, Mode mode)
    : database_(database), nested_(sqlite3_get_autocommit(database.handle()) == 0) {
  const char* begin = mode == Mode::Write ? "BEGIN IMMEDIATE" : "BEGIN";
  database_.run(nested_ ? "SAVEPOINT nested" : begin);
}

Transaction::~Transaction() {
  if (committed_) return;
  // This fails only where SQLite has rolled back already.
  sqlite3_exec(database_.handle(), nested_ ? "ROLLBACK TO nested; RELEASE nested" : "ROLLBACK",
               nullptr, nullptr, nullptr);
}

void Transaction::commit() {
  database_.run(nested_ ? "RELEASE nested" : "COMMIT");
  committed_ = true;
}

}  // namespace kvgraft::sqlite
