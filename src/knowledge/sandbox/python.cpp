#include "knowledge/sandbox/python.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/text.h"

namespace kvgraft::knowledge {
namespace {

constexpr std::string_view kRelay = "relay ";

Json reply_of(const std::optional<std::string>& line) {
  std::optional<Json> reply = line ? try_parse_json(*line) : std::nullopt;
  return reply && reply->is_object() ? std::move(*reply) : Json();
}

/// A text field of a reply that may be forged.
std::optional<std::string> text_of(const Json& reply, const char* key) {
  const auto field = reply.find(key);
  if (field == reply.end() || !field->is_string()) return std::nullopt;
  return field->get<std::string>();
}

std::string error_of(const Json& reply) {
  const std::string error = excerpt(text_of(reply, "error").value_or(""), 400);
  return error.empty() ? "the program gave no result" : error;
}

}  // namespace

Analysis Python::analyse(std::string_view source) {
  if (std::exchange(has_run_, false)) sandbox_.reset();
  Outcome outcome;
  const Json reply = request({{"job", "analyse"}, {"source", source}}, outcome);
  if (!reply.contains("parameters")) {
    return {.error = outcome.ok() ? error_of(reply) : outcome.error};
  }
  Analysis analysis{.literals = reply["literals"]};
  for (const Json& found : reply["parameters"]) {
    const std::string text = found[3];
    analysis.parameters.push_back({.name = found[2],
                                   .text = text,
                                   .value = std::strtod(text.c_str(), nullptr),
                                   .span = {found[0], found[1]}});
  }
  for (const Json& span : reply["roundings"]) analysis.roundings.push_back({span[0], span[1]});
  return analysis;
}

Outcome Python::run(std::string_view source) { return execute(source, "__main__"); }

Outcome Python::test(std::string_view source, const Task& task) {
  Outcome outcome = execute(source, "candidate");
  if (!outcome.ok()) return outcome;
  Sandbox tests(limits_);
  std::optional<std::string> line = tests.exchange(dump_json({{"job", "test"},
                                                              {"test", task.test},
                                                              {"question", task.question},
                                                              {"entry_point", task.entry_point}}));
  while (line && line->starts_with(kRelay)) {
    const auto reply = sandbox_->exchange(line->substr(kRelay.size()));
    if (!reply) {
      record_end(*sandbox_, "the program", outcome);
      sandbox_.reset();
      return outcome;
    }
    line = tests.exchange(*reply);
  }
  const Json verdict = reply_of(line);
  if (verdict.is_null()) {
    record_end(tests, "the tests", outcome);
  } else if (!verdict.contains("passed")) {
    outcome.error = error_of(verdict);
  }
  return outcome;
}

Outcome Python::execute(std::string_view source, std::string_view module) {
  has_run_ = true;
  Outcome outcome;
  const Json reply = request({{"job", "run"}, {"source", source}, {"name", module}}, outcome);
  if (auto output = text_of(reply, "output")) {
    outcome.output = std::move(*output);
  } else if (outcome.ok()) {
    outcome.error = error_of(reply);
  }
  return outcome;
}

Json Python::request(const Json& job, Outcome& outcome) {
  if (!sandbox_) sandbox_.emplace(limits_);
  sandbox_->start_job();
  Json reply = reply_of(sandbox_->exchange(dump_json(job)));
  if (reply.is_null()) {
    record_end(*sandbox_, "the program", outcome);
    sandbox_.reset();
  }
  return reply;
}

void Python::record_end(const Sandbox& sandbox, std::string_view who, Outcome& outcome) const {
  outcome.timed_out = sandbox.timed_out();
  outcome.error = outcome.timed_out ? fmt::format("timeout: {} ran or slept for more than {} s",
                                                  who, limits_.seconds)
                                    : fmt::format("{} ended without a result", who);
}

std::string edited(std::string_view source, std::vector<Edit> edits) {
  std::ranges::sort(edits, std::greater(), [](const Edit& edit) { return edit.span.begin; });
  std::string result(source);
  for (const auto& [span, text] : edits) result.replace(span.begin, span.end - span.begin, text);
  return result;
}

}  // namespace kvgraft::knowledge
