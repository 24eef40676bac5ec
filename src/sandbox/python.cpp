#include "sandbox/python.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <list>
#include <mutex>
#include <nlohmann/json.hpp>

#include "base/environment.h"
#include "base/json.h"
#include "base/text.h"
#include "sandbox/variation.h"

namespace kvgraft::knowledge {
namespace {

constexpr std::string_view kRelay = "relay ";
constexpr int kMaxRereads = 3;

/// Sandboxes that are done with their job, each with the family that alone may use it, if any.
class Spares {
 public:
  ~Spares() { leave_if_forked(); }

  void keep(const std::string& family, std::unique_ptr<Sandbox> sandbox) {
    constexpr size_t kMostSpares = 16;
    std::unique_ptr<Sandbox> oldest;  // It ends after the lock is released.
    const std::scoped_lock lock(mutex_);
    leave_if_forked();
    idle_.emplace_front(family, std::move(sandbox));
    if (idle_.size() <= kMostSpares) return;
    oldest = std::move(idle_.back().second);
    idle_.pop_back();
  }

  std::unique_ptr<Sandbox> take(const std::string& family) {
    const std::scoped_lock lock(mutex_);
    leave_if_forked();
    const auto found = std::ranges::find(idle_, family, &Idle::value_type::first);
    if (found == idle_.end()) return nullptr;
    std::unique_ptr<Sandbox> sandbox = std::move(found->second);
    idle_.erase(found);
    return sandbox->is_fresh() ? std::move(sandbox) : nullptr;
  }

 private:
  using Idle = std::list<std::pair<std::string, std::unique_ptr<Sandbox>>>;

  /// A child of a fork must neither use nor end its parent's sandboxes.
  void leave_if_forked() {
    if (owner_ == getpid()) return;
    owner_ = getpid();
    for (auto& [family, sandbox] : idle_) std::ignore = sandbox.release();
    idle_.clear();
  }

  std::mutex mutex_;
  pid_t owner_ = getpid();
  Idle idle_;
};

Spares& spares() {
  static Spares all;
  return all;
}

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

std::vector<Literal> literals_in(const Json& list) {
  using enum Literal::Kind;
  using enum Literal::Role;
  std::vector<Literal> literals;
  for (const Json& one : list) {
    literals.push_back({Span{one[0], one[1]},
                        one[2] == "number"   ? Number
                        : one[2] == "string" ? String
                        : one[2] == "date"   ? Date
                                             : List,
                        one[3],
                        one[4] == "named"     ? Named
                        : one[4] == "operand" ? Operand
                                              : Other,
                        one[5]});
  }
  return literals;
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

}  // namespace

Python::~Python() {
  if (!sandbox_ || !limits_.file.empty() || (tainted_ && limits_.family.empty())) return;
  spares().keep(tainted_ ? limits_.family : "", std::move(sandbox_));
}

Analysis Python::analyse(std::string_view source) {
  if (std::exchange(tainted_, false)) sandbox_.reset();
  Outcome outcome;
  const Json reply = request({{"job", "analyse"}, {"source", source}}, outcome);
  if (!reply.contains("literals")) {
    return {.error = outcome.ok() ? error_of(reply) : outcome.error};
  }
  return {.literals = literals_in(reply["literals"]),
          .keys = reply["keys"],
          .operators = spans_in(reply["operators"]),
          .undo_roundings = edits_in(reply["undo_roundings"])};
}

Outcome Python::run(std::string_view source) {
  for (int rereads = 0; rereads <= kMaxRereads; ++rereads) {
    Outcome outcome = execute(source, "__main__");
    if (!sandbox_ || !sandbox_->is_outdated()) return outcome;
    sandbox_.reset();
  }
  return {.error = "the attached database keeps changing while the program reads it"};
}

Outcome Python::compare(std::string_view expected, std::string_view actual) {
  if (std::exchange(tainted_, false)) sandbox_.reset();
  Outcome outcome;
  const Json reply =
      request({{"job", "equal"}, {"expected", expected}, {"actual", actual}}, outcome);
  if (!reply.contains("equal") && outcome.ok()) outcome.error = error_of(reply);
  if (reply.contains("equal") && reply["equal"] == true) outcome.output = "equal";
  return outcome;
}

Outcome Python::test(std::string_view source, const Tests& tests) {
  tainted_ = true;  // The tests may call into it in any way.
  Json job = {
      {"test", tests.source}, {"helpers", tests.helpers}, {"entry_point", tests.entry_point}};
  Outcome outcome = execute(source, "candidate");
  if (outcome.ok()) outcome = test_apart(job);
  if (!outcome.ok()) return outcome;

  outcome = execute(source, "candidate");
  job["job"] = "test_beside";
  const Json verdict = outcome.ok() ? request(job, outcome) : Json();
  if (outcome.ok() && !verdict.contains("passed"))
    outcome.error = "in plain Python, " + error_of(verdict);
  if (!outcome.ok())
    outcome.raised = "AssertionError";  // What the program says now may quote the tests.
  return outcome;
}

Outcome Python::test_apart(Json job) {
  Outcome outcome;
  Sandbox tester(limits_);
  job["job"] = "test_apart";
  std::optional<std::string> line = tester.exchange(dump_json(job));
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
    outcome.raised = text_of(verdict, "kind").value_or("AssertionError");
  }
  return outcome;
}

Outcome Python::execute(std::string_view source, std::string_view module) {
  Outcome outcome;
  if (!sandbox_ && !limits_.family.empty()) {
    sandbox_ = spares().take(limits_.family);
    tainted_ |= sandbox_ != nullptr;
  }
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
  if (!sandbox && limits_.file.empty()) sandbox = spares().take("");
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

}  // namespace kvgraft::knowledge
