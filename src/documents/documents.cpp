#include "documents/documents.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/text.h"
#include "documents/tables.h"
#include "library/text_index.h"

namespace kvgraft::knowledge::documents {
namespace {

constexpr size_t kDigestDigits = 32;

std::string digest_of(const Piece& piece) {
  return to_hex(Sha256().field(piece.title).field(piece.text).finish()).substr(0, kDigestDigits);
}

struct Row {
  int64_t number = 0;
  int64_t entry = 0;
  std::string digest;
  Piece piece;

  bool is_sound() const { return digest_of(piece) == digest; }
};

std::string damage_of(const StoredEntry& entry, const Row& row) {
  return fmt::format("{}, {}: the text does not match its hash; add it again", entry.title,
                     row.piece.location);
}

template <class... Args>
void for_each_row(Library& library, const std::function<void(Row)>& visit,
                  std::string_view condition, const Args&... args) {
  const std::string sql = fmt::format(
      "SELECT number, entry, digest, title, location, text FROM passages {}", condition);
  for (auto rows = library.database().query(sql, args...); rows.step();) {
    visit({rows.integer(0), rows.integer(1), rows.text(2),
           Piece{rows.text(3), rows.text(4), rows.text(5)}});
  }
}

void for_each_row(Library& library, const StoredEntry& entry,
                  const std::function<void(Row)>& visit) {
  for_each_row(library, visit, "WHERE entry = ? ORDER BY place", entry.row);
}

/// The part of a passage from `start` on, in the document `name`.
Paragraph paragraph_at(const std::string& name, const Piece& piece, size_t start, size_t size) {
  start = std::min(start, piece.text.size());
  const std::string file = std::filesystem::path(name).filename();
  const std::string_view header = header_before(piece.text, find_tables(name, piece.text), start);
  return {.title = piece.title,
          .names = fmt::format("{}\n{}", file.substr(0, file.find('.', 1)), piece.title),
          .text = std::string(header).append(piece.text, start, size)};
}

void index(Library& library, const StoredEntry& entry, int64_t number, const Piece& piece) {
  sqlite::Database& database = library.database();
  for (const std::string_view part :
       paragraphs_of(piece.text, find_tables(entry.title, piece.text))) {
    const size_t start = part.data() - piece.text.data();
    database.run("INSERT INTO paragraphs VALUES (NULL, ?, ?, ?)", number, start, part.size());
    const Paragraph paragraph = paragraph_at(entry.title, piece, start, part.size());
    TextIndex(database, kParagraphWords)
        .insert(database.last_insert_id(), paragraph.names, paragraph.text);
  }
}

void erase_row(Library& library, const StoredEntry& entry, const Row& row) {
  sqlite::Database& database = library.database();
  const bool sound = row.is_sound();
  for (auto rows = database.query("SELECT number, start, size FROM paragraphs WHERE passage = ?",
                                  row.number);
       sound && rows.step();) {
    const Paragraph paragraph =
        paragraph_at(entry.title, row.piece, rows.integer(1), rows.integer(2));
    TextIndex(database, kParagraphWords).erase(rows.integer(0), paragraph.names, paragraph.text);
  }
  const bool indexed = database.run("DELETE FROM paragraphs WHERE passage = ?", row.number) > 0;
  database.run("DELETE FROM passages WHERE number = ?", row.number);
  // The index forgets a row only by the text that it was given. A new index leaves out all damaged
  // rows, so it is built once however many there are.
  if (!sound && indexed) reindex(library);
}

std::vector<int64_t> numbers_in(sqlite::Statement rows) {
  std::vector<int64_t> numbers;
  while (rows.step()) numbers.push_back(rows.integer(0));
  return numbers;
}

Passage passage_of(const StoredEntry& entry, const Row& row) {
  const std::string shown = row.piece.shown();
  return {Source{entry.id, entry.title, shown, row.piece.location}, owner_of(entry.key, row.digest),
          shown.size() - row.piece.text.size()};
}

}  // namespace

std::string key_of(std::string_view name, std::string_view first_sha256) {
  return entry_key(EntryKind::Document, first_sha256.empty()
                                            ? std::string(name)
                                            : fmt::format("{}{}{}", name, '\0', first_sha256));
}

std::string schema() {
  return R"(
    CREATE TABLE documents (
      entry INTEGER PRIMARY KEY REFERENCES entries,
      sha256 TEXT NOT NULL, passage_tokens INTEGER NOT NULL, unread TEXT NOT NULL);
    CREATE TABLE passages (
      number INTEGER PRIMARY KEY, entry INTEGER NOT NULL REFERENCES documents,
      place INTEGER NOT NULL, digest TEXT NOT NULL,
      title TEXT NOT NULL, location TEXT NOT NULL, text TEXT NOT NULL);
    CREATE INDEX passage_places ON passages (entry, place);
    CREATE TABLE paragraphs (
      number INTEGER PRIMARY KEY, passage INTEGER NOT NULL REFERENCES passages,
      start INTEGER NOT NULL, size INTEGER NOT NULL);
    CREATE INDEX paragraphs_of_passages ON paragraphs (passage);
  )" + TextIndex::schema(kParagraphWords);
}

