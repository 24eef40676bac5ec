#include "documents/add.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/cancel.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/progress.h"
#include "base/text.h"
#include "documents/documents.h"
#include "documents/load.h"
#include "documents/prompt.h"
#include "documents/search.h"
#include "documents/vanished.h"
#include "documents/walk.h"
#include "library/removal.h"

namespace kvgraft::knowledge::documents {
namespace {

namespace fs = std::filesystem;

constexpr size_t kFewestPassageTokens = 64;
constexpr size_t kMaxNameBytes = 1024;

/// Which document of the same name other bytes are a new version of.
enum class Replaces { None, OwnDocument, AnyDocument };

bool is_eager(const AddOptions& options) { return options.eager || !options.lazy; }

/// The steps that one document goes through.
class Ingestion {
 public:
  Ingestion(Session& session, const AddOptions& options) : session_(session), options_(options) {
    if (options.passage_tokens < kFewestPassageTokens) {
      fail(ErrorKind::InvalidInput, "a passage needs at least {} tokens", kFewestPassageTokens);
    }
    if (!options.encoding.empty()) to_utf8("", options.encoding);  // Refuses an unknown one.
  }

  /// Hears of each stretch of text that splitting looks at, in bytes.
  using OnSplit = std::function<void(size_t)>;

  Added index_file(const Found& file, const OnSplit& on_split) {
    const std::string name = decode_name(file.path.native());
    if (!file.why_not.empty()) return skipped(name, file.why_not);
    std::string bytes;
    try {
      bytes = load_document(file.path, options_.encoding);
    } catch (const Error& error) {
      return skipped(name, error.what());
    }
    return index(name, bytes, Replaces::OwnDocument, on_split);
  }

  /// Makes a document's text durable and routable, unless it already is.
  Added index(const std::string& name, std::string_view bytes, Replaces replaces,
              const OnSplit& on_split) {
    const std::string sha = to_hex(sha256(bytes_of(bytes)));
    const std::optional<StoredEntry> old = earlier_version(name, sha, replaces);
    const auto known = old ? origin(session_.library(), *old) : std::nullopt;
    const bool same_bytes =
        known && known->sha256 == sha && known->passage_tokens == passage_tokens();
    if (same_bytes) session_.library().mark_added_here(*old);
    if (same_bytes && !known->encoding.empty() &&
        (options_.encoding.empty() || options_.encoding == known->encoding) &&
        is_intact(session_.library(), *old)) {
      return result(*old, AddStatus::Unchanged, *known);
    }

    Reading reading;
    try {
      reading = read_document(name, bytes, options_.encoding, session_.request().cancel);
    } catch (const Error& error) {
      return skipped(name, error.what());
    }
    const std::vector<Piece> pieces = split(reading, passage_tokens(), [&](std::string_view text) {
      throw_if_cancelled(session_.request().cancel);
      on_split(text.size());
      return session_.runtime().tokenize(text).size();
    });
    const Origin from{sha, passage_tokens(), std::move(reading.unread), reading.encoding,
                      known ? known->first_sha256 : free_start(name, sha)};
    if (same_bytes && keep_if_same(session_.library(), *old, from, pieces)) {
      return result(*old, AddStatus::Unchanged, from);
    }
    Added added =
        result(store(name, from, pieces), old ? AddStatus::Updated : AddStatus::Added, from);
    if (!old) mention_namesakes(added);
    return added;
  }

  /// Computes the state that the document's passages lack, as far as the budget goes.
  void capture(Added& added, const std::function<void()>& on_passage) {
    const std::optional<StoredEntry> entry =
        capturing() ? session_.library().find(added.id) : std::nullopt;
    if (!entry) return;
    Runtime& runtime = session_.runtime();
    for (const Passage& passage : passages(session_.library(), *entry)) {
      const Request request = capture_request(runtime, passage, session_.request());
      full_ = !session_.has_room(request.prompt.tokens.size());
      if (!capturing()) return;
      if (request.prompt.tokens.size() < runtime.model().context) {
        added.usage += runtime.generate(request).usage;
      } else {
        log::warn("{}, {} does not fit the context (see -c)", added.name, passage.source.location);
      }
      on_passage();
    }
  }

 private:
  bool capturing() const { return is_eager(options_) && !full_ && !session_.cancelled(); }

  /// Half of the context stays free for the preamble, the question and the reply.
  size_t passage_tokens() {
    const size_t half = session_.runtime().model().context / 2;
    return std::min(options_.passage_tokens, std::max(half, kFewestPassageTokens));
  }

  /// The document of this name that has these very bytes, or else the one that they replace.
  std::optional<StoredEntry> earlier_version(const std::string& name, const std::string& sha,
                                             Replaces replaces) {
    Library& library = session_.library();
    const std::vector<StoredEntry> namesakes = library.titled(EntryKind::Document, name);
    if (namesakes.empty()) return std::nullopt;
    // A file's own document follows it, even to bytes that another's has.
    if (replaces != Replaces::None && namesakes.front().added_here) return namesakes.front();
    for (const StoredEntry& entry : namesakes) {
      if (origin(library, entry).value_or(Origin()).sha256 == sha) return entry;
    }
    if (replaces == Replaces::AnyDocument) return namesakes.front();
    return std::nullopt;
  }

  /// `sha`, unless a document of this name began with those bytes and has changed since.
  std::string free_start(const std::string& name, std::string sha) {
    while (session_.library().find_key(key_of(name, sha))) sha = to_hex(sha256(bytes_of(sha)));
    return sha;
  }

