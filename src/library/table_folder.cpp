#include "library/table_folder.h"

#include <set>

#include "base/file.h"
#include "base/hash.h"

namespace kvgraft::knowledge {
namespace {

constexpr std::string_view kUploads = "uploads";

}  // namespace

std::string stem_of_copy(const std::filesystem::path& file) {
  return to_hex(sha256(bytes_of(file.native()))).substr(0, kKeyDigits);
}

std::vector<std::filesystem::path> copy_files(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> files = list_dir(folder);
  std::erase_if(files, [](const std::filesystem::path& file) {
    return file.filename() == kUploads || file.extension() == ".encoding";
  });
  return files;
}

std::filesystem::path upload_folder(const Library& library, std::string_view key) {
  return library.table_folder() / kUploads / key;
}

void drop_unread_tables(Library& library) {
  const std::filesystem::path folder = library.table_folder();
  std::error_code error;
  if (!std::filesystem::exists(folder, error)) return;
  for (const std::filesystem::path& upload : list_dir(folder / kUploads)) {
    if (library.find_key(upload.filename().native())) continue;
    std::ranges::for_each(list_dir(upload), remove_file);
    std::filesystem::remove(upload, error);
  }
  std::set<std::string> read = {std::string(kUploads)};
  for (const std::filesystem::path& file : library.files_read()) {
    if (std::filesystem::exists(file, error)) read.insert(stem_of_copy(file));
  }
  for (const std::filesystem::path& file : list_dir(folder)) {
    if (!read.contains(file.filename().native().substr(0, kKeyDigits))) remove_file(file);
  }
}

}  // namespace kvgraft::knowledge
