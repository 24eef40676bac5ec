#include "tables/added.h"

#include <algorithm>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "library/table_folder.h"
#include "library/words.h"
#include "tables/copy.h"
#include "tables/dataset.h"

namespace kvgraft::knowledge::tables {
namespace {

/// The name is a client's text, so only its last part is used, and only inside our folder.
std::filesystem::path keep_upload(Library& library, const StoredEntry& entry,
                                  const Upload& upload) {
  constexpr size_t kMaxStemBytes = 150;
  const std::filesystem::path name(upload.name);
  const std::filesystem::path folder = std::filesystem::absolute(upload_folder(library, entry.key));
  std::filesystem::path path = (folder / truncate_utf8(name.stem().native(), kMaxStemBytes))
                                   .concat(name.extension().native());
  create_private_dir(folder);
  write_file(path, bytes_of(upload.bytes));
  return path.lexically_normal();
}

std::string words_of(const std::vector<TypedTable>& tables) {
  std::string words;
  for (const TypedTable& table : tables) {
    words += table.name + '\n';
    for (const TypedColumn& column : table.columns) {
      words += column.name + '\n';
      for (const std::string& sample : column.samples) {
        if (split_words(sample).size() <= 2) words += sample + '\n';
      }
    }
  }
  return words;
}

}  // namespace

std::vector<std::string> add_table(Session& session, const Added& added, std::string_view encoding,
                                   const Upload* upload) {
  const std::string extension = fold_case(std::filesystem::path(added.name).extension().native());
  Library& library = session.library();
  const std::optional<StoredEntry> entry =
      is_one_of(extension, ".csv .tsv .xlsx .xlsm") && !session.cancelled() ? library.find(added.id)
                                                                            : std::nullopt;
  if (!entry) return {};
  const std::filesystem::path path =
      upload != nullptr ? keep_upload(library, *entry, *upload) : std::filesystem::path(added.name);
  const Limits limits = limits_of(session);
  keep_encoding(path, encoding, limits);
  std::vector<std::string> report;
  try {
    const Dataset data(path, limits);
    if (!std::ranges::all_of(data.typed_tables(), &TypedTable::is_prose)) {
      library.database().run("INSERT OR REPLACE INTO added_tables VALUES (?, ?, ?)", entry->row,
                             path.native(), words_of(data.typed_tables()));
      return data.report();
    }
  } catch (const Error& error) {
    if (!error.is_bad_input()) throw;
    report.push_back(fmt::format("It is only read as text, since a query {}.", error.what()));
  }
  library.database().run("DELETE FROM added_tables WHERE entry = ?", entry->row);
  drop_unread_tables(library);
  return report;
}

std::vector<AddedTable> added_tables(Library& library) {
  std::vector<AddedTable> all;
  for (auto rows = library.database().query(
           "SELECT id, title, path, words FROM added_tables JOIN entries ON row = entry "
           "ORDER BY updated_ms DESC");
       rows.step();) {
    if (std::error_code error; std::filesystem::is_regular_file(rows.text(2), error))
      all.push_back({rows.text(0), rows.text(1), rows.text(2), rows.text(3)});
  }
  return all;
}

}  // namespace kvgraft::knowledge::tables
