#include "hub/gguf_choice.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/file.h"
#include "base/text.h"

namespace kvgraft::hub {
namespace {

constexpr std::string_view kExtension = ".gguf";
constexpr std::string_view kPartPattern = "-00000-of-00000";

bool is_split(std::string_view stem) {
  return stem.size() > kPartPattern.size() &&
         std::ranges::equal(
             stem.substr(stem.size() - kPartPattern.size()), kPartPattern,
             [](char c, char form) { return form == '0' ? is_digit(c) : c == form; });
}

bool is_complete(const std::vector<RemoteFile>& parts) {
  if (parts.size() == 1 && !is_split(std::filesystem::path(parts[0].path).stem().string())) {
    return true;
  }
  size_t number = 0;
  return std::ranges::all_of(parts, [&](const RemoteFile& part) {
    return part.path.ends_with(fmt::format("-{:05}-of-{:05}.gguf", ++number, parts.size()));
  });
}

/// The end of `name` from its last word that names a type, as "q4_k_m" in "tiny.q4_k_m".
std::string type_in(std::string_view name) {
  for (size_t start = name.size(); start-- > 0;) {
    if (start > 0 && std::string_view("-._").find(name[start - 1]) == std::string_view::npos) {
      continue;
    }
    const std::string_view rest = name.substr(start);
    for (const std::string_view lead : {"q", "iq", "tq", "f", "fp", "bf", "mxfp"}) {
      if (rest.starts_with(lead) && rest.size() > lead.size() && is_digit(rest[lead.size()])) {
        return std::string(rest.substr(0, rest.find_first_of("-.")));
      }
    }
  }
  return std::string(name);
}

}  // namespace

std::vector<GgufModel> gguf_models(std::span<const RemoteFile> files) {
  std::map<std::pair<std::string, bool>, GgufModel> by_path;
  for (const RemoteFile& file : files) {
    const std::filesystem::path path = file.path;
    if (path.extension() != kExtension || !is_plain_name(path.filename().string())) continue;
    std::string name = fold_case(path.stem().string());
    // Vision projectors and importance matrices are GGUF files, but no models.
    const auto mentions = [&](const char* word) { return name.find(word) != std::string::npos; };
    if (mentions("mmproj") || (mentions("imatrix") && type_in(name) == name)) continue;
    const bool split = is_split(name);
    if (split) name.resize(name.size() - kPartPattern.size());
    GgufModel& model = by_path[{path.parent_path() / name, split}];
    model.name = name;
    model.type = type_in(name);
    model.parts.push_back(file);
  }

  std::vector<GgufModel> models;
  for (auto& [key, model] : by_path) {
    std::ranges::sort(model.parts, {}, &RemoteFile::path);
    if (is_complete(model.parts)) models.push_back(std::move(model));
  }
  std::ranges::stable_sort(models, {}, [](const GgufModel& model) { return model.name.size(); });
  return models;
}

const GgufModel* choose_gguf(std::span<const GgufModel> models, std::string_view wanted) {
  if (wanted.empty()) {
    for (const std::string_view type : {"q8_0", "q4_k_m"}) {
      if (const GgufModel* model = choose_gguf(models, type)) return model;
    }
    return models.size() == 1 ? models.data() : nullptr;
  }
  if (wanted.ends_with(kExtension)) wanted.remove_suffix(kExtension.size());
  const auto found = std::ranges::find_if(models, [&](const GgufModel& model) {
    return model.type == wanted || model.name == wanted ||
           model.name.ends_with(fmt::format("-{}", wanted));
  });
  return found == models.end() ? nullptr : &*found;
}

}  // namespace kvgraft::hub
