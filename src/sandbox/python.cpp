#include "sandbox/python.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>

#include "base/environment.h"
#include "base/json.h"
#include "base/text.h"
#include "sandbox/variation.h"

namespace kvgraft::knowledge {
namespace {

constexpr std::string_view kRelay = "relay ";
constexpr int kMaxRereads = 3;

// For each thread, since a sandbox dies with the thread that started it.
thread_local std::unique_ptr<Sandbox> spare;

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

std::vector<Parameter> parameters_in(const Json& list) {
  std::vector<Parameter> parameters;
  for (const Json& found : list) {
    Parameter parameter{.name = found[2], .text = found[3], .span = Span{found[0], found[1]}};
    const std::string_view text = parameter.text;
    std::from_chars(text.begin(), text.end(), parameter.value);
    parameters.push_back(std::move(parameter));
  }
  return parameters;
}

std::vector<Span> spans_in(const Json& list) {
  std::vector<Span> spans;
  for (const Json& span : list) spans.push_back({span[0], span[1]});
  return spans;
}

std::vector<Edit> edits_in(const Json& list) {
  std::vector<Edit> edits;
  for (const Json& edit : list) edits.push_back({Span{edit[0], edit[1]}, edit[2]});
  return edits;
}

std::vector<TextConstant> texts_in(const Json& list) {
  std::vector<TextConstant> texts;
  for (const Json& text : list) texts.push_back({text[0], text[1], spans_in(text[2])});
  return texts;
}

}  // namespace

Python::~Python() {
  if (sandbox_ && !tainted_ && limits_.file.empty()) spare = std::move(sandbox_);
}

Analysis Python::analyse(std::string_view source) {
  if (std::exchange(tainted_, false)) sandbox_.reset();
  Outcome outcome;
  const Json reply = request({{"job", "analyse"}, {"source", source}}, outcome);
  if (!reply.contains("parameters")) {
    return {.error = outcome.ok() ? error_of(reply) : outcome.error};
  }
  return {.parameters = parameters_in(reply["parameters"]),
          .operands = parameters_in(reply["operands"]),
          .literals = reply["literals"],
          .operators = spans_in(reply["operators"]),
          .undo_roundings = edits_in(reply["undo_roundings"]),
          .texts = texts_in(reply["texts"])};
}

Outcome Python::run(std::string_view source) {
  for (int rereads = 0; rereads <= kMaxRereads; ++rereads) {
    Outcome outcome = execute(source, "__main__");
    if (!sandbox_ || !sandbox_->is_outdated()) return outcome;
    sandbox_.reset();
  }
  return {.error = "the attached database keeps changing while the program reads it"};
}

Outcome Python::test(std::string_view source, const Tests& tests) {
  tainted_ = true;  // The tests may call into it in any way.
  Outcome outcome = execute(source, "candidate");
  if (!outcome.ok()) return outcome;
  Sandbox tester(limits_);
  std::optional<std::string> line =
      tester.exchange(dump_json({{"job", "test"},
                                 {"test", tests.source},
                                 {"helpers", tests.helpers},
                                 {"entry_point", tests.entry_point}}));
  while (line && line->starts_with(kRelay)) {
    const auto reply = sandbox_->exchange(line->substr(kRelay.size()));
    if (!reply) {
      record_end(*sandbox_, "the program", outcome);
      sandbox_.reset();
      return outcome;
    }
    line = tester.exchange(*reply);
  }
  const Json verdict = reply_of(line);
  if (verdict.is_null()) {
    record_end(tester, "the tests", outcome);
  } else if (!verdict.contains("passed")) {
    outcome.error = error_of(verdict);
  }
  return outcome;
}

Outcome Python::execute(std::string_view source, std::string_view module) {
  Outcome outcome;
  if (!tainted_) {
    const Json reply = request({{"job", "inert"}, {"source", source}}, outcome);
    if (!outcome.ok()) return outcome;
    tainted_ = !reply.value("inert", false);
  }
  // Only a program that may read the clock gets the user's time zone. Any other must print the same
  // on every machine.
  const std::string zone = may_vary(source) ? environment("TZ").value_or(":/etc/localtime") : "";
  const Json reply =
      request({{"job", "run"}, {"source", source}, {"name", module}, {"zone", zone}}, outcome);
  if (auto output = text_of(reply, "output")) {
    outcome.output = std::move(*output);
  } else if (outcome.ok()) {
    outcome.error = error_of(reply);
  }
  return outcome;
}

Json Python::request(const Json& job, Outcome& outcome) {
  // It is ours again only once it has answered, so an interrupted job is never handed on.
  std::unique_ptr<Sandbox> sandbox = std::move(sandbox_);
  if (!sandbox && limits_.file.empty() && spare && spare->is_fresh()) sandbox = std::move(spare);
  if (!sandbox) sandbox = std::make_unique<Sandbox>(limits_);
  sandbox->start_job(limits_);
  Json reply = reply_of(sandbox->exchange(dump_json(job)));
  if (reply.is_null()) {
    record_end(*sandbox, "the program", outcome);
  } else {
    sandbox_ = std::move(sandbox);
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