std::vector<std::string> put(Library& library, const StoredEntry& entry, const Origin& origin,
                             const std::vector<Piece>& pieces) {
  sqlite::Database& database = library.database();
  database.run(
      "INSERT INTO documents VALUES (?1, ?2, ?3, ?4, ?5, ?6) "
      "ON CONFLICT DO UPDATE SET sha256 = ?2, passage_tokens = ?3, unread = ?4, encoding = ?5",
      entry.row, origin.sha256, origin.passage_tokens, origin.unread, origin.encoding,
      origin.first_sha256);

  // A passage that only moved keeps its row, and with it its place in the index.
  std::multimap<std::string, int64_t> unused;
  for_each_row(library, entry, [&](const Row& row) {
    unused.emplace(row.is_sound() ? row.digest : "", row.number);
  });
  std::set<std::string> current;
  for (size_t place = 0; place < pieces.size(); ++place) {
    const Piece& piece = pieces[place];
    const std::string& digest = *current.insert(digest_of(piece)).first;
    if (const auto kept = unused.extract(digest)) {
      database.run("UPDATE passages SET place = ?, location = ? WHERE number = ?", place,
                   piece.location, kept.mapped());
      continue;
    }
    database.run("INSERT INTO passages VALUES (NULL, ?, ?, ?, ?, ?, ?)", entry.row, place, digest,
                 piece.title, piece.location, piece.text);
    index(library, entry, database.last_insert_id(), piece);
  }

  std::vector<std::string> stale;
  const auto drop = [&](const Row& row) {
    erase_row(library, entry, row);
    if (!current.contains(row.digest)) stale.push_back(owner_of(entry.key, row.digest));
  };
  for (const auto& [digest, number] : unused)
    for_each_row(library, drop, "WHERE number = ?", number);
  return stale;
}

std::optional<Origin> origin(Library& library, const StoredEntry& entry) {
  auto row = library.database().query(
      "SELECT sha256, passage_tokens, unread, encoding, first_sha256 FROM documents WHERE entry = "
      "?",
      entry.row);
  if (!row.step()) return std::nullopt;
  return Origin{row.text(0), static_cast<size_t>(row.integer(1)), row.text(2), row.text(3),
                row.text(4)};
}

bool is_intact(Library& library, const StoredEntry& entry) {
  bool intact = true;
  for_each_row(library, entry, [&](const Row& row) { intact = intact && row.is_sound(); });
  return intact;
}

bool keep_if_same(Library& library, const StoredEntry& entry, const Origin& now,
                  const std::vector<Piece>& pieces) {
  sqlite::Transaction transaction(library.database());
  std::vector<Piece> stored;
  for_each_row(library, entry, [&](const Row& row) {
    if (row.is_sound()) stored.push_back(row.piece);
  });
  if (stored != pieces || count_passages(library, entry) != pieces.size()) return false;
  library.database().run("UPDATE documents SET encoding = ? WHERE entry = ?", now.encoding,
                         entry.row);
  transaction.commit();
  return true;
}

size_t count_passages(Library& library, const StoredEntry& entry) {
  return library.database().integer("SELECT count(*) FROM passages WHERE entry = ?", entry.row);
}

std::vector<Passage> passages(Library& library, const StoredEntry& entry) {
  std::vector<Passage> all;
  for_each_row(library, entry, [&](const Row& row) { all.push_back(passage_of(entry, row)); });
  return all;
}

std::vector<StoredEntry> added_under(Library& library, std::string_view prefix) {
  std::vector<StoredEntry> entries;
  // No UTF-8 has the byte 0xFF, so this ends the range.
  for (const int64_t row :
       numbers_in(library.database().query("SELECT row FROM entries WHERE kind = 'document' AND "
                                           "title >= ? AND title < ? AND added_here",
                                           prefix, std::string(prefix) + '\xFF'))) {
    entries.push_back(library.at(row));
  }
  return entries;
}

