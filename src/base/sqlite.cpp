#include "base/sqlite.h"

#include <mntent.h>
#include <sqlite3.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>

#include "base/error.h"
#include "base/file.h"
#include "base/log.h"

namespace kvgraft::sqlite {
namespace {

namespace fs = std::filesystem;

constexpr int kBusyTimeoutMs = 60'000;
/// Earlier releases can corrupt a file when two connections write and checkpoint at once.
constexpr int kOldestSqlite = 3'051'003;
constexpr std::string_view kNetworkFileSystems =
    " afs beegfs ceph cifs coda fuse.blobfuse2 fuse.ceph-fuse fuse.gcsfuse fuse.glusterfs "
    "fuse.gvfsd-fuse fuse.juicefs fuse.rclone fuse.s3fs fuse.sshfs gfs2 gpfs lustre nfs nfs4 ocfs2 "
    "panfs smb3 wekafs ";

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

/// The type of the file system that holds `path`, which need not exist. Unlike `statfs`, the table
/// of mounts tells one kind of FUSE from another.
std::string file_system_of(const fs::path& path) {
  std::error_code error;
  const fs::path place = fs::weakly_canonical(fs::absolute(path), error);
  const std::unique_ptr<FILE, int (*)(FILE*)> table(setmntent("/proc/self/mounts", "re"),
                                                    endmntent);
  std::string type;
  size_t longest = 0;
  mntent mount{};
  std::array<char, 2 * PATH_MAX> line;
  while (table && getmntent_r(table.get(), &mount, line.data(), line.size()) != nullptr) {
    const fs::path top = mount.mnt_dir;
    if (top.native().size() < longest || std::ranges::mismatch(top, place).in1 != top.end())
      continue;
    longest = top.native().size();
    type = mount.mnt_type;
  }
  return type;
}

/// Connections agree on a write-ahead log through shared memory, which two machines do not have.
void require_local(const fs::path& path) {
  const std::string type = file_system_of(path);
  if (kNetworkFileSystems.find(" " + type + " ") == std::string_view::npos) return;
  fail(ErrorKind::Unavailable,
       "{} is on a network file system ({}), where a database can be corrupted; keep the store on "
       "a local disk, and name it with --store or KVGRAFT_STORE",
       path.string(), type);
}

}  // namespace

std::string uri_of(const fs::path& path) {
  std::string uri = "file://";
  for (const char c : fs::absolute(path).string()) {
    uri += c == '%' || c == '?' || c == '#' ? fmt::format("%{:02x}", c) : std::string(1, c);
  }
  return uri;
}

std::optional<fs::file_time_type> closed_since(const fs::path& path) {
  constexpr std::string_view kMagic = "SQLite format 3";
  constexpr size_t kReadVersionAt = 19;
  constexpr char kWalVersion = 2;
  std::error_code error;
  const std::string target = fs::canonical(path, error);
  if (error) return std::nullopt;
  const fs::file_time_type written = fs::last_write_time(target, error);
  const bool has_log = fs::exists(target + "-wal", error);
  if (has_log && (fs::exists(target + "-shm", error) || !fs::is_empty(target + "-wal", error)))
    return std::nullopt;

  // The header is read through SQLite, for the reason given at `Database::create`.
  sqlite3* opened = nullptr;
  const int code = sqlite3_open_v2(target.c_str(), &opened, SQLITE_OPEN_READONLY, nullptr);
  const std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle(opened, sqlite3_close);
  if (code != SQLITE_OK) return std::nullopt;
  sqlite3_file* file = nullptr;
  sqlite3_file_control(opened, "main", SQLITE_FCNTL_FILE_POINTER, static_cast<void*>(&file));
  std::array<char, kReadVersionAt + 1> header{};
  file->pMethods->xRead(file, header.data(), header.size(), 0);
  const bool uses_wal = std::string_view(header.data(), header.size()).starts_with(kMagic) &&
                        header[kReadVersionAt] == kWalVersion;
  return uses_wal ? std::optional(written) : std::nullopt;
}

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

Database::Database(fs::path path, Schema schema)
    : path_(std::move(path)), schema_(std::move(schema)), handle_(nullptr, sqlite3_close_v2) {
  if (sqlite3_libversion_number() < kOldestSqlite) {
    fail(ErrorKind::Unavailable, "SQLite {} can corrupt a shared store; 3.51.3 or later is needed",
         sqlite3_libversion());
  }
  require_local(path_);
  try {
    if (!size_of_file(path_)) create();
  } catch (const DiskFull& full) {
    connect(":memory:", SQLITE_OPEN_READWRITE);
    fill();
    refuse_writes(full);
    return;
  }
  // SQLite would take an empty file for a new database, and delete the log beside it.
  if (size_of_file(path_) == 0) require(SQLITE_NOTADB);
  try {
    open();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Io) throw;
    open_for_reading(error);
  }
  if (integer("PRAGMA application_id") != schema_.application_id) require(SQLITE_NOTADB);
  format();
}

Database::~Database() = default;