  void mention_namesakes(Added& added) {
    for (const StoredEntry& other : session_.library().titled(EntryKind::Document, added.name)) {
      if (other.id == added.id) continue;
      added.reason += fmt::format("{}the document {} has the same name and another text, and stays",
                                  added.reason.empty() ? "" : "; ", other.id);
    }
  }

  StoredEntry store(const std::string& name, const Origin& from, const std::vector<Piece>& pieces) {
    Library& library = session_.library();
    sqlite::Transaction transaction(library.database());
    StoredEntry entry = library.put(EntryKind::Document, key_of(name, from.first_sha256), "", name);
    library.mark_added_here(entry);
    library.record(
        entry, event_of(from.sha256, {session_.by(), entry.updated_ms > 0 ? "updated" : "added"}));
    const std::vector<std::string> stale = put(library, entry, from, pieces);
    // State goes first: after the commit, nothing would know of it any more.
    session_.forget(stale);
    transaction.commit();
    if (!stale.empty()) library.scrub();
    return entry;
  }

  Added result(const StoredEntry& entry, AddStatus status, const Origin& from) {
    return {.id = entry.id,
            .name = entry.title,
            .status = status,
            .reason = from.unread,
            .passages = count_passages(session_.library(), entry),
            .encoding = from.encoding};
  }

  Added skipped(const std::string& name, std::string reason) {
    if (!session_.library().titled(EntryKind::Document, name).empty())
      reason += "; its earlier text stays until you rm it";
    return {.name = name, .reason = std::move(reason)};
  }

  Session& session_;
  const AddOptions& options_;
  bool full_ = false;
};

using Report = std::function<void(const Added&)>;

/// Knowledge is never dropped unasked, but its user should know that it has gone stale.
void deal_with_vanished(Session& session, std::span<const StoredEntry> vanished, bool prune,
                        const Report& report) {
  if (prune && !vanished.empty()) remove_entries(session, vanished);
  for (const StoredEntry& entry : vanished) {
    if (prune) {
      report({entry.id, entry.title, AddStatus::Removed});
    } else {
      log::warn("{} is gone, and is cited as deleted until you rm it or add with --prune",
                excerpt(entry.title, kMaxNameBytes));
    }
  }
}

/// Reports the files that are done with, and returns those whose state is still to come.
std::vector<Added> index_all(Session& session, Ingestion& ingestion, const Walk& walked, bool lazy,
                             const Report& report) {
  uint64_t total = 0;
  for (const Found& file : walked.found) total += file.bytes;
  Progress progress("reading", total, Progress::Unit::Bytes);
  std::vector<Added> pending;
  uint64_t done = 0;
  for (const Found& file : walked.found) {
    uint64_t reached = done;
    done += file.bytes;
    Added added = ingestion.index_file(
        file, [&](size_t bytes) { progress.set(std::min(reached += bytes, done)); });
    if (session.cancelled() && added.status == AddStatus::Skipped) break;
    if (lazy || added.status == AddStatus::Skipped) {
      progress.clear();
      report(added);
    } else {
      pending.push_back(std::move(added));
    }
    if (session.cancelled()) break;
    progress.set(done);
  }
  return pending;
}

/// After an interrupt, the files that were read are still to be reported.
void embed_unless_cancelled(Session& session, const AddOptions& options) try {
  if (options.embed && !session.cancelled()) embed(session);
} catch (const Error& error) {
  if (error.kind() != ErrorKind::Cancelled) throw;
}

void capture_all(Ingestion& ingestion, std::vector<Added> pending, const Report& report) {
  uint64_t total = 0;
  for (const Added& added : pending) total += added.passages;
  Progress progress("computing passages", total);
  for (Added& added : pending) {
    ingestion.capture(added, [&] { progress.advance(); });
    progress.clear();
    report(added);
  }
}

}  // namespace

void add(Session& session, std::span<const fs::path> paths, const AddOptions& options,
         const Report& report) {
  Ingestion ingestion(session, options);
  const Walk walked = walk(paths, session.options().store.dir, session.request().cancel);
  const std::vector<StoredEntry> vanished = vanished_documents(session, walked);
  if (options.prune) refuse_empty_folders(vanished);
  // The cheapest comes first, so that everything can be asked about as soon as possible: all text,
  // then the vectors, then the state.
  std::vector<Added> pending = index_all(session, ingestion, walked, !is_eager(options), report);
  if (!session.cancelled()) deal_with_vanished(session, vanished, options.prune, report);
  embed_unless_cancelled(session, options);
  capture_all(ingestion, std::move(pending), report);
  throw_if_cancelled(session.request().cancel);
  if (!walked.missing.empty()) {
    fail(ErrorKind::NotFound, "there is no file or folder '{}'",
         fmt::join(walked.missing, "' or '"));
  }
}

Added add(Session& session, const Upload& upload, const AddOptions& options) {
  const std::string& name = upload.name;
  if (trim(name).empty() || name.size() > kMaxNameBytes || !is_utf8(name) ||
      std::ranges::any_of(name, [](unsigned char byte) { return byte < ' '; })) {
    fail(ErrorKind::InvalidInput, "a document needs a name: one line of at most {} bytes",
         kMaxNameBytes);
  }
  Ingestion ingestion(session, options);
  Added added = ingestion.index(
      name, upload.bytes, upload.replace ? Replaces::AnyDocument : Replaces::None, [](size_t) {});
  if (added.status != AddStatus::Skipped) {
    embed_unless_cancelled(session, options);
    ingestion.capture(added, [] {});
  }
  throw_if_cancelled(session.request().cancel);
  return added;
}

}  // namespace kvgraft::knowledge::documents
