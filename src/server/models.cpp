#include "server/models.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "base/text.h"
#include "kvgraft/hub.h"
#include "server/exchange.h"

namespace kvgraft::server {
namespace {

bool is_same_file(const std::filesystem::path& a, const std::filesystem::path& b) {
  std::error_code ignored;
  return std::filesystem::equivalent(a, b, ignored);
}

/// Whether a file is a GGUF model, or the first part of one.
bool is_model_file(const std::filesystem::path& path) {
  const std::string name = path.filename();
  return name.ends_with(".gguf") && !name.starts_with("mmproj") && is_utf8(name) &&
         (name.find("-of-000") == name.npos || name.find("-00001-of-") != name.npos);
}

}  // namespace

std::string id_of(const std::string& name) {
  std::error_code ignored;
  if (!std::filesystem::exists(name, ignored)) return name;
  const std::filesystem::path path = std::filesystem::absolute(name).lexically_normal();
  return (path.has_filename() ? path : path.parent_path()).filename();
}

Models::Models(Host& host, const ServerOptions& settings)
    : host_(host),
      settings_(settings),
      default_id_(settings.alias.empty() ? id_of(host.options().model.name) : settings.alias),
      default_file_(has_several() ? pull_model(host.options().model.name) : "") {}

bool Models::has_several() const { return host_.options().max_models > 0; }

std::map<std::string, std::string> Models::list() const {
  const std::string& own = host_.options().model.name;
  std::map<std::string, std::string> names = {{default_id_, own}};
  if (!has_several()) return names;
  const auto add = [&](const std::string& id, const std::filesystem::path& file) {
    names.emplace(id, is_same_file(file, default_file_) ? own : file.string());
  };
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(settings_.models_dir, ignored)) {
    if (is_model_file(entry.path()))
      add(entry.path().filename(), std::filesystem::absolute(entry.path()));
  }
  const Options& options = host_.options();
  for (const PulledModel& pulled : pulled_models()) {
    const bool is_encoder =
        pulled.name.starts_with(options.embedder) || pulled.name.starts_with(options.reranker);
    if (!is_encoder) add(pulled.name, pulled.path);
  }
  return names;
}

bool Models::is_loaded(const std::string& name) const {
  return std::ranges::count(host_.loaded(), name) > 0;
}

Model Models::get(std::string_view id, const std::stop_token& cancel) const {
  if (!has_several() || id.empty() || id == default_id_)
    return {default_id_, host_.model({}, cancel)};
  const std::map<std::string, std::string> names = list();
  for (const char* ending : {"", ".gguf", ":q8_0"}) {
    const auto found = names.find(std::string(id) + ending);
    if (found != names.end()) return {found->first, host_.model(found->second, cancel)};
  }
  throw HttpError(404, "model_not_found",
                  fmt::format("there is no model '{}'; see /v1/models", excerpt(id)), "model");
}

}  // namespace kvgraft::server
