// The routes by which a person checks answers.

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

}  // namespace

HttpReply confirm(const Visit& visit) {
  const Json body = visit.json();
  Fields fields(body);
  const std::string question = fields.required_string("question");
  const ConfirmOptions options{.answer = unless_blank(fields, "answer"),
                               .as = unless_blank(fields, "as"),
                               .run_programs = visit.service.settings.allow_code};
  fields.refuse_the_rest();
  return json_reply(visit.service.knowledge.confirm(question, options, visit.call()));
}

HttpReply reject(const Visit& visit) {
  const Json body = visit.json();
  Fields fields(body);
  const std::string question = fields.required_string("question");
  const std::string as = unless_blank(fields, "as");
  fields.refuse_the_rest();
  return json_reply(visit.service.knowledge.reject(question, as, visit.call()));
}

}  // namespace kvgraft::server
