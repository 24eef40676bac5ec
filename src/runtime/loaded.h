#pragma once

#include <algorithm>
#include <condition_variable>
#include <cstddef>
#include <filesystem>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <set>
#include <stop_token>
#include <string>
#include <vector>

#include "base/cancel.h"
#include "kvgraft/hub.h"

namespace kvgraft::runtime {

/// Models of one kind by name, each loaded once, on first use. Thread-safe.
template <class Model>
class Loaded {
 public:
  using Load = std::function<std::shared_ptr<Model>(const std::filesystem::path&)>;

  /// Beyond `most` models, idle ones are unloaded. 0 is no limit. They also go if memory is short.
  explicit Loaded(size_t most = 0) : most_(most) {}

  /// Adds a model that is another's to destroy.
  void borrow(const std::string& name, Model& model) {
    const std::scoped_lock lock(mutex_);
    models_.push_back({name, std::shared_ptr<Model>(std::shared_ptr<Model>(), &model)});
  }

  /// Pulls and loads the model unless it is here. No lock is held meanwhile.
  std::shared_ptr<Model> get(const std::string& name, const std::stop_token& cancel,
                             const Load& load) {
    if (std::shared_ptr<Model> model = find_or_claim(name, cancel)) {
      trim(0);
      return model;
    }
    try {
      const std::filesystem::path path = pull_model(name, {.cancel = cancel});
      trim(1);  // Only now, so that a wrong name unloads nothing.
      return publish(name, load_with_room(path, load));
    } catch (...) {
      publish(name, nullptr);
      throw;
    }
  }

  /// Least recently used first.
  std::vector<std::string> names() const {
    const std::scoped_lock lock(mutex_);
    std::vector<std::string> names(models_.size());
    std::ranges::transform(models_, names.begin(), &Named::name);
    return names;
  }

 private:
  struct Named {
    std::string name;
    std::shared_ptr<Model> model;
  };

  /// Null if the caller is now the one to load it, and must `publish` the outcome.
  std::shared_ptr<Model> find_or_claim(const std::string& name, const std::stop_token& cancel) {
    std::unique_lock lock(mutex_);
    if (!published_.wait(lock, cancel, [&] { return !loading_.contains(name); })) {
      throw_if_cancelled(cancel);
    }
    const auto found = std::ranges::find(models_, name, &Named::name);
    if (found == models_.end()) {
      loading_.insert(name);
      return nullptr;
    }
    models_.splice(models_.end(), models_, found);
    return found->model;
  }

  std::shared_ptr<Model> publish(const std::string& name, std::shared_ptr<Model> model) {
    const std::scoped_lock lock(mutex_);
    if (model) models_.push_back({name, model});
    loading_.erase(name);
    published_.notify_all();
    return model;
  }

  std::shared_ptr<Model> load_with_room(const std::filesystem::path& path, const Load& load) {
    while (true) {
      try {
        return load(path);
      } catch (const Error& error) {
        if (error.kind() != ErrorKind::Unavailable || !unload_one_beyond(0)) throw;
      }
    }
  }

  /// Leaves room for `more` models under the limit, as far as idle ones allow.
  void trim(size_t more) {
    while (most_ > 0 && unload_one_beyond(most_ - more)) {
    }
  }

  /// Unloads the least recently used idle model, if there is one and over `count` are loaded.
  bool unload_one_beyond(size_t count) {
    std::shared_ptr<Model> model;  // Destroyed after the lock is released.
    const std::scoped_lock lock(mutex_);
    const auto idle = std::ranges::find_if(
        models_, [](const Named& named) { return named.model.use_count() == 1; });
    if (models_.size() <= count || idle == models_.end()) return false;
    model = std::move(idle->model);
    models_.erase(idle);
    return true;
  }

  const size_t most_;
  mutable std::mutex mutex_;
  std::condition_variable_any published_;
  std::list<Named> models_;  ///< Least recently used first.
  std::set<std::string> loading_;
};

}  // namespace kvgraft::runtime
