#include "documents/add.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <iterator>
#include <set>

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
#include "documents/walk.h"

namespace kvgraft::knowledge::documents {
namespace {

namespace fs = std::filesystem;

constexpr size_t kFewestPassageTokens = 64;
constexpr size_t kMaxNameBytes = 1024;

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
    return index(name, bytes, on_split);
  }

  /// Makes a document's text durable and routable, unless it already is.
  Added index(const std::string& name, std::string_view bytes, const OnSplit& on_split) {
    const std::string sha = to_hex(sha256(bytes_of(bytes)));
    const std::optional<StoredEntry> old = entry_of(name);
    const auto known = old ? origin(session_.library(), *old) : std::nullopt;
    const bool same_bytes =
        known && known->sha256 == sha && known->passage_tokens == passage_tokens();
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
    const Origin from{sha, passage_tokens(), std::move(reading.unread), reading.encoding};
    if (same_bytes && keep_if_same(session_.library(), *old, from, pieces)) {
      return result(*old, AddStatus::Unchanged, from);
    }
    return result(store(name, from, pieces), old ? AddStatus::Updated : AddStatus::Added, from);
  }

  /// Computes the state that the document's passages lack, as far as the budget goes.
  void capture(Added& added, const std::function<void()>& on_passage) {
    const std::optional<StoredEntry> entry = capturing() ? entry_of(added.name) : std::nullopt;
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
  bool capturing() const { return !options_.lazy && !full_ && !session_.cancelled(); }

  /// Half of the context stays free for the preamble, the question and the reply.
  size_t passage_tokens() {
    const size_t half = session_.runtime().model().context / 2;
    return std::min(options_.passage_tokens, std::max(half, kFewestPassageTokens));
  }

  std::optional<StoredEntry> entry_of(std::string_view name) {
    return session_.library().find_key(entry_key(EntryKind::Document, name));
  }

  StoredEntry store(const std::string& name, const Origin& from, const std::vector<Piece>& pieces) {
    Library& library = session_.library();
    sqlite::Transaction transaction(library.database());
    StoredEntry entry =
        library.put(EntryKind::Document, entry_key(EntryKind::Document, name), "", name);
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
    if (entry_of(name)) reason += "; its earlier text stays until you rm it";
    return {.name = name, .reason = std::move(reason)};
  }

  Session& session_;
  const AddOptions& options_;
  bool full_ = false;
};

using Report = std::function<void(const Added&)>;

/// The names of the documents under the walked folders whose files are gone.
std::set<std::string> vanished(Library& library, const Walk& walked) {
  std::set<std::string> names;
  for (const fs::path& folder : walked.folders) {
    for (std::string& name : names_under(library, decode_name((folder / "").native()))) {
      // A file that cannot be reached just now is not gone.
      std::error_code error;
      if (!fs::exists(name, error) && !error) names.insert(std::move(name));
    }
  }
  for (const Found& found : walked.found) {
    if (!is_utf8(found.path.native())) names.erase(decode_name(found.path.native()));
  }
  return names;
}

/// Knowledge is never dropped unasked, but its user should know that it has gone stale.
void deal_with_vanished(Session& session, const Walk& walked, bool prune, const Report& report) {
  if (walked.folders.empty()) return;
  Library& library = session.library();
  std::vector<StoredEntry> entries;
  std::vector<std::string> stale;
  for (const std::string& name : vanished(library, walked)) {
    if (!prune) {
      log::warn("{} is gone, but is answered from until you rm it or add with --prune",
                excerpt(name, kMaxNameBytes));
    } else if (auto entry = library.find_key(entry_key(EntryKind::Document, name))) {
      std::ranges::move(owners(library, *entry), std::back_inserter(stale));
      entries.push_back(std::move(*entry));
    }
  }
  if (entries.empty()) return;
  session.forget(stale);
  library.remove(entries);
  for (const StoredEntry& entry : entries) report({entry.id, entry.title, AddStatus::Removed});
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
  // The cheapest comes first, so that everything can be asked about as soon as possible: all text,
  // then the vectors, then the state.
  std::vector<Added> pending = index_all(session, ingestion, walked, options.lazy, report);
  if (!session.cancelled()) deal_with_vanished(session, walked, options.prune, report);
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
  Added added = ingestion.index(name, upload.bytes, [](size_t) {});
  if (added.status != AddStatus::Skipped) {
    embed_unless_cancelled(session, options);
    ingestion.capture(added, [] {});
  }
  throw_if_cancelled(session.request().cancel);
  return added;
}

}  // namespace kvgraft::knowledge::documents
