#pragma once

#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "kvgraft/options.h"
#include "kvgraft/runtime.h"

#pragma GCC visibility push(default)
namespace kvgraft {

/// Any number of models in front of one store, computing on one pool of threads. Thread-safe.
class Host {
 public:
  /// Loads nothing and opens nothing.
  explicit Host(const Options& options);
  /// Takes `loaded` for the model of `options`, and shares its store and its threads. It must
  /// outlive this object, and is never unloaded.
  Host(const Options& options, Runtime& loaded);
  ~Host();

  const Options& options() const;

  /// The model of this name, or with none that of the options, pulled and loaded if need be. While
  /// it loads, only other callers for the same name wait, and `cancel` ends their wait.
  ///
  /// Beyond `Options::max_models`, each call unloads the least recently used models that nobody
  /// holds. A model that is held stays, even beyond that number, so hold one only while using it.
  std::shared_ptr<Runtime> model(const std::string& name = {}, const std::stop_token& cancel = {});

  /// The names of the loaded models, least recently used first.
  std::vector<std::string> loaded() const;

  /// For the library's own layers.
  runtime::Resources& resources();

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace kvgraft
#pragma GCC visibility pop
