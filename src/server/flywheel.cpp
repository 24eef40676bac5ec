// The routes that learn, add, ask, call, evaluate, list and remove.

#include <limits>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/fields.h"
#include "base/json.h"
#include "base/text.h"
#include "kvgraft/store.h"
#include "learning/task_fields.h"
#include "server/routes.h"
#include "values/dates.h"

namespace kvgraft::server {
namespace {

constexpr int kMaxInt = std::numeric_limits<int>::max();
constexpr int kMaxTries = 64;
constexpr int kMaxPassages = 64;
constexpr int kMaxTokens = 1 << 20;
constexpr int kDefaultListed = 100;
constexpr int kMaxListed = 1000;

template <class Number>
void read(Fields& fields, std::string_view name, Number& value, int least, int most) {
  value = static_cast<Number>(fields.integer(name, least, most).value_or(value));
}

AskOptions asking(Fields& fields, const Visit& visit) {
  const ServerOptions& settings = visit.service.settings;
  const std::string today = fields.string("today").value_or(settings.today);
  fields.blame("today", [&] { knowledge::today_or(today); });
  return {.run_programs = settings.allow_code, .use_cache = settings.use_cache, .today = today};
}

Answer answer_to(const std::string& question, const AskOptions& options, const Visit& visit) {
  Answer answer = visit.service.knowledge.ask(question, options, visit.call());
  visit.account(answer.completion);
  return answer;
}

Json event_of(std::string_view type, const Json& fields) {
  Json event = {{"type", type}};
  event.update(fields);
  return event;
}

HttpReply stream_answer(const std::string& question, AskOptions options, const Visit& visit) {
  bool has_begun = false;
  const auto send = [&](std::string_view data) {
    has_begun = true;
    visit.http.send_event(data);
  };
  options.on_text = [&](std::string_view text) {
    send(dump_json(event_of("delta", {{"delta", text}})));
  };
  options.on_wait = [&](size_t /*done*/) { send(""); };
  try {
    const Answer answer = answer_to(question, options, visit);
    send("");  // Makes a stream even of an empty reply.
    return json_reply(event_of("answer", answer));
  } catch (const std::exception& error) {
    if (!has_begun) throw;
    return json_reply(event_of("error", Json::parse(error_reply(error).body)));
  }
}

}  // namespace

HttpReply learn(const Visit& visit) {
  const Service& service = visit.service;
  if (!service.settings.allow_code) {
    throw HttpError(403, "code_not_allowed", "learning runs programs; see --allow-code");
  }
  const Json body = visit.json();
  Fields fields(body);
  const std::vector<Task> tasks = knowledge::read_tasks(fields);
  LearnOptions options{.solve = fields.flag("solve").value_or(true),
                       .lazy = fields.flag("lazy").value_or(true),
                       .teacher = service.settings.teacher,
                       .teacher_model = service.settings.teacher_model,
                       .confirmed = fields.flag("confirmed").value_or(false),
                       .eager = fields.flag("eager").value_or(false)};
  read(fields, "samples", options.samples, 0, kMaxTries);
  read(fields, "token_budget", options.token_budget, 1, kMaxTokens);
  const std::string reasoning = fields.string("reasoning").value_or("auto");
  fields.blame("reasoning", [&] { options.reasoning = parse_reasoning(reasoning); });
  fields.refuse_the_rest();

  Json results = Json::array();
  options.later_tasks = tasks;
  for (const Task& task : tasks) {
    options.earlier_tasks = std::span(tasks).first(results.size());
    options.later_tasks = options.later_tasks.subspan(1);
    const Learned learned = service.knowledge.learn(task, options, visit.call());
    service.metrics.count_usage(learned.usage);
    results.push_back(learned);
  }
  return json_reply({{"results", results}});
}

HttpReply add(const Visit& visit) {
  const Json query = visit.query();
  Fields fields(query);
  const Upload upload{.name = fields.required_string("name"),
                      .bytes = visit.http.body,
                      .replace = fields.flag("replace").value_or(false)};
  AddOptions options{.lazy = fields.flag("lazy").value_or(true),
                     .eager = fields.flag("eager").value_or(false)};
  read(fields, "passage_tokens", options.passage_tokens, 1, kMaxTokens);
  fields.refuse_the_rest();

  const Added added = visit.service.knowledge.add(upload, options, visit.call());
  visit.service.metrics.count_usage(added.usage);
  return json_reply(added);
}

HttpReply ask(const Visit& visit) {
  const Json body = visit.json();
  Fields fields(body);
  const std::string question = fields.required_string("question");
  AskOptions options = asking(fields, visit);
  options.via = parse_via(fields.one_of("via", {"auto", "graft", "paste", "bare"}));
  options.cache_salt = fields.string("cache_salt").value_or("");
  options.only_known = fields.flag("only_known").value_or(false);
  options.within = fields.string("in").value_or("");
  read(fields, "effort", options.effort, 1, kMaxTries);
  read(fields, "passages", options.passages, 1, kMaxPassages);
  read(fields, "max_tokens", options.max_tokens, 1, kMaxTokens);
  for (Fields& turn : fields.objects("history")) {
    options.history.push_back({.role = turn.one_of("role", {"user", "assistant", "system"}),
                               .content = turn.required_string("content")});
    turn.refuse_the_rest();
  }
  const bool is_stream = fields.flag("stream").value_or(false);
  fields.refuse_the_rest();

  if (is_stream) return stream_answer(question, std::move(options), visit);
  return json_reply(answer_to(question, options, visit));
}

HttpReply call_deposit(const Visit& visit) {
  const Json body = visit.json();
  Fields fields(body);
  const std::string id = fields.required_string("id");
  const Json* arguments = fields.object("arguments");
  const AskOptions options = asking(fields, visit);
  fields.refuse_the_rest();
  return json_reply(visit.service.knowledge.call(
      id, arguments != nullptr ? dump_json(*arguments) : "{}", options, visit.call()));
}

HttpReply evaluate(const Visit& visit) {
  const Json body = visit.json();
  Fields fields(body);
  const std::vector<Task> tasks = knowledge::read_tasks(fields);
  const AskOptions options = asking(fields, visit);
  fields.refuse_the_rest();
  return json_reply(visit.service.knowledge.eval(tasks, options, visit.call()));
}

HttpReply list_entries(const Visit& visit) {
  const Json query = visit.query();
  Fields fields(query);
  const size_t offset = fields.integer("offset", 0, kMaxInt).value_or(0);
  const size_t limit = fields.integer("limit", 1, kMaxListed).value_or(kDefaultListed);
  fields.refuse_the_rest();

  std::vector<Entry> entries = visit.service.knowledge.list(offset, limit + 1, visit.call());
  const bool has_more = entries.size() > limit;
  if (has_more) entries.pop_back();
  return json_reply({{"data", entries}, {"has_more", has_more}});
}

HttpReply show_entry(const Visit& visit) {
  Json shown = visit.service.knowledge.show(repair_utf8(visit.id), visit.call(),
                                            visit.service.settings.allow_code);
  if (!visit.caller.curates) shown.erase("rejected");
  visit.hide_prompts(shown["history"]);
  return json_reply(shown);
}

HttpReply remove_entry(const Visit& visit) {
  return json_reply(visit.service.knowledge.remove(repair_utf8(visit.id), visit.call()));
}

HttpReply show_status(const Visit& visit) {
  const Service& service = visit.service;
  Options options = service.options;
  options.tenant = visit.caller.tenant;
  const Model model = visit.default_model();
  model.runtime->flush();
  Json status = {{"model", model.id},
                 {"exactness", to_string(model.runtime->model().exactness)},
                 {"allow_code", service.settings.allow_code},
                 {"use_cache", service.settings.use_cache},
                 {"by", visit.caller.name},
                 {"role", visit.caller.curates ? "curate" : "ask"}};
  status.update(Json(store_status(options)));
  status.erase("store");  // A path on the server.
  return json_reply(status);
}

}  // namespace kvgraft::server
