#pragma once

#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "answering/citing.h"
#include "fit/fit.h"
#include "fit/judges.h"

namespace kvgraft::knowledge {

/// How a question is to be answered.
struct Plan {
  /// The model alone.
  struct Bare {};
  /// Deposits that fit, best first. All must give the same answer.
  struct Run {
    std::vector<Fit> fits;
  };
  /// A deposit fits, and lacks an argument.
  struct AskBack {
    Fit fit;
  };
  struct Read {
    Citation citation;
  };
  /// The model writes a program after one that does not fit. It is cited only if the user insisted.
  struct Imitate {
    Deposit example;
    bool is_cited = false;
  };
  /// The model writes a query on `file`, after those of any deposits that are near.
  struct GuessQuery {
    std::vector<Deposit> near;
    std::string document;     ///< The id under which the file was added, if it was.
    documents::Routed found;  ///< To read, if the query finds nothing.
  };
  struct Decline {
    std::string text;
  };

  std::variant<Bare, Run, AskBack, Read, Imitate, GuessQuery, Decline> step;
  Route route;
  std::string caution;         ///< Why a deposit that fits was passed over.
  bool is_a_miss = false;      ///< No deposit fits.
  std::filesystem::path file;  ///< That a guess or the nearest deposit queries, if none fits.
};

FitOptions fit_options(const AskOptions& options, ModelJudge& judge);

/// Chooses the cheapest way that `options` allow. It changes no knowledge, and keeps no answer.
/// Unless it `judges_passages`, those go by the retriever's score.
Plan plan(Session& session, ModelJudge& judge, std::string_view question, const AskOptions& options,
          bool judges_passages = true);

/// The same, as far as recall and the same wording go. No model runs.
Plan plan_by_wording(Session& session, std::string_view question, const AskOptions& options);

/// The plan for a question that no deposit answers. `judge` may be null.
Plan plan_without_deposit(Session& session, ModelJudge* judge, std::string_view question,
                          const AskOptions& options, Fitting fitting);

/// The plan for one deposit on these arguments, a JSON object. Throws InvalidInput.
Plan plan_call(Session& session, const Deposit& deposit, const Json& arguments,
               const AskOptions& options);

}  // namespace kvgraft::knowledge
