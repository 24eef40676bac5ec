#include "library/chats.h"

#include <fmt/format.h>

#include "base/first.h"
#include "base/text.h"

namespace kvgraft::knowledge {
namespace {

constexpr std::string_view kLastUse = "(SELECT max(number) FROM turns WHERE chat = chats.number)";

}  // namespace

std::string SavedChat::label() const {
  return name.empty() ? fmt::format("chat {}", number) : fmt::format("chat '{}'", excerpt(name));
}

template <class... Args>
std::vector<SavedChat> Chats::select(std::string_view condition, const Args&... args) {
  std::vector<SavedChat> chats;
  if (!file_.exists()) return chats;
  sqlite::Database& database = file_.database();
  const std::string sql =
      fmt::format("SELECT name, system, shown, context, number FROM chats {}", condition);
  for (auto rows = database.query(sql, args...); rows.step();) {
    SavedChat& chat = chats.emplace_back();
    chat.name = rows.text(0);
    chat.system = rows.text(1);
    chat.shown = rows.integer(2);
    chat.context = static_cast<int>(rows.integer(3));
    chat.number = rows.integer(4);
    for (auto turns = database.query(
             "SELECT message, reply, source, number FROM turns WHERE chat = ? ORDER BY number",
             chat.number);
         turns.step();) {
      const auto source = turns.is_null(2) ? std::nullopt : std::optional(turns.text(2));
      chat.turns.push_back({turns.text(0), turns.text(1), source, turns.integer(3)});
    }
  }
  return chats;
}

std::vector<SavedChat> Chats::all() { return select(fmt::format("ORDER BY {}", kLastUse)); }

std::optional<SavedChat> Chats::named(std::string_view name) {
  return first_of(
      select(fmt::format("WHERE name IS nullif(?, '') ORDER BY {} DESC LIMIT 1", kLastUse), name));
}

std::optional<SavedChat> Chats::numbered(int64_t number) {
  return first_of(select("WHERE number = ?", number));
}

void Chats::save_last_turn(SavedChat& chat) {
  sqlite::Database& database = file_.database();
  database.execute("PRAGMA synchronous = FULL");
  sqlite::Transaction transaction(database);
  // The chat may be new, may have been wiped, or may just have been begun by another process.
  const int64_t number = database.integer(
      "INSERT INTO chats VALUES (nullif(?1, 0), nullif(?2, ''), ?3, ?4, ?5) "
      "ON CONFLICT DO UPDATE SET system = ?3, shown = ?4, context = ?5 RETURNING number",
      chat.number, chat.name, chat.system, chat.shown, chat.context);
  Turn& turn = chat.turns.back();
  database.run("INSERT OR REPLACE INTO turns VALUES (nullif(?, 0), ?, ?, ?, ?)", turn.number,
               number, turn.message, turn.reply, turn.source);
  const int64_t turn_number = database.last_insert_id();
  transaction.commit();
  chat.number = number;
  turn.number = turn_number;
}

void Chats::refresh(SavedChat& chat) {
  std::erase_if(chat.turns, [this](const Turn& turn) {
    return turn.number != 0 &&
           file_.database().integer("SELECT 1 FROM turns WHERE number = ?", turn.number) == 0;
  });
}

void Chats::erase(const std::vector<int64_t>& turns) {
  if (turns.empty()) return;
  sqlite::Transaction transaction(file_.database());
  for (const int64_t turn : turns) file_.database().run("DELETE FROM turns WHERE number = ?", turn);
  transaction.commit();
}

void Chats::erase_all() {
  if (file_.exists() && file_.database().integer("SELECT count(*) FROM chats") > 0)
    file_.database().run("DELETE FROM chats");
}

}  // namespace kvgraft::knowledge
