#include <fmt/ranges.h>
#include <sys/stat.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "base/error.h"
#include "base/log.h"
#include "base/size.h"
#include "base/text.h"
#include "hub/convert.h"
#include "hub/gguf_choice.h"
#include "hub/model_folder.h"
#include "hub/repository.h"
#include "hub/safetensors.h"
#include "kvgraft/hub.h"

namespace kvgraft::hub {
namespace fs = std::filesystem;
namespace {

struct ModelName {
  std::string place;    ///< A path, or `owner/name`.
  std::string quant;    ///< In lower case; may be empty.
  bool on_hub = false;  ///< The name began with the hub's address.
};

fs::file_status status_of(const fs::path& path) {
  std::error_code ignored;
  return fs::status(path, ignored);
}

ModelName parse_name(std::string_view text, const std::string& quant) {
  ModelName name;
  for (const std::string_view host :
       {"https://huggingface.co/", "huggingface.co/", "https://hf.co/", "hf.co/"}) {
    if (!text.starts_with(host) || fs::exists(status_of(text))) continue;
    name.on_hub = true;
    text.remove_prefix(host.size());
    text = text.substr(0, text.find('?'));
    if (text.ends_with('/')) text.remove_suffix(1);
    // An address from the browser goes on after the name, as in "/tree/main" or "/blob/main/FILE".
    const size_t name_end = text.find('/', text.find('/') + 1);
    if (name_end != std::string_view::npos && text.ends_with(".gguf")) {
      name.quant = fold_case(text.substr(text.rfind('/') + 1));
    }
    const std::string_view rest = text.substr(std::min(name_end, text.size()));
    if (rest.find("/main") != std::string_view::npos) text.remove_suffix(rest.size());
  }
  const size_t colon = text.find_last_of(":/");
  if (colon != std::string_view::npos && text[colon] == ':' && !fs::exists(status_of(text))) {
    name.quant = fold_case(text.substr(colon + 1));
    text = text.substr(0, colon);
  }
  if (!quant.empty() && !name.quant.empty() && fold_case(quant) != name.quant) {
    fail(ErrorKind::InvalidInput, "two types were asked for: {} and {}", excerpt(name.quant),
         excerpt(quant));
  }
  if (!quant.empty()) name.quant = fold_case(quant);
  if (name.quant.size() > 80)
    fail(ErrorKind::InvalidInput, "no type is called {}", excerpt(name.quant));
  name.place = text;
  return name;
}

bool is_repository_name(std::string_view name) {
  const auto is_part = [](std::string_view part) {
    return !part.empty() && part.size() <= 96 && part[0] != '.' && part[0] != '-' &&
           std::ranges::all_of(part, [](unsigned char c) {
             return (c < 128 && std::isalnum(c) != 0) || c == '-' || c == '_' || c == '.';
           });
  };
  const size_t slash = name.find('/');
  return slash != std::string_view::npos && is_part(name.substr(0, slash)) &&
         is_part(name.substr(slash + 1));
}

bool looks_like_path(const fs::path& name) {
  const std::string extension = fold_case(name.extension().string());
  return extension == ".gguf" || extension == ".safetensors" || extension == ".bin";
}

fs::path convert_into(const ModelFolder& cached, const fs::path& checkpoint,
                      const std::string& quant, const PullOptions& options) {
  log::info("converting to {}", quant);
  const std::array files = {cached.path() / (quant + ".gguf")};
  convert(checkpoint, quant, files[0], options.cancel);
  return cached.publish(std::array{quant}, files);
}

/// Changes whenever a file of the checkpoint is written to or replaced.
std::string fingerprint(const fs::path& folder) {
  std::vector<std::string> names = shard_names(folder);
  names.emplace_back("config.json");
  std::ranges::copy(checkpoint_files(folder), std::back_inserter(names));
  Sha256 hash;
  for (const std::string& name : names) {
    struct stat info{};
    if (stat((folder / name).c_str(), &info) != 0) continue;
    hash.field(fmt::format("{} {} {} {}.{}", name, info.st_ino, info.st_size, info.st_ctim.tv_sec,
                           info.st_ctim.tv_nsec));
  }
  return to_hex(hash.finish());
}

fs::path pull_folder(const fs::path& folder, std::string quant, const PullOptions& options) {
  if (!size_of_file(folder / "config.json") ||
      !(size_of_file(folder / kSingleShard) || size_of_file(folder / kShardIndex))) {
    fail(ErrorKind::InvalidInput,
         "{} is a folder, but no checkpoint with config.json and model.safetensors; name a GGUF "
         "file instead",
         folder.string());
  }
  if (quant.empty()) quant = kDefaultQuant;
  const std::string source = fs::canonical(folder);
  const std::string id = to_hex(sha256(bytes_of(source))).substr(0, 16);
  const ModelFolder cached(options.cache / "converted" / id, source, fingerprint(folder));
  if (const auto path = cached.find(quant, options.verify)) return *path;
  check_convertible(folder, quant);
  const File lock = cached.lock(options.cancel);
  if (const auto path = cached.find(quant, options.verify)) return *path;
  return convert_into(cached, folder, quant, options);
}

fs::path pull_file(const ModelName& name, const PullOptions& options) {
  fs::path path = fs::absolute(name.place);
  if (path.extension() == ".safetensors")
    return pull_folder(path.parent_path(), name.quant, options);
  std::string magic(4, '\0');
  if (fs::is_regular_file(status_of(path))) {
    File::open(path).read(std::as_writable_bytes(std::span(magic)));
  }
  if (magic != "GGUF") {
    fail(ErrorKind::InvalidInput,
         "{} is not a GGUF model; name a GGUF file, a safetensors folder or owner/name",
         name.place);
  }
  if (!name.quant.empty()) log::warn("{} is a GGUF file, and is used as it is", name.place);
  return path;
}

fs::path download_gguf(Repository& repository, const GgufModel& model, const ModelFolder& cached,
                       const std::string& label) {
  std::vector<fs::path> files;
  for (const RemoteFile& part : model.parts) {
    // Folders of a repository may hold files of one name.
    std::string name = part.path;
    std::ranges::replace(name, '/', '_');
    if (!is_plain_name(name)) fail(ErrorKind::InvalidInput, "bad file name {}", excerpt(part.path));
    repository.download(part, files.emplace_back(cached.path() / name));
  }
  std::vector<std::string> labels = {label};
  if (label == kDefaultLabel) labels.push_back(model.type);
  return cached.publish(labels, files);
}

fs::path download_and_convert(Repository& repository, const std::string& quant,
                              const ModelFolder& cached, const PullOptions& options) {
  const fs::path checkpoint = cached.path() / "checkpoint";
  const auto fetch = [&](const std::string& name) {
    create_private_dir((checkpoint / name).parent_path());
    remove_file(checkpoint / name);
    if (const RemoteFile* file = repository.find(name))
      repository.download(*file, checkpoint / name);
  };
  fetch("config.json");
  std::ranges::for_each(checkpoint_files(checkpoint), fetch);
  check_convertible(checkpoint, quant);  // Before the gigabytes.

  std::vector<const RemoteFile*> shards;
  uint64_t bytes = 0;
  for (const std::string& name : shard_names(checkpoint)) {
    const RemoteFile* file = shards.emplace_back(repository.find(name));
    if (file == nullptr) fail(ErrorKind::InvalidInput, "{} lacks {}", repository.name(), name);
    bytes += file->size;
  }
  if (shards.size() > 1) {
    log::info("{} is not here yet: it takes a download of {}, once, and is kept as {} in {}",
              repository.name(), format_size(bytes), quant, cached.path().string());
  }
  for (const RemoteFile* file : shards) repository.download(*file, checkpoint / file->path);
  fs::path path = convert_into(cached, checkpoint, quant, options);
  std::error_code ignored;
  fs::remove_all(checkpoint, ignored);
  return path;
}

[[noreturn]] void fail_to_choose(const ModelName& name, std::span<const GgufModel> models) {
  if (models.empty()) {
    fail(ErrorKind::InvalidInput,
         "{} holds neither a GGUF model nor a safetensors checkpoint; use a GGUF repository of it, "
         "as owner/name-GGUF:Q4_K_M",
         name.place);
  }
  std::set<std::string> types;
  for (const GgufModel& model : models) types.insert(excerpt(model.type));
  fail(ErrorKind::NotFound, "{0} has no {1} model; ask for {0}:TYPE with one of {2}", name.place,
       name.quant.empty() ? kDefaultQuant : excerpt(name.quant), fmt::join(types, ", "));
}

fs::path pull_repository(const ModelName& name, const PullOptions& options) {
  const ModelFolder cached(options.cache / "models" / name.place);
  const std::string label(name.quant.empty() ? kDefaultLabel : name.quant);
  const std::string quant(name.quant.empty() ? kDefaultQuant : name.quant);
  const auto find = [&] {
    return cached.find(name.quant.empty() ? cached.default_label() : label, options.verify);
  };
  if (const auto path = find()) return *path;

  const fs::path owner = fs::path(name.place).parent_path();
  if (!name.on_hub && fs::is_directory(status_of(owner))) {
    fail(ErrorKind::NotFound, "no model at {0}; for the repository of that name, say hf.co/{0}",
         name.place);
  }
  Repository repository(name.place, options.cancel);
  const std::vector<GgufModel> models = gguf_models(repository.files());
  const GgufModel* model = choose_gguf(models, name.quant);
  const bool has_checkpoint =
      repository.find("config.json") != nullptr &&
      (repository.find(kSingleShard) != nullptr || repository.find(kShardIndex) != nullptr);
  if (model == nullptr && !has_checkpoint) fail_to_choose(name, models);

  const File lock = cached.lock(options.cancel);
  if (const auto path = find()) return *path;
  return model != nullptr ? download_gguf(repository, *model, cached, label)
                          : download_and_convert(repository, quant, cached, options);
}

}  // namespace
}  // namespace kvgraft::hub

namespace kvgraft {

std::filesystem::path pull_model(std::string_view text, const PullOptions& options) {
  const hub::ModelName name = hub::parse_name(text, options.quant);
  const std::filesystem::file_status status = hub::status_of(name.place);
  if (!name.on_hub && is_directory(status))
    return hub::pull_folder(name.place, name.quant, options);
  if (!name.on_hub && exists(status)) return hub::pull_file(name, options);
  if (!hub::is_repository_name(name.place) || (!name.on_hub && hub::looks_like_path(name.place))) {
    fail(
        ErrorKind::NotFound,
        "no model at \"{}\": name a GGUF file, a checkpoint's folder, or a Hugging Face repository "
        "as owner/name",
        excerpt(text, 1000));
  }
  return hub::pull_repository(name, options);
}

}  // namespace kvgraft
