#include "kvgraft/host.h"

#include "runtime/loaded.h"
#include "runtime/resources.h"

namespace kvgraft {

struct Host::Impl {
  Impl(Options given, std::shared_ptr<runtime::Resources> shared)
      : options(std::move(given)), resources(std::move(shared)), models(options.max_models) {}

  const Options options;
  const std::shared_ptr<runtime::Resources> resources;
  runtime::Loaded<Runtime> models;
};

Host::Host(const Options& options)
    : impl_(std::make_unique<Impl>(options, std::make_shared<runtime::Resources>(options))) {}

Host::Host(const Options& options, Runtime& loaded)
    : impl_(std::make_unique<Impl>(options, loaded.resources())) {
  impl_->models.borrow(options.model.name, loaded);
}

Host::~Host() = default;

const Options& Host::options() const { return impl_->options; }

std::shared_ptr<Runtime> Host::model(const std::string& name, const std::stop_token& cancel) {
  Options options = impl_->options;
  if (!name.empty() && name != options.model.name) {
    options.model.name = name;
    options.model.draft_model.clear();  // It need not share this one's vocabulary.
  }
  return impl_->models.get(options.model.name, cancel, [&](const std::filesystem::path& path) {
    return std::shared_ptr<Runtime>(new Runtime(options, path, impl_->resources, cancel));
  });
}

std::vector<std::string> Host::loaded() const { return impl_->models.names(); }

runtime::Resources& Host::resources() { return *impl_->resources; }

}  // namespace kvgraft
