#include "deposits/deposit.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/text.h"
#include "library/entry.h"
#include "sandbox/variation.h"
#include "tables/postgres_url.h"

namespace kvgraft::knowledge {
namespace {

std::string hex_sha256(std::string_view text) { return to_hex(sha256(bytes_of(text))); }

Json hashes_of(const Deposit& deposit) {
  const Task task = deposit.task();
  Sha256 verifier;
  verifier.field(task.answer).field(task.test).field(task.entry_point);
  Json hashes = {{"question", hex_sha256(task.question)},
                 {"program", hex_sha256(task.program)},
                 {"answer", hex_sha256(deposit.answer)},
                 {"verifier", to_hex(verifier.finish())}};
  if (!task.sql.empty()) hashes["sql"] = hex_sha256(task.sql);
  if (!deposit.file.empty()) hashes["file"] = hex_sha256(deposit.file);
  if (!deposit.correction.empty()) hashes["correction"] = hex_sha256(deposit.correction);
  if (const auto& declared = deposit.declared) {
    Sha256 hash;
    hash.field(declared->question).field(declared->arguments).field(declared->parameters);
    hashes["declared"] = to_hex(hash.finish());
  }
  return hashes;
}

}  // namespace

Body Body::of(const Task& task) {
  if (!task.sql.empty()) return {Kind::Query, task.sql};
  if (task.program.empty()) return {};
  return {task.test.empty() || !task.answer.empty() ? Kind::Program : Kind::Function, task.program};
}

Deposit Deposit::of(const Task& task, std::string answer) {
  return {.id = task.id,
          .question = task.question,
          .body = Body::of(task),
          .answer = std::move(answer),
          .verifier = Verifier{task.answer, task.test, task.entry_point}};
}

Task Deposit::task() const {
  return {.id = id,
          .question = question,
          .answer = verifier.answer,
          .test = verifier.test,
          .entry_point = verifier.entry_point,
          .program = is(Body::Kind::Query) ? "" : body.code,
          .sql = is(Body::Kind::Query) ? body.code : "",
          .arguments = declared ? declared->arguments : ""};
}

bool Deposit::runs_afresh() const {
  return body.computes() && (!file.empty() || may_vary(body.code));
}

size_t Deposit::answer_lines() const {
  const bool is_a_report = verifier.answer.empty() && !file.empty();
  return is_a_report ? SIZE_MAX : std::max<size_t>(split_lines(answer).size(), 1);
}

std::optional<std::string> Deposit::lack_of_file() const {
  if (std::error_code error;
      file.empty() || tables::is_a_server(path) || std::filesystem::is_regular_file(path, error))
    return std::nullopt;
  return fmt::format("{} reads {}, which {}; attach it with `kvgraft learn --attach FILE`.", id,
                     excerpt(file),
                     path.empty() ? "is not attached here" : "is no longer where it was");
}

bool Deposit::is_a_solved_text() const {
  return is(Body::Kind::Text) && !model.empty() && !verifier.by_person && answer == verifier.answer;
}

Checks Deposit::checks() const {
  Checks checks;
  if (!verifier.test.empty()) checks.push_back({Check::Test, true});
  if (!verifier.answer.empty() && (!is(Body::Kind::Text) || is_a_solved_text()))
    checks.push_back({Check::Answer, true});
  if (verifier.by_command) checks.push_back({Check::Command, true});
  if (verifier.by_person) checks.push_back({Check::Person, true});
  return checks;
}

Source Deposit::source() const {
  const std::string& text = is(Body::Kind::Text) ? answer : body.code;
  return {id, id, text.starts_with(question) ? text : question + "\n\n" + text, "", attestation};
}

std::string Deposit::digest() const {
  return hex_sha256(dump_json(hashes_of(*this))).substr(0, 32);
}

std::string Deposit::stamp() const {
  const Declaration none;
  const Declaration& names = declared ? *declared : none;
  Sha256 hash;
  hash.field(question).field(is(Body::Kind::Text) ? answer : "").field(body.code).field(file);
  hash.field(names.question).field(names.arguments).field(names.parameters);
  return to_hex(hash.finish()).substr(0, kKeyDigits);
}

std::string Deposit::answer_stamp() const {
  return correction.empty() ? stamp() : hex_sha256(stamp() + correction).substr(0, kKeyDigits);
}

void Deposit::drop_correction() {
  correction.clear();
  corrected_result.clear();
  contradicts.reset();
}

std::string Deposit::owner() const { return owner_of(key, digest()); }

Json json_of(const Deposit& deposit) {
  const Task task = deposit.task();
  Json json = {{"question", task.question},
               {"program", task.program},
               {"answer", deposit.answer},
               {"verifier",
                {{"answer", task.answer},
                 {"test", task.test},
                 {"entry_point", task.entry_point},
                 {"command", deposit.verifier.by_command}}},
               {"evidence",
                {{"rung", deposit.rung},
                 {"model", deposit.model},
                 {"tokens_spent", deposit.tokens_spent},
                 {"sha256", hashes_of(deposit)}}}};
  json["attested_by"] = to_string(deposit.attestation.attested_by);
  json["by"] = deposit.attestation.by;
  if (!deposit.correction.empty()) json["correction"] = deposit.correction;
  if (!deposit.corrected_result.empty()) json["corrected_result"] = deposit.corrected_result;
  if (const auto& other = deposit.contradicts)
    json["contradicts"] = {{"stamp", other->stamp}, {"result", other->result}};
  if (!deposit.passage.empty()) json["passage"] = deposit.passage;
  if (!deposit.file_mark.empty()) json["file_mark"] = deposit.file_mark;
  if (!task.sql.empty()) json["sql"] = task.sql;
  if (!deposit.file.empty()) json["file"] = deposit.file;
  if (deposit.verifier.by_person) json["verifier"]["person"] = true;
  if (const auto& declared = deposit.declared) {
    json["declared"] = {{"question", declared->question},
                        {"arguments", declared->arguments},
                        {"parameters", declared->parameters}};
  }
  return json;
}

Deposit deposit_from_json(const Json& content) try {
  const Json& verifier = content.at("verifier");
  const Json& evidence = content.at("evidence");
  const Task task{.question = content.at("question"),
                  .answer = verifier.at("answer"),
                  .test = verifier.at("test"),
                  .entry_point = verifier.at("entry_point"),
                  .program = content.at("program"),
                  .sql = content.value("sql", "")};
  Deposit deposit = Deposit::of(task, content.at("answer"));
  deposit.verifier.by_command = verifier.at("command");
  deposit.verifier.by_person = verifier.value("person", false);
  deposit.rung = evidence.at("rung");
  deposit.model = evidence.at("model");
  deposit.tokens_spent = evidence.at("tokens_spent");
  deposit.file = content.value("file", "");
  deposit.file_mark = content.value("file_mark", "");
  deposit.attestation = {attester_called(content.value(
                             "attested_by", deposit.verifier.by_person ? "person" : "check")),
                         content.value("by", "")};
  deposit.correction = content.value("correction", "");
  deposit.corrected_result = content.value("corrected_result", "");
  deposit.passage = content.value("passage", "");
  if (const auto other = content.find("contradicts"); other != content.end())
    deposit.contradicts = {other->at("stamp"), other->at("result")};
  if (const auto declared = content.find("declared"); declared != content.end()) {
    deposit.declared = {declared->at("question"), declared->at("arguments"),
                        declared->at("parameters")};
  }
  const Json hashes = hashes_of(deposit);
  for (const auto& [part, hash] : hashes.items()) {
    if (evidence.at("sha256").at(part) != hash) {
      fail(ErrorKind::Corrupt, "the {} of the solution to '{}' does not match its hash", part,
           excerpt(deposit.question, 40));
    }
  }
  return deposit;
} catch (const Json::exception& error) {
  fail(ErrorKind::Corrupt, "a solution is malformed: {}", excerpt(error.what(), 160));
}

}  // namespace kvgraft::knowledge