void Database::connect(const std::string& name, int flags) {
  idle_.clear();
  handle_.reset();
  sqlite3* opened = nullptr;
  const int code = sqlite3_open_v2(name.c_str(), &opened, flags | SQLITE_OPEN_URI, seam_vfs());
  handle_.reset(opened);
  require(code);
  sqlite3_busy_timeout(opened, kBusyTimeoutMs);
  // Or a statement that compares an indexed column is compiled again for each new value.
  sqlite3_db_config(opened, SQLITE_DBCONFIG_ENABLE_QPSG, 1, nullptr);
}

void Database::configure() {
  execute("PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY");
  execute(schema_.durable ? "PRAGMA synchronous = FULL" : "PRAGMA synchronous = NORMAL");
}

void Database::fill() {
  execute(schema_.sql);
  for (const Migration<>& step : schema_.migrations) execute(step.sql);
  execute(fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}",
                      schema_.application_id, schema_.format()));
}

// Only SQLite ever opens the file: closing a descriptor of our own would drop the locks that all
// connections in this process hold on it.
void Database::create() {
  const fs::path folder = fs::absolute(path_).parent_path();
  create_private_dir(folder);
  File creators = File::open(folder);
  creators.lock();
  if (size_of_file(path_)) return;
  if (size_of_file(path_.string() + "-wal") > 0) {
    fail(ErrorKind::Corrupt, "{} is missing, though its log is there; {}", path_.string(),
         schema_.cure);
  }

  const fs::path draft = path_.string() + ".new";
  kvgraft::require_writable(folder);
  remove_file(draft);
  connect(uri_of(draft), SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE);
  make_private(draft);
  execute("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF");
  fill();
  execute("PRAGMA synchronous = FULL; PRAGMA journal_mode = WAL");  // This commit syncs it all.
  handle_.reset();
  rename_file(draft, path_);
  creators.sync();
  if (schema_.durable) sync_parent(folder);
}

void Database::open() {
  // SQLite would open it for reading, and leave a read-only log that later blocks its owner.
  kvgraft::require_writable(path_);
  connect(uri_of(path_), SQLITE_OPEN_READWRITE);
  configure();
}

// Even a reader must create the log and fill its index, unless it is told not to.
void Database::open_for_reading(const std::exception& cause) {
  handle_.reset();
  const std::optional<uint64_t> log = size_of_file(path_.string() + "-wal");
  const bool shared = log && size_of_file(path_.string() + "-shm");
  if (!shared && log > 0) throw Error(ErrorKind::Io, cause.what());
  connect(uri_of(path_) + (shared ? "?readonly_shm=1" : "?immutable=1"), SQLITE_OPEN_READONLY);
  configure();
  refuse_writes(cause);
}

void Database::refuse_writes(const std::exception& cause) {
  execute("PRAGMA query_only = ON");
  unwritable_ = cause.what();
}

void Database::require_writable() const {
  if (!is_writable()) throw Error(ErrorKind::Io, unwritable_);
}

int64_t Database::format() {
  const int64_t found = integer("PRAGMA user_version");
  if (found > schema_.format()) {
    fail(ErrorKind::Unavailable,
         "{} has format {}, and this release reads up to {}; upgrade kvgraft", path_.string(),
         found, schema_.format());
  }
  return found;
}

void Database::migrate() {
  if (format() == schema_.format()) return;
  try {
    take_steps();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Io) throw;
    detach();
    take_steps();
    refuse_writes(error);
  }
}

void Database::take_steps() {
  Transaction transaction(*this);
  const int64_t from = format();  // Another process may have been first.
  for (const Migration<>& step : schema_.migrations) {
    if (step.format > from) execute(step.sql);
  }
  for (const Migration<>& step : schema_.migrations) {
    if (step.format > from && step.then) step.then();
  }
  execute(fmt::format("PRAGMA user_version = {}", schema_.format()));
  transaction.commit();
}

void Database::detach() {
  const Handle file(handle_.release(), sqlite3_close_v2);
  connect(":memory:", SQLITE_OPEN_READWRITE);
  sqlite3_backup* backup = sqlite3_backup_init(handle(), "main", file.get(), "main");
  if (backup == nullptr) require(sqlite3_errcode(handle()));
  const int code = sqlite3_backup_step(backup, -1);
  sqlite3_backup_finish(backup);
  if (code != SQLITE_DONE) require(code);
  configure();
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

bool Database::purge() {
  try {
    execute("VACUUM");
  } catch (const Error& error) {
    log::warn("traces of erased text may stay until `kvgraft gc --prompts`: {}", error.what());
  }
  return scrub();
}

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
    fail(ErrorKind::Corrupt, "{} is damaged ({}); {}", path_.string(), cause, schema_.cure);
  }
  if (code == SQLITE_READONLY) {
    require_writable();
    cause = "its disk was full or read-only when this process opened it";
  }
  if (code == SQLITE_FULL ||
      (explained && sqlite3_extended_errcode(handle()) == SQLITE_IOERR_SHMSIZE)) {
    throw DiskFull(
        fmt::format("cannot use {}: the disk is full; `kvgraft gc` makes room", path_.string()));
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
