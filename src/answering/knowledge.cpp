#include "kvgraft/knowledge.h"

#include <atomic>
#include <map>
#include <mutex>
#include <nlohmann/json.hpp>
#include <set>

#include "answering/ask.h"
#include "answering/feedback.h"
#include "answering/kinds.h"
#include "answering/results.h"
#include "answering/review.h"
#include "answering/search.h"
#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "deposits/attachment.h"
#include "deposits/inference.h"
#include "deposits/offer.h"
#include "deposits/search.h"
#include "deposits/storage.h"
#include "documents/add.h"
#include "documents/search.h"
#include "kvgraft/host.h"
#include "learning/learn.h"
#include "learning/tasks.h"
#include "learning/try_out.h"
#include "library/changes.h"
#include "library/removal.h"
#include "library/session.h"
#include "runtime/resources.h"
#include "tables/added.h"
#include "tables/copy.h"
#include "tables/dataset.h"

namespace kvgraft {

using knowledge::Library;

/// What calls share: the models, the block store and idle connections.
class Knowledge::Impl {
 public:
  class Session;

  explicit Impl(Host& host) : host_(host) {}
  explicit Impl(std::unique_ptr<Host> host) : own_host_(std::move(host)), host_(*own_host_) {}

  Host& host() { return host_; }
  const Options& options() const { return host_.options(); }
  store::BlockStore& blocks() { return host_.resources().blocks(); }
  knowledge::VectorCache& vectors() { return vectors_; }
  knowledge::Judges& judges() { return judges_; }

  bool has_room(uint64_t bytes) {
    if (blocks().has_room_for_knowledge(bytes)) return true;
    if (!reported_full_.exchange(true)) {
      log::warn("the budget is full, so further state is computed on first use (see --budget)");
    }
    return false;
  }

  std::unique_ptr<Library> borrow(const std::string& tenant) {
    {
      const std::scoped_lock lock(idle_mutex_);
      if (auto idle = idle_.extract(tenant)) return std::move(idle.mapped());
    }
    return std::make_unique<Library>(options().store.dir, tenant, knowledge::all_kinds());
  }

  void give_back(const std::string& tenant, std::unique_ptr<Library> library) {
    library->take_stale_owners();  // Any that are left are of changes that were rolled back.
    if (!library->database().is_writable()) return;  // The disk may have room by the next call.
    const std::scoped_lock lock(idle_mutex_);
    if (idle_.size() == kMaxIdle) idle_.erase(idle_.begin());
    idle_.emplace(tenant, std::move(library));
  }

 private:
  static constexpr size_t kMaxIdle = 16;

  const std::unique_ptr<Host> own_host_;
  Host& host_;
  std::atomic<bool> reported_full_ = false;
  knowledge::VectorCache vectors_;
  knowledge::Judges judges_;

  std::mutex idle_mutex_;
  std::multimap<std::string, std::unique_ptr<Library>> idle_;
};

class Knowledge::Impl::Session : public knowledge::Session {
 public:
  /// `begun` is for a call whose prompts hold entries that it has read since then.
  Session(Impl& shared, const Call& call, std::optional<store::Moment> begun = std::nullopt)
      : shared_(shared),
        tenant_(call.tenant.value_or(shared.options().tenant)),
        cancel_(call.cancel),
        by_(call.by.empty() ? shared.options().by : call.by),
        keeps_prompts_(call.keep_prompts),
        begun_(begun) {}
  ~Session() override {
    if (library_) shared_.give_back(tenant_, std::move(library_));
  }

  const Options& options() const override { return shared_.options(); }
  Runtime& runtime() override { return teacher(options().model.name); }
  Runtime& teacher(const std::string& name) override {
    std::shared_ptr<Runtime>& held = models_[name];
    if (!held) held = shared_.host().model(name, cancel_);
    return *held;
  }
  runtime::Resources& resources() override { return shared_.host().resources(); }
  const engine::Encoder* embedder() override {
    if (!embedder_) embedder_ = resources().embedder(options().embedder, cancel_);
    return embedder_.get();
  }
  knowledge::VectorCache& vectors() override { return shared_.vectors(); }
  std::string by() const override { return knowledge::author_called(by_); }
  bool keeps_prompts() const override { return keeps_prompts_; }
  Request request() const override {
    return {.tenant = tenant_, .begun = begun_, .cancel = cancel_};
  }
  bool has_room(size_t tokens) override {
    return shared_.has_room(tokens * runtime().model().state_bytes_per_token);
  }

  Library& library() override {
    if (!library_) library_ = shared_.borrow(tenant_);
    return *library_;
  }

