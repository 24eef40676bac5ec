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

/// How much a file's path suggests a drafter for speculation: 2 if its name opens with such a word,
/// 1 if it has one elsewhere, as whole models may too, and otherwise 0.
int drafter_signs(const std::filesystem::path& path) {
  const auto words_of = [](const std::string& text) {
    std::string words = ' ' + fold_case(text) + ' ';
    std::ranges::replace_if(
        words, [](char c) { return c == '-' || c == '_' || c == '.' || c == '/'; }, ' ');
    return words;
  };
  int signs = 0;
  for (const char* word : {" mtp ", " eagle ", " eagle3 ", " dflash ", " draft ", " drafter "}) {
    if (words_of(path.filename()).starts_with(word)) return 2;
    if (words_of(path).find(word) != std::string::npos) signs = 1;
  }
  return signs;
}

/// Marks the files that look more like drafters than others beside them do.
void mark_drafters(std::vector<GgufModel>& models) {
  const auto signs = [](const GgufModel& model) { return drafter_signs(model.parts[0].path); };
  if (models.empty()) return;
  const int fewest = signs(*std::ranges::min_element(models, {}, signs));
  for (GgufModel& model : models) {
    model.is_drafter = signs(model) > fewest;
    if (model.is_drafter) model.type = model.name;
  }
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
  mark_drafters(models);
  return models;
}

const GgufModel* choose_gguf(std::span<const GgufModel> models, std::string_view wanted) {
  if (wanted.empty()) {
    for (const std::string_view type : {"q8_0", "q4_k_m"}) {
      if (const GgufModel* model = choose_gguf(models, type)) return model;
    }
    if (std::ranges::count(models, false, &GgufModel::is_drafter) != 1) return nullptr;
    return &*std::ranges::find(models, false, &GgufModel::is_drafter);
  }
  if (wanted.ends_with(kExtension)) wanted.remove_suffix(kExtension.size());
  const auto found = std::ranges::find_if(models, [&](const GgufModel& model) {
    return model.type == wanted || model.name == wanted ||
           (!model.is_drafter && model.name.ends_with(fmt::format("-{}", wanted)));
  });
  return found == models.end() ? nullptr : &*found;
}

}  // namespace kvgraft::hub
