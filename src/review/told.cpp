#include "review/told.h"

#include <nlohmann/json.hpp>

#include "base/hash.h"
#include "base/json.h"
#include "deposits/wording.h"
#include "library/removal.h"
#include "library/terms.h"
#include "library/words.h"

namespace kvgraft::knowledge {
namespace {

constexpr std::pair<const char*, std::string Told::*> kTexts[] = {
    {"question", &Told::question}, {"answer", &Told::answer},   {"deposit", &Told::deposit},
    {"stamp", &Told::stamp},       {"pattern", &Told::pattern}, {"path", &Told::path},
    {"passage", &Told::passage},   {"source", &Told::source},   {"note", &Told::note},
    {"asked", &Told::asked}};
constexpr std::pair<const char*, std::string Task::*> kTaskTexts[] = {
    {"template", &Task::question},
    {"program", &Task::program},
    {"sql", &Task::sql},
    {"test", &Task::test},
    {"entry_point", &Task::entry_point},
    {"arguments", &Task::arguments},
    {"parameters", &Task::parameters}};

template <class... Args>
std::optional<Told> answer_where(Library& library, std::string_view condition,
                                 const Args&... args) {
  LedgerFile& ledger = library.ledger_file();
  if (!ledger.exists()) return std::nullopt;
  auto row = ledger.database().query(
      fmt::format("SELECT text FROM answers WHERE {} ORDER BY number DESC", condition), args...);
  return row.step() ? parse_told(row.text(0)) : std::nullopt;
}

}  // namespace

Told Told::of(const Deposit& deposit) {
  Told told;
  told.question = deposit.question;
  told.answer = deposit.told();
  told.path = deposit.path;
  told.proposer = deposit.attestation;
  if (deposit.correction.empty()) told.task = deposit.task();
  told.task.id.clear();
  told.task.question = deposit.declared ? deposit.declared->question : "";
  if (deposit.declared) told.task.parameters = deposit.declared->parameters;
  return told;
}

std::string Told::id() const {
  constexpr size_t kDigits = 12;
  return to_hex(sha256(bytes_of(to_string(*this)))).substr(0, kDigits);
}

std::string to_string(const Told& told) {
  Json json = {{"leans", told.leans}};
  if (told.is_cut_off) json["is_cut_off"] = true;
  for (const auto& [name, member] : kTexts) {
    if (!(told.*member).empty()) json[name] = told.*member;
  }
  for (const auto& [name, member] : kTaskTexts) {
    if (!(told.task.*member).empty()) json[name] = told.task.*member;
  }
  if (told.proposer)
    json.update(
        {{"attested_by", to_string(told.proposer->attested_by)}, {"by", told.proposer->by}});
  return dump_json(json);
}

std::optional<Told> parse_told(std::string_view text) try {
  const Json json = Json::parse(text);
  Told told;
  told.leans = json.value("leans", false);
  told.is_cut_off = json.value("is_cut_off", false);
  for (const auto& [name, member] : kTexts) told.*member = json.value(name, "");
  for (const auto& [name, member] : kTaskTexts) told.task.*member = json.value(name, "");
  if (json.contains("by"))
    told.proposer = {attester_called(json.value("attested_by", "")), json["by"]};
  return told;
} catch (const Json::exception&) {
  return std::nullopt;
}

void remember_answer(Library& library, std::string_view asked, const Told& told,
                     std::string_view asker) {
  constexpr int64_t kMostAnswers = 1000;
  LedgerFile& ledger = library.ledger_file();
  ledger.write([&](sqlite::Database& file) {
    sqlite::Transaction transaction(file);
    file.run("INSERT OR REPLACE INTO answers VALUES (NULL, ?, ?, ?, ?)", told.id(),
             deposit_key(asked).append(asker), to_string(told),
             told.deposit.empty() && told.passage.empty() ? "" : told.source);
    file.run("DELETE FROM answers WHERE number <= ?", file.last_insert_id() - kMostAnswers);
    transaction.commit();
  });
  if (was_removed(library, told.source)) {
    ledger.forget_answers();
    ledger.forget_entries({told.source}, {});
    ledger.scrub();
  }
}

std::optional<Told> last_answer(Library& library, std::string_view asked, std::string_view asker) {
  std::optional<Told> told =
      answer_where(library, "key IN (?1, ?1 || ?2)", deposit_key(asked), asker);
  if (told && told->question.empty()) told->question = asked;  // As an earlier release kept it.
  return told;
}

void forget_answers_to(Library& library, std::string_view asked) {
  if (!library.ledger_file().exists()) return;
  library.ledger_file().write([&](sqlite::Database& file) {
    file.run("DELETE FROM answers WHERE substr(key, 1, ?) = ?", kKeyDigits, deposit_key(asked));
  });
}

std::optional<Told> answer_called(Library& library, std::string_view id) {
  return answer_where(library, "id = ?", id);
}

bool refers_back(std::string_view message) {
  // A wrong yes only makes a person type the question, so these lists may be generous.
  constexpr std::string_view kPointers =
      "it its they them their that this these those he she him his her same also too else "
      "instead es er ihn ihm dies diese dieser dieses davon dafür dazu auch ça cela celui celle "
      "il elle ils aussi eso esto ese esa ello ellos también questo quello anche isso isto ele "
      "ela também dat dit deze ook tego też это этого этот эта он она оно они его её их тоже "
      "它 他 她 他们 它们 这 那 这个 那个 呢 それ これ その この あれ";
  constexpr std::string_view kOpeners = "and or but so then und oder aber et mais y pero en а и";
  constexpr size_t kMostFragmentWords = 2;
  const std::vector<std::string> words = search_words(message);
  return words.size() <= kMostFragmentWords || is_one_of(words[0], kOpeners) ||
         words[1] == "about" || std::ranges::any_of(words, [&](const std::string& word) {
           return is_one_of(word, kPointers);
         });
}

}  // namespace kvgraft::knowledge
