// The routes by which people check answers, review what waits, and take changes back.

#include <limits>
#include <nlohmann/json.hpp>

#include "base/fields.h"
#include "base/text.h"
#include "server/routes.h"

namespace kvgraft::server {
namespace {

/// An empty value would silently mean the last answer.
std::string unless_blank(Fields& fields, std::string_view name) {
  const std::optional<std::string> value = fields.string(name);
  if (value && trim(*value).empty()) fields.refuse(name, "is empty");
  return value.value_or("");
}

std::string question_unless(const std::string& id, Fields& fields) {
  return id.empty() ? fields.required_string("question") : unless_blank(fields, "question");
}

Json query_or_body(const Visit& visit) {
  return visit.http.method == "GET" || visit.http.body.empty() ? visit.query() : visit.json();
}

}  // namespace

HttpReply confirm(const Visit& visit) {
  const ServerOptions& settings = visit.service.settings;
  const Json body = visit.json();
  Fields fields(body);
  ConfirmOptions options{.run_programs = settings.allow_code, .propose = !visit.caller.curates};
  options.id = unless_blank(fields, "id");
  options.answer = unless_blank(fields, "answer");
  options.as = unless_blank(fields, "as");
  options.program = unless_blank(fields, "program");
  const std::string question = question_unless(options.id, fields);
  fields.refuse_the_rest();
  if (options.propose && !settings.use_cache) {
    throw HttpError(403, "role_not_allowed",
                    "this server keeps no questions (--no-cache), so nothing can wait for review");
  }
  if (!options.program.empty() && !settings.allow_code)
    throw HttpError(403, "code_not_allowed", "a program must be run; see --allow-code");
  return json_reply(visit.service.knowledge.confirm(question, options, visit.call()));
}

HttpReply reject(const Visit& visit) {
  const Json body = visit.json();
  Fields fields(body);
  const std::string id = unless_blank(fields, "id");
  const std::string as = unless_blank(fields, "as");
  const std::string question = question_unless(id, fields);
  fields.refuse_the_rest();
  if (!id.empty() && !as.empty()) fields.refuse("as", "cannot stand beside an id");
  Knowledge& knowledge = visit.service.knowledge;
  return json_reply(id.empty() ? knowledge.reject(question, as, visit.call())
                               : knowledge.reject_answer(id, visit.call()));
}

HttpReply review(const Visit& visit) {
  const ServerOptions& settings = visit.service.settings;
  const Json given = query_or_body(visit);
  Fields fields(given);
  ReviewOptions options{.teacher = settings.teacher,
                        .teacher_model = settings.teacher_model,
                        .run_programs = settings.allow_code};
  options.limit = fields.integer("limit", 1, 1000).value_or(options.limit);
  if (visit.http.method == "POST") {
    options.solve = fields.flag("solve").value_or(false);
    options.id = unless_blank(fields, "id");
  }
  fields.refuse_the_rest();
  return json_reply({{"data", visit.service.knowledge.review(options, visit.call())}});
}

HttpReply list_history(const Visit& visit) {
  const Json given = query_or_body(visit);
  Fields fields(given);
  HistoryOptions options;
  options.id = visit.id.empty() ? unless_blank(fields, "id") : repair_utf8(visit.id);
  options.offset = fields.integer("offset", 0, std::numeric_limits<int>::max()).value_or(0);
  const size_t limit = fields.integer("limit", 1, 1000).value_or(options.limit);
  fields.refuse_the_rest();

  options.limit = limit + 1;
  std::vector<Change> changes = visit.service.knowledge.history(options, visit.call());
  const bool has_more = changes.size() > limit;
  if (has_more) changes.pop_back();
  Json listed = changes;
  visit.hide_prompts(listed);
  return json_reply({{"data", std::move(listed)}, {"has_more", has_more}});
}

HttpReply undo(const Visit& visit) {
  const Json body = visit.json();
  Fields fields(body);
  const std::string change = fields.required_string("change");
  fields.refuse_the_rest();
  return json_reply(visit.service.knowledge.undo(change, visit.call()));
}

}  // namespace kvgraft::server