std::optional<Passage> passage(Library& library, int64_t number) {
  std::optional<Passage> found;
  const auto keep = [&](const Row& row) {
    const StoredEntry entry = library.at(row.entry);
    if (!row.is_sound()) return log::warn("{}", damage_of(entry, row));
    found = passage_of(entry, row);
  };
  for_each_row(library, keep, "WHERE number = ?", number);
  return found;
}

std::optional<Paragraph> paragraph(Library& library, int64_t number) {
  auto row = library.database().query(
      "SELECT entries.title, passages.title, text, start, size, passage, entry FROM paragraphs "
      "JOIN passages ON passages.number = passage JOIN entries ON row = entry "
      "WHERE paragraphs.number = ?",
      number);
  if (!row.step()) return std::nullopt;
  Paragraph found = paragraph_at(row.text(0), {.title = row.text(1), .text = row.text(2)},
                                 row.integer(3), row.integer(4));
  found.number = number;
  found.passage = row.integer(5);
  found.entry = row.integer(6);
  return found;
}

size_t last_paragraph(Library& library) {
  return library.database().integer("SELECT max(number) FROM paragraphs");
}

std::vector<int64_t> paragraphs_within(Library& library, std::string_view path) {
  const std::string folder = std::string(path).append(path.ends_with('/') ? "" : "/");
  return numbers_in(library.database().query(
      "SELECT paragraphs.number FROM entries CROSS JOIN passages ON entry = row "
      "CROSS JOIN paragraphs ON passage = passages.number WHERE kind = 'document' "
      "AND (entries.title = ? OR entries.title >= ? AND entries.title < ?) ORDER BY 1",
      path, folder, folder + '\xFF'));
}

Json content(Library& library, const StoredEntry& entry) {
  const sqlite::Transaction snapshot(library.database(), sqlite::Transaction::Mode::Read);
  const std::optional<Origin> from = origin(library, entry);
  if (!from) fail(ErrorKind::NotFound, "'{}' has just been removed", entry.id);
  Json pieces = Json::array();
  for_each_row(library, entry, [&](const Row& row) {
    if (!row.is_sound()) throw Error(ErrorKind::Corrupt, damage_of(entry, row));
    pieces.push_back(
        {{"title", row.piece.title}, {"location", row.piece.location}, {"text", row.piece.text}});
  });
  Json json = {{"sha256", from->sha256},
               {"passage_tokens", from->passage_tokens},
               {"unread", from->unread},
               {"passages", std::move(pieces)}};
  if (!from->first_sha256.empty()) json["first_sha256"] = from->first_sha256;
  return json;
}

std::vector<std::string> put_content(Library& library, const StoredEntry& entry,
                                     const Json& content) {
  const std::string first_sha256 = content.value("first_sha256", "");
  if (key_of(entry.title, first_sha256) != entry.key) {
    fail(ErrorKind::Corrupt, "the key of '{}' is not that of its name", excerpt(entry.title));
  }
  std::vector<Piece> pieces;
  for (const Json& piece : content.at("passages").get_ref<const Json::array_t&>()) {
    pieces.push_back({piece.at("title"), piece.at("location"), piece.at("text")});
  }
  return put(
      library, entry,
      {content.at("sha256"), content.at("passage_tokens"), content.at("unread"), "", first_sha256},
      pieces);
}

std::vector<std::string> owners(Library& library, const StoredEntry& entry) {
  std::vector<std::string> all;
  for (auto rows = library.database().query("SELECT DISTINCT digest FROM passages WHERE entry = ?",
                                            entry.row);
       rows.step();) {
    all.push_back(owner_of(entry.key, rows.text(0)));
  }
  return all;
}

std::vector<std::string> texts(Library& library, const StoredEntry& entry) {
  std::vector<std::string> all;
  for_each_row(library, entry, [&](Row row) { all.push_back(std::move(row.piece.text)); });
  return all;
}

void erase(Library& library, const StoredEntry& entry) {
  for_each_row(library, entry, [&](const Row& row) { erase_row(library, entry, row); });
  library.database().run("DELETE FROM documents WHERE entry = ?", entry.row);
}

void reindex(Library& library) {
  TextIndex(library.database(), kParagraphWords).clear();
  library.database().run("DELETE FROM paragraphs");
  const auto add = [&](const Row& row) {
    if (row.is_sound()) index(library, library.at(row.entry), row.number, row.piece);
  };
  for_each_row(library, add, "");
}

std::vector<std::string> problems(Library& library) {
  std::vector<std::string> found;
  const auto check = [&](const Row& row) {
    if (!row.is_sound()) found.push_back(damage_of(library.at(row.entry), row));
  };
  for_each_row(library, check, "");
  return found;
}

}  // namespace kvgraft::knowledge::documents
