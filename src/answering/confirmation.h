#pragma once

#include <optional>
#include <string>

#include "fit/fitting.h"
#include "fit/judges.h"
#include "review/told.h"

namespace kvgraft::knowledge {

/// The deposit that gave an answer. Throws InvalidInput if it has changed since.
Deposit unchanged_deposit(Library& library, const Told& told);

/// Turns an answer that a person vouches for into a deposit, or into a wording of one.
class Confirmation {
 public:
  Confirmation(Session& session, Judges& judges, Told told, bool run_programs);

  Feedback carry_out();
  /// Leaves that to a curator.
  Feedback propose();

 private:
  struct Wording {
    Ruling ruling;
    std::string result;
  };

  Feedback of_code(const Task& task);
  Feedback of_text(const std::string& text);
  /// Nothing unless code answers the question in its own wording.
  std::optional<Feedback> beside_code(const Fit& fit, Deposit& text);
  Feedback kept(Deposit& deposit, const std::string& remark = "");

  /// A `spelling` is told in place of the deposit's result.
  Feedback as_wording_of(const Deposit& known, const std::string& spelling = "");
  Wording wording_for(const Deposit& known);
  std::optional<Fit> fit_by(const Deposit& known, const std::string& pattern);

  Session& session_;
  Library& library_;
  ModelJudge judge_;
  const AskOptions options_;
  const FitOptions how_;
  Told told_;
  const std::string& question_ = told_.question;
};

}  // namespace kvgraft::knowledge
