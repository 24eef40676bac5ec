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
#include "documents/ranking.h"
#include "library/text_index.h"

namespace kvgraft::knowledge::documents {
namespace {

constexpr std::string_view kIndex = "paragraph_index";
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

/// People also ask for a document by its file's name.
std::string indexed_title(const StoredEntry& entry, const Piece& piece) {
  return fmt::format("{} {}", std::filesystem::path(entry.title).stem().native(), piece.title);
}

// The index holds paragraphs. A whole passage would match most questions by words that merely lie
// scattered over it.
void index(Library& library, const StoredEntry& entry, int64_t number, const Piece& piece) {
  sqlite::Database& database = library.database();
  const std::string title = indexed_title(entry, piece);
  for (const std::string_view paragraph : paragraphs_of(piece.text)) {
    database.run("INSERT INTO paragraphs VALUES (NULL, ?, ?, ?)", number,
                 paragraph.data() - piece.text.data(), paragraph.size());
    TextIndex(database, kIndex).insert(database.last_insert_id(), title, paragraph);
  }
}

void erase_row(Library& library, const StoredEntry& entry, const Row& row) {
  sqlite::Database& database = library.database();
  const std::string title = indexed_title(entry, row.piece);
  const std::string_view text = row.piece.text;
  const bool sound = row.is_sound();
  for (auto rows = database.query("SELECT number, start, size FROM paragraphs WHERE passage = ?",
                                  row.number);
       sound && rows.step();) {
    const size_t start = std::min<size_t>(rows.integer(1), text.size());
    TextIndex(database, kIndex).erase(rows.integer(0), title, text.substr(start, rows.integer(2)));
  }
  const bool indexed = database.run("DELETE FROM paragraphs WHERE passage = ?", row.number) > 0;
  database.run("DELETE FROM passages WHERE number = ?", row.number);
  // The index forgets a row only by the text that it was given. A new index leaves out all damaged
  // rows, so it is built once however many there are.
  if (!sound && indexed) reindex(library);
}

Passage passage_of(const StoredEntry& entry, const Row& row) {
  return {.source = {entry.id, entry.title, row.piece.shown(), row.piece.location},
          .owner = owner_of(entry.key, row.digest)};
}

}  // namespace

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
  )" + TextIndex::schema(kIndex);
}

std::vector<std::string> put(Library& library, const StoredEntry& entry, const Origin& origin,
                             const std::vector<Piece>& pieces) {
  sqlite::Database& database = library.database();
  database.run(
      "INSERT INTO documents VALUES (?1, ?2, ?3, ?4, ?5) "
      "ON CONFLICT DO UPDATE SET sha256 = ?2, passage_tokens = ?3, unread = ?4, encoding = ?5",
      entry.row, origin.sha256, origin.passage_tokens, origin.unread, origin.encoding);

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
      "SELECT sha256, passage_tokens, unread, encoding FROM documents WHERE entry = ?", entry.row);
  if (!row.step()) return std::nullopt;
  return Origin{row.text(0), static_cast<size_t>(row.integer(1)), row.text(2), row.text(3)};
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

std::vector<std::string> names_under(Library& library, std::string_view prefix) {
  std::vector<std::string> names;
  // No UTF-8 has the byte 0xFF, so this ends the range.
  for (auto rows = library.database().query(
           "SELECT title FROM entries WHERE kind = 'document' AND title >= ? AND title < ?", prefix,
           std::string(prefix) + '\xFF');
       rows.step();) {
    names.push_back(rows.text(0));
  }
  return names;
}

std::vector<Passage> search(Library& library, std::string_view question, size_t limit) {
  std::vector<Passage> found;
  std::set<std::string> digests;
  TextIndex index(library.database(), kIndex);
  for (const Hit& hit : rank_paragraphs(library.database(), index, question, limit)) {
    const auto keep = [&](const Row& row) {
      if (!row.is_sound()) return log::warn("{}", damage_of(library.at(row.entry), row));
      if (!digests.insert(row.digest).second) return;
      found.emplace_back(passage_of(library.at(row.entry), row)).coverage = hit.coverage;
    };
    for_each_row(library, keep, "WHERE number = (SELECT passage FROM paragraphs WHERE number = ?)",
                 hit.row);
    if (found.size() == limit) break;
  }
  return found;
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
  return {{"sha256", from->sha256},
          {"passage_tokens", from->passage_tokens},
          {"unread", from->unread},
          {"passages", std::move(pieces)}};
}

std::vector<std::string> put_content(Library& library, const StoredEntry& entry,
                                     const Json& content) {
  if (entry_key(EntryKind::Document, entry.title) != entry.key) {
    fail(ErrorKind::Corrupt, "the key of '{}' is not that of its name", excerpt(entry.title));
  }
  std::vector<Piece> pieces;
  for (const Json& piece : content.at("passages").get_ref<const Json::array_t&>()) {
    pieces.push_back({piece.at("title"), piece.at("location"), piece.at("text")});
  }
  return put(library, entry,
             {content.at("sha256"), content.at("passage_tokens"), content.at("unread")}, pieces);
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

void erase(Library& library, const StoredEntry& entry) {
  for_each_row(library, entry, [&](const Row& row) { erase_row(library, entry, row); });
  library.database().run("DELETE FROM documents WHERE entry = ?", entry.row);
}

void reindex(Library& library) {
  TextIndex(library.database(), kIndex).clear();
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