  void forget(std::span<const std::string> owners) override {
    if (!owners.empty()) shared_.blocks().remove_owners(tenant_, owners);
  }

  /// Lets a call that only looks leave no file behind.
  bool has_library() const { return Library::exists(options().store.dir, tenant_); }

  knowledge::StoredEntry entry(std::string_view id) {
    auto found = has_library() ? library().find(id) : std::nullopt;
    if (!found) fail(ErrorKind::NotFound, "there is no entry '{}' (see kvgraft ls)", excerpt(id));
    return std::move(*found);
  }

 private:
  Impl& shared_;
  std::string tenant_;
  std::stop_token cancel_;
  std::string by_;
  bool keeps_prompts_;
  std::optional<store::Moment> begun_;
  std::map<std::string, std::shared_ptr<Runtime>> models_;  ///< Kept loaded until the call ends.
  std::shared_ptr<const engine::Encoder> embedder_;
  std::unique_ptr<Library> library_;
};

Knowledge::Knowledge(const Options& options)
    : impl_(std::make_unique<Impl>(std::make_unique<Host>(options))) {}

Knowledge::Knowledge(const Options& options, Runtime& runtime)
    : impl_(std::make_unique<Impl>(std::make_unique<Host>(options, runtime))) {}

Knowledge::Knowledge(Host& host) : impl_(std::make_unique<Impl>(host)) {}

Knowledge::~Knowledge() = default;

Learned Knowledge::learn(const Task& task, const LearnOptions& options, const Call& call) {
  Impl::Session session(*impl_, call);
  return knowledge::learn(session, task, options);
}

std::vector<Try> Knowledge::try_out(std::string_view question, const TryOptions& options,
                                    const Call& call) {
  Impl::Session session(*impl_, call);
  return knowledge::try_out(session, question, options);
}

void Knowledge::add(std::span<const std::filesystem::path> paths, const AddOptions& options,
                    const std::function<void(const Added&)>& report, const Call& call) {
  Impl::Session session(*impl_, call);
  knowledge::documents::add(session, paths, options, [&](Added added) {
    added.notes = knowledge::tables::add_table(session, added, options.encoding);
    report(added);
  });
  if (options.embed) knowledge::deposits::embed(session);
}

Added Knowledge::add(const Upload& upload, const AddOptions& options, const Call& call) {
  Impl::Session session(*impl_, call);
  Added added = knowledge::documents::add(session, upload, options);
  added.notes = knowledge::tables::add_table(session, added, options.encoding, &upload);
  return added;
}

Route Knowledge::route(std::string_view question, const Call& call, const AskOptions& options) {
  Impl::Session session(*impl_, call, store::Moment::clock::now());
  return knowledge::route(session, impl_->judges(), question, options);
}

Answer Knowledge::ask(std::string_view question, const AskOptions& options, const Call& call) {
  Impl::Session session(*impl_, call, store::Moment::clock::now());
  return knowledge::ask(session, impl_->judges(), question, options);
}

Answer Knowledge::call(std::string_view id, std::string_view arguments, const AskOptions& options,
                       const Call& call) {
  Impl::Session session(*impl_, call);
  return knowledge::call_deposit(session, session.entry(id).id, arguments, options);
}

Evaluation Knowledge::eval(std::span<const Task> tasks, const AskOptions& options,
                           const Call& call) {
  Impl::Session session(*impl_, call, store::Moment::clock::now());
  return knowledge::evaluate(session, impl_->judges(), tasks, options);
}

std::vector<SearchResult> Knowledge::search(std::string_view query, const SearchOptions& options,
                                            const Call& call) {
  const std::string checked = knowledge::checked_question(query);
  Impl::Session session(*impl_, call);
  return session.has_library() ? knowledge::search(session, checked, options)
                               : std::vector<SearchResult>();
}

Feedback Knowledge::confirm(std::string_view question, const ConfirmOptions& options,
                            const Call& call) {
  Impl::Session session(*impl_, call, store::Moment::clock::now());
  return knowledge::confirm(session, impl_->judges(), question, options);
}

Feedback Knowledge::reject(std::string_view question, std::string_view as, const Call& call) {
  Impl::Session session(*impl_, call, store::Moment::clock::now());
  return knowledge::reject(session, impl_->judges(), question, as);
}

Feedback Knowledge::reject_answer(std::string_view id, const Call& call) {
  Impl::Session session(*impl_, call);
  return knowledge::reject_answer(session, id);
}

std::vector<ReviewItem> Knowledge::review(const ReviewOptions& options, const Call& call) {
  Impl::Session session(*impl_, call, store::Moment::clock::now());
  if (!session.has_library() && (!options.solve || options.id.empty())) return {};
  return knowledge::review(session, options);
}

std::vector<Change> Knowledge::history(const HistoryOptions& options, const Call& call) {
  Impl::Session session(*impl_, call);
  if (session.has_library()) return list_changes(session.library(), options);
  if (!options.id.empty()) session.entry(options.id);
  return {};
}

Change Knowledge::undo(std::string_view change, const Call& call) {
  Impl::Session session(*impl_, call);
  return knowledge::undo(session, trim(change));
}

size_t Knowledge::attach(const std::filesystem::path& file, const Call& call, std::string_view as) {
  const std::filesystem::path path = knowledge::deposits::attachable(file);
  Impl::Session session(*impl_, call);
  if (!session.has_library()) return 0;
  return knowledge::deposits::attach(session.library(), path, as, knowledge::limits_of(session));
}

std::vector<std::string> Knowledge::notes_on(const std::filesystem::path& file, const Call& call,
                                             std::string_view encoding) {
  const std::filesystem::path path = knowledge::deposits::attachable(file);
  Impl::Session session(*impl_, call);
  const knowledge::Limits limits = knowledge::limits_of(session);
  knowledge::tables::keep_encoding(path, encoding, limits);
  return knowledge::Dataset(path, limits).report();
}

void Knowledge::embed(const Call& call) {
  Impl::Session session(*impl_, call);
  if (!session.has_library()) return;
  knowledge::deposits::embed(session);
  knowledge::documents::embed(session);
}

std::vector<Entry> Knowledge::list(size_t offset, size_t limit, const Call& call) {
  Impl::Session session(*impl_, call);
  if (!session.has_library()) return {};
  std::vector<knowledge::StoredEntry> entries = session.library().list(offset, limit);
  const auto used = session.library().ledger_file().most_used(SIZE_MAX);
  const std::map<std::string, uint64_t> uses(used.begin(), used.end());
  for (knowledge::StoredEntry& entry : entries) {
    if (const auto found = uses.find(entry.key); found != uses.end()) entry.uses = found->second;
  }
  return {entries.begin(), entries.end()};
}

Json Knowledge::show(std::string_view id, const Call& call, bool run_programs) {
  Impl::Session session(*impl_, call);
  constexpr size_t kMostShownChanges = 100;
  knowledge::StoredEntry entry = session.entry(id);
  Library& library = session.library();
  entry.uses = library.ledger_file().uses_of(entry.key);
  Json shown = static_cast<const Entry&>(entry);
  shown.update(entry.withdrawn ? Json{{"withdrawn", true}}
                               : library.kind(entry.kind).content(library, entry));
  knowledge::add_attestation(shown, entry.withdrawn ? std::nullopt : entry.attestation);
  if (const auto deposit = knowledge::deposits::at(library, entry)) {
    for (const std::string& question :
         knowledge::deposits::rejected_questions(library, *deposit, SIZE_MAX))
      shown["rejected"].push_back(question);
    const knowledge::Signature signature =
        signature_of(library, *deposit, knowledge::limits_of(session), run_programs);
    shown["template"] = signature.with_names(signature.question);
    shown["arguments"] = signature.json_of(signature.example());
    shown["parameters"] = signature.schemas();
  }
  shown["history"] = list_changes(library, {.id = entry.id, .limit = kMostShownChanges});
  return shown;
}

Entry Knowledge::remove(std::string_view id, const Call& call) {
  return remove_all(std::array{std::string(id)}, call).front();
}

std::vector<Entry> Knowledge::remove_all(std::span<const std::string> ids, const Call& call) {
  if (ids.empty()) return {};
  Impl::Session session(*impl_, call);
  std::vector<knowledge::StoredEntry> entries;
  std::set<int64_t> rows;
  const auto add = [&](const knowledge::StoredEntry& entry) {
    if (rows.insert(entry.row).second) entries.push_back(entry);
  };
  for (const std::string& id : ids) add(session.entry(id));
  for (size_t i = 0; i < entries.size(); ++i)
    std::ranges::for_each(knowledge::deposits::remnants_of(session.library(), entries[i]), add);
  remove_entries(session, entries);
  for (const knowledge::StoredEntry& entry : entries) {
    for (const Entry& twin : session.library().titled(EntryKind::Document, entry.title))
      log::warn("the document {} has the same name, and stays", twin.id);
  }
  return {entries.begin(), entries.end()};
}

Ledger Knowledge::ledger(const Call& call) {
  Impl::Session session(*impl_, call);
  return session.has_library() ? session.library().ledger() : Ledger{};
}

}  // namespace kvgraft
