// The names and JSON forms of what `Knowledge` returns.

#include "answering/results.h"

#include <fmt/chrono.h>

#include <array>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"

namespace kvgraft {
namespace {

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json json_of(const Rows& rows) {
  const auto of_cell = []<class T>(const T& value) {
    if constexpr (std::is_same_v<T, std::monostate>) {
      return Json();
    } else {
      return Json(value);
    }
  };
  Json json = Json::array();
  for (const std::vector<Cell>& row : rows) {
    Json& cells = json.emplace_back(Json::array());
    for (const Cell& cell : row) cells.push_back(std::visit(of_cell, cell));
  }
  return json;
}

void add_if_any(Json& json, const char* key, const std::string& text) {
  if (!text.empty()) json[key] = text;
}

Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

}  // namespace

void knowledge::add_attestation(Json& json, const std::optional<Attestation>& attestation) {
  json["attested_by"] = attestation ? Json(to_string(attestation->attested_by)) : Json();
  json["by"] = attestation ? or_null(attestation->by) : Json();
}

std::string_view to_string(ReviewItem::Why why) {
  return std::array{"unanswered", "guessed", "proposed", "conflict"}.at(static_cast<size_t>(why));
}

std::string_view to_string(LearnStatus status) {
  return std::array{"deposited", "known", "rejected", "unsolved", "unverifiable"}.at(
      static_cast<size_t>(status));
}

std::string_view to_string(AddStatus status) {
  return std::array{"added", "updated", "unchanged", "skipped", "removed"}.at(
      static_cast<size_t>(status));
}

std::string_view to_string(Basis basis) {
  return std::array{"recalled", "rebound", "adapted", "document", "model", "none"}.at(
      static_cast<size_t>(basis));
}

std::string_view to_string(Check check) {
  return std::array{"answer", "test", "command", "person"}.at(static_cast<size_t>(check));
}

Via parse_via(std::string_view name) {
  if (name == "auto") return Via::Auto;
  if (name == "graft") return Via::Graft;
  if (name == "paste") return Via::Paste;
  if (name == "bare") return Via::Bare;
  fail(ErrorKind::InvalidInput, "via is auto, graft, paste or bare, not '{}'", excerpt(name));
}

void to_json(Json& json, const Learned& learned) {
  json = {{"id", learned.id}, {"status", to_string(learned.status)}};
  add_if_any(json, "entry", learned.entry);
  add_if_any(json, "rung", learned.rung);
  add_if_any(json, "reason", learned.reason);
  if (!learned.entry.empty()) {
    json["template"] = learned.question_template;
    json["arguments"] = Json::parse(learned.arguments);
    json["answer"] = learned.answer;
    knowledge::add_attestation(json, learned.attestation);
  }
  if (const std::optional<Try>& attempt = learned.attempt) {
    json["attempt"] = {{"answer", or_null(attempt->answer)},
                       {"program", or_null(attempt->program)},
                       {"failure", or_null(attempt->failure)}};
  }
  add_if_any(json, "proposal", learned.proposal);
  if (learned.teacher_failed) json["teacher_failed"] = true;
  if (!learned.doubts.empty()) json["doubts"] = learned.doubts;
  if (!learned.notes.empty()) json["notes"] = learned.notes;
  json["usage"] = learned.usage;
}

void to_json(Json& json, const Added& added) {
  json = {{"id", or_null(added.id)}, {"name", added.name}, {"status", to_string(added.status)}};
  add_if_any(json, "reason", added.reason);
  add_if_any(json, "encoding", added.encoding);
  if (!added.notes.empty()) json["notes"] = added.notes;
  json["passages"] = added.passages;
  json["usage"] = added.usage;
}

void to_json(Json& json, const Source& source) {
  json = {{"id", source.id}, {"name", source.name}, {"text", source.text}};
  add_if_any(json, "location", source.location);
  add_if_any(json, "quote", source.quote);
  add_if_any(json, "caution", source.caution);
  knowledge::add_attestation(json, source.attestation);
}

void to_json(Json& json, const Route& route) {
  json = {{"source", or_null(route.source)}, {"explanation", route.explanation}};
  if (route.nearest) json["nearest"] = *route.nearest;
}

void to_json(Json& json, const Answer& answer) {
  json = {{"id", or_null(answer.id)},
          {"answer", or_null(answer.answer)},
          {"basis", to_string(answer.basis)},
          {"verified", answer.verified},
          {"checked_by", answer.checked_by ? Json(to_string(*answer.checked_by)) : Json()},
          {"caution", or_null(answer.caution)}};
  json.update(Json(answer.route));
  json["nearest"] = or_null(answer.route.nearest);
  json["quote"] = answer.sources.empty() ? Json() : Json(answer.sources.front().quote);
  json["sources"] = answer.sources;
  json["restated"] = or_null(answer.restated);
  json["arguments"] = answer.arguments.empty() ? Json() : Json::parse(answer.arguments);
  json["missing"] = answer.missing.empty() ? Json() : Json(answer.missing);
  json["needs_a_question"] = answer.needs_a_question;
  json["tests"] = or_null(answer.tests);
  json["columns"] = answer.rows ? Json(answer.columns) : Json();
  json["rows"] = answer.rows ? json_of(*answer.rows) : Json();
  json["notes"] = answer.notes.empty() ? Json() : Json(answer.notes);
  json["reasoning"] = or_null(answer.reasoning);
  json.update(Json(answer.completion));
}

Evaluation& Evaluation::operator+=(const Evaluation& other) {
  right += other.right;
  declined += other.declined;
  wrong.insert(wrong.end(), other.wrong.begin(), other.wrong.end());
  missed.insert(missed.end(), other.missed.begin(), other.missed.end());
  return *this;
}

void to_json(Json& json, const Evaluation& evaluation) {
  const auto listed = [](const std::vector<Evaluation::Mistake>& mistakes) {
    Json list = Json::array();
    for (const auto& [question, expected, given] : mistakes) {
      list.push_back({{"question", question},
                      {"expected", expected.empty() ? Json() : Json(expected)},
                      {"answer", or_null(given.answer)},
                      {"source", or_null(given.route.source)},
                      {"restated", or_null(given.restated)},
                      {"explanation", given.route.explanation}});
    }
    return list;
  };
  json = {{"right", evaluation.right},
          {"wrong", evaluation.wrong.size()},
          {"declined", evaluation.declined},
          {"wrong_answers", listed(evaluation.wrong)},
          {"missed", listed(evaluation.missed)}};
}

void to_json(Json& json, const Feedback& feedback) {
  json = {{"id", feedback.id},
          {"status", feedback.proposed    ? "proposed"
                     : feedback.confirmed ? "confirmed"
                                          : "rejected"},
          {"effect", feedback.effect}};
}

void to_json(Json& json, const ReviewItem& item) {
  json = {{"id", item.id},
          {"why", to_string(item.why)},
          {"question", item.question},
          {"answer", or_null(item.answer)},
          {"asked", item.asked},
          {"like", item.like},
          {"code", or_null(item.code)},
          {"entry", or_null(item.entry)},
          {"note", or_null(item.note)},
          {"needs_a_question", item.needs_a_question}};
  knowledge::add_attestation(json, item.attestation);
}

void to_json(Json& json, const Change& change) {
  using Time = std::chrono::sys_time<std::chrono::milliseconds>;
  json = {{"change", change.id},
          {"entry", change.entry},
          {"action", change.action},
          {"by", or_null(change.by)},
          {"at", fmt::format("{:%FT%TZ}", Time(std::chrono::milliseconds(change.at_ms)))},
          {"question", or_null(change.question)},
          {"before", or_null(change.before)},
          {"after", or_null(change.after)},
          {"code_before", or_null(change.code_before)},
          {"code_after", or_null(change.code_after)},
          {"can_undo", change.can_undo}};
}

void to_json(Json& json, const Demand& demand) {
  json = {{"questions", Json::object()}, {"weeks", Json::array()}, {"uses", Json::object()}};
  for (size_t basis = 0; basis < demand.questions.size(); ++basis)
    json["questions"][to_string(static_cast<Basis>(basis))] = demand.questions[basis];
  for (const auto& [monday, asked, from_library] : demand.weeks)
    json["weeks"].push_back({{"week", monday}, {"asked", asked}, {"from_library", from_library}});
  for (const Entry& entry : demand.most_used) json["uses"][entry.id] = entry.uses;
}

void to_json(Json& json, const Entry& entry) {
  json = {{"id", entry.id},
          {"kind", to_string(entry.kind)},
          {"title", entry.title},
          {"updated_ms", entry.updated_ms},
          {"uses", entry.uses}};
  knowledge::add_attestation(json, entry.attestation);
}

void to_json(Json& json, const Ledger& ledger) {
  json = {{"solutions", ledger.solutions},
          {"documents", ledger.documents},
          {"tokens_spent", ledger.tokens_spent},
          {"tokens_saved", ledger.tokens_saved},
          {"recalled", ledger.recalled},
          {"rebound", ledger.rebound},
          {"adapted", ledger.adapted}};
}

}  // namespace kvgraft
