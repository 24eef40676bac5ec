#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>

#include "kvgraft/host.h"
#include "server/options.h"

namespace kvgraft::server {

/// A model, which stays loaded while this is held.
struct Model {
  std::string id;
  std::shared_ptr<Runtime> runtime;
};

/// A hub name as it is, and of a path the last part: clients need not know the server's folders.
std::string id_of(const std::string& name);

/// The models that requests may name. Thread-safe.
class Models {
 public:
  /// Both must outlive this.
  Models(Host& host, const ServerOptions& settings);

  /// The id of the model that the server was started with.
  const std::string& default_id() const { return default_id_; }

  /// The name that `Host` knows each model by, under its id. A client can reach no other file, and
  /// can start no download.
  std::map<std::string, std::string> list() const;

  bool is_loaded(const std::string& name) const;

  /// Loads the model if need be. A server with one model answers to any id; one with several throws
  /// a 404 for an unknown id.
  Model get(std::string_view id, const std::stop_token& cancel) const;

 private:
  bool has_several() const;

  Host& host_;
  const ServerOptions& settings_;
  std::string default_id_;
  std::filesystem::path default_file_;
};

}  // namespace kvgraft::server
