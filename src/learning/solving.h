#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "learning/solver.h"
#include "learning/verifier.h"

namespace kvgraft::knowledge {

/// A solver's code for a task, or an answer that came with none, and the verdict on it.
struct Submission {
  std::string code;
  Verdict verdict;
  std::string rung;
  std::string model;
};

/// The search for one task's solution, by the session's model and then by the teacher.
class Solving {
 public:
  /// `check` gives the verdict on a solver's code. All arguments must outlive this.
  Solving(Session& session, const Task& task, const LearnOptions& options, const Limits& limits,
          std::function<Verdict(std::string_view)> check);

  /// Whether solvers are asked for SQL, and not for Python.
  bool wants_a_query() const { return !limits_.file.empty() && task_.test.empty(); }

  /// One try of the model, with a deposit as its example.
  std::optional<Submission> adapt(const Deposit& example);
  /// The first code that passes; failing that, a bare answer that does. `examples` are queries.
  std::optional<Submission> solve(std::vector<Task> examples);
  /// For a task with no check: one of several programs that were written apart, and agree.
  std::optional<Submission> find_agreement();

  /// The submission whose answer came most often; else the last that had code, or any.
  std::optional<Submission> best() const;
  /// Why nothing passed.
  std::string cause() const;
  bool has_lost_a_reply() const { return has_lost_a_reply_; }
  const Usage& usage() const { return usage_; }

 private:
  /// Tries each solver until `is_enough` says so of its latest submission.
  void climb(const std::function<bool(size_t first)>& is_enough, bool remembers_failure);
  void try_solver(Solver& solver, bool is_teacher, const std::function<bool()>& is_enough);
  const Submission& submit(const Draft& draft, std::string_view rung, Solver& solver);
  void note_answer(std::string_view boxed, const Submission& submission);
  std::string attempt_hash(Solver& solver) const;
  void spend(const Usage& usage);

  Session& session_;
  const Task& task_;
  const LearnOptions& options_;
  const Limits& limits_;
  std::function<Verdict(std::string_view)> check_;
  std::vector<Task> examples_;
  std::vector<Submission> submissions_;
  std::optional<Submission> reached_;  // A right answer with no method behind it.
  std::string last_obstacle_;          // What ended the latest solver's last try, if not its code.
  bool has_lost_a_reply_ = false;
  Usage usage_;
};

}  // namespace kvgraft::knowledge
