#include <fmt/ranges.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "hub/model_folder.h"
#include "kvgraft/hub.h"

namespace kvgraft::hub {
namespace {

/// A receipt, with the names by which `pull` finds its model.
struct NamedReceipt {
  ModelFolder folder;
  Receipt receipt;
  std::string place;
  bool is_default = false;

  std::string name() const { return is_default ? place : place + ':' + receipt.label; }

  bool is_called(std::string_view name) const {
    if (!name.starts_with(place)) return false;
    const std::string rest = fold_case(name.substr(place.size()));
    return rest.empty() ? is_default : rest == ':' + receipt.label;
  }
};

std::vector<std::filesystem::path> folders_in(const std::filesystem::path& parent) {
  std::vector<std::filesystem::path> paths = list_dir(parent);
  std::erase_if(paths, [](const std::filesystem::path& path) { return !is_directory(path); });
  return paths;
}

/// Within a folder, the model of the plain name comes first.
std::vector<NamedReceipt> all_receipts(const std::filesystem::path& cache) {
  std::vector<NamedReceipt> all;
  const auto add = [&](const ModelFolder& folder, const std::string& place) {
    std::vector<Receipt> receipts = folder.receipts();
    const auto is_default = [label = folder.default_label()](const Receipt& receipt) {
      return receipt.label == label;
    };
    std::ranges::stable_partition(receipts, is_default);
    for (const Receipt& receipt : receipts) {
      all.push_back({folder, receipt, receipt.checkpoint.empty() ? place : receipt.checkpoint,
                     is_default(receipt)});
    }
  };
  for (const std::filesystem::path& owner : folders_in(cache / "models")) {
    for (const std::filesystem::path& folder : folders_in(owner)) {
      add(ModelFolder(folder), owner.filename() / folder.filename());
    }
  }
  for (const std::filesystem::path& folder : folders_in(cache / "converted")) {
    add(ModelFolder(folder), folder);
  }
  return all;
}

PulledModel describe(const NamedReceipt& named) {
  PulledModel model{named.name(), named.receipt.files.front().path};
  for (const Receipt::Part& file : named.receipt.files) model.bytes += file.size;
  return model;
}

}  // namespace
}  // namespace kvgraft::hub

namespace kvgraft {

std::vector<PulledModel> pulled_models(const std::filesystem::path& cache) {
  std::vector<PulledModel> models;
  for (const hub::NamedReceipt& named : hub::all_receipts(cache)) {
    PulledModel model = hub::describe(named);
    const bool listed = std::ranges::count(models, model.path, &PulledModel::path) > 0;
    if (!listed && named.receipt.is_whole()) models.push_back(std::move(model));
  }
  return models;
}

PulledModel remove_model(std::string_view name, const PullOptions& options) {
  std::vector<std::string> others;
  for (const hub::NamedReceipt& named : hub::all_receipts(options.cache)) {
    if (named.is_called(name)) {
      named.folder.remove(named.receipt, options.cancel);
      return hub::describe(named);
    }
    if (name.substr(0, name.rfind(':')) == named.place) others.push_back(named.name());
  }
  fail(ErrorKind::NotFound, "no pulled model is called {}{}", excerpt(name, 1000),
       others.empty() ? "" : fmt::format("; there is {}", fmt::join(others, ", ")));
}

}  // namespace kvgraft
