#include "kvgraft/knowledge.h"

#include <atomic>
#include <map>
#include <mutex>
#include <nlohmann/json.hpp>

#include "answering/ask.h"
#include "answering/ladder.h"
#include "answering/router.h"
#include "base/error.h"
#include "base/log.h"
#include "base/size.h"
#include "base/text.h"
#include "documents/add.h"
#include "library/session.h"
#include "solutions/tasks.h"
#include "store/block_store.h"

namespace kvgraft {

using knowledge::Library;

/// What calls share: models, the block store and idle connections, each made on first use.
class Knowledge::Impl {
 public:
  class Session;

  Impl(Options options, Runtime* shared) : options_(std::move(options)), runtime_(shared) {}

  const Options& options() const { return options_; }

  Runtime& runtime(const std::stop_token& cancel) {
    const std::scoped_lock lock(models_mutex_);
    if (runtime_ == nullptr) runtime_ = &load(options_.model.name, cancel);
    return *runtime_;
  }

  Runtime& teacher(const std::string& name, const std::stop_token& cancel) {
    if (name == options_.model.name) return runtime(cancel);
    const std::scoped_lock lock(models_mutex_);
    return load(name, cancel);
  }

  /// The store, once it holds all that our models have captured.
  store::BlockStore& blocks() {
    const std::scoped_lock lock(models_mutex_);
    if (runtime_ != nullptr) runtime_->flush();
    for (const auto& [name, model] : models_) model->flush();
    if (!blocks_) blocks_ = std::make_unique<store::BlockStore>(options_.store);
    return *blocks_;
  }

  bool has_room(uint64_t bytes) {
    if (blocks().has_room_for_knowledge(bytes)) return true;
    if (!reported_full_.exchange(true)) {
      log::warn("the budget of {} is full, so further state is computed on first use",
                format_size(options_.store.budget));
    }
    return false;
  }

  std::unique_ptr<Library> borrow(const std::string& tenant) {
    {
      const std::scoped_lock lock(idle_mutex_);
      if (auto idle = idle_.extract(tenant)) return std::move(idle.mapped());
    }
    return std::make_unique<Library>(options_.store.dir, tenant);
  }

  void give_back(const std::string& tenant, std::unique_ptr<Library> library) {
    const std::scoped_lock lock(idle_mutex_);
    if (idle_.size() == kMaxIdle) idle_.erase(idle_.begin());
    idle_.emplace(tenant, std::move(library));
  }

 private:
  static constexpr size_t kMaxIdle = 16;

  Runtime& load(const std::string& name, const std::stop_token& cancel) {
    if (!models_.contains(name)) {
      Options options = options_;
      options.model.name = name;
      models_.emplace(name, std::make_unique<Runtime>(options, cancel));
    }
    return *models_.at(name);
  }

  const Options options_;
  std::atomic<bool> reported_full_ = false;

  std::mutex models_mutex_;
  Runtime* runtime_;
  std::map<std::string, std::unique_ptr<Runtime>> models_;
  std::unique_ptr<store::BlockStore> blocks_;

  std::mutex idle_mutex_;
  std::multimap<std::string, std::unique_ptr<Library>> idle_;
};

class Knowledge::Impl::Session : public knowledge::Session {
 public:
  Session(Impl& shared, const Call& call)
      : shared_(shared),
        tenant_(call.tenant.value_or(shared.options().tenant)),
        cancel_(call.cancel) {}
  ~Session() override {
    if (library_) shared_.give_back(tenant_, std::move(library_));
  }

  const Options& options() const override { return shared_.options(); }
  Runtime& runtime() override { return shared_.runtime(cancel_); }
  Runtime& teacher(const std::string& name) override { return shared_.teacher(name, cancel_); }
  Request request() const override { return {.tenant = tenant_, .cancel = cancel_}; }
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
  std::unique_ptr<Library> library_;
};

Knowledge::Knowledge(const Options& options) : impl_(std::make_unique<Impl>(options, nullptr)) {}

Knowledge::Knowledge(const Options& options, Runtime& runtime)
    : impl_(std::make_unique<Impl>(options, &runtime)) {}

Knowledge::~Knowledge() = default;

Learned Knowledge::learn(const Task& task, const LearnOptions& options, const Call& call) {
  Impl::Session session(*impl_, call);
  return knowledge::learn(session, task, options);
}

void Knowledge::add(std::span<const std::filesystem::path> paths, const AddOptions& options,
                    const std::function<void(const Added&)>& report, const Call& call) {
  Impl::Session session(*impl_, call);
  knowledge::documents::add(session, paths, options, report);
}

Added Knowledge::add(const Upload& upload, const AddOptions& options, const Call& call) {
  Impl::Session session(*impl_, call);
  return knowledge::documents::add(session, upload, options);
}

Route Knowledge::route(std::string_view question, const Call& call) {
  Impl::Session session(*impl_, call);
  return knowledge::route(session.library(), knowledge::checked_question(question), 1).route;
}

Answer Knowledge::ask(std::string_view question, const AskOptions& options, const Call& call) {
  Impl::Session session(*impl_, call);
  return knowledge::ask(session, question, options);
}

std::vector<Entry> Knowledge::list(size_t offset, size_t limit, const Call& call) {
  Impl::Session session(*impl_, call);
  if (!session.has_library()) return {};
  const std::vector<knowledge::StoredEntry> entries = session.library().list(offset, limit);
  return {entries.begin(), entries.end()};
}

Json Knowledge::show(std::string_view id, const Call& call) {
  Impl::Session session(*impl_, call);
  const knowledge::StoredEntry entry = session.entry(id);
  Json shown = static_cast<const Entry&>(entry);
  shown.update(session.library().record(entry).at("content"));
  return shown;
}

Entry Knowledge::remove(std::string_view id, const Call& call) {
  Impl::Session session(*impl_, call);
  const knowledge::StoredEntry entry = session.entry(id);
  Library& library = session.library();
  const std::optional<std::string> question = knowledge::solutions::question_of(library, entry);
  // State goes first: should we be killed in between, the entry is still there to remove again.
  session.forget(library.owners(entry));
  library.remove(entry);
  const auto twin =
      question ? knowledge::solutions::find(library, *question).solution : std::nullopt;
  if (twin) log::warn("{} has the same question, and is still recalled", twin->id);
  return static_cast<const Entry&>(entry);
}

Ledger Knowledge::ledger(const Call& call) {
  Impl::Session session(*impl_, call);
  return session.has_library() ? session.library().ledger() : Ledger{};
}

}  // namespace kvgraft
