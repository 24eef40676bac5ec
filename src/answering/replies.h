#pragma once

#include <functional>
#include <optional>
#include <string>

#include "deposits/checks.h"
#include "kvgraft/knowledge.h"
#include "library/dialogue.h"
#include "library/session.h"

namespace kvgraft::knowledge {

/// A completion, with the answer read from it and the checks that ran on that.
struct Attempt {
  Completion completion;
  std::optional<std::string> answer;
  Checks checks = Checks();
  std::string remark;  ///< For the explanation.
  Task code = Task();  ///< The program or query that gave the answer, if one did.
  std::optional<Rows> rows;
  std::vector<std::string> columns;
  std::vector<std::string> notes;
  std::string reasoning;  ///< What the model thought first. It is not in the completion's text.
};

/// Takes its answer away, as the program or query that the model wrote has failed.
void report_failure(Attempt& attempt, std::string_view what, std::string_view why);

/// Shows its rows as a table in its text, unless they are one cell.
void align_rows(Attempt& attempt);

/// Gets the model's replies to one question, under the caller's options.
class Replies {
 public:
  Replies(Session& session, const AskOptions& options) : session_(session), options_(options) {}

  Request base_request() const;
  Request request_for(const Dialogue& dialogue) const;

  /// Generates replies until one is verified or the vote is decided, and returns the winner with
  /// the usage of all. `read` finds each one's answer. Only prose is streamed.
  Attempt vote(Request request, bool is_prose, const std::function<void(Attempt&)>& read);

  bool has_streamed() const { return streamed_; }

 private:
  Attempt generate(Request request);
  /// The same for a model that may think first, and whose reply so needs parsing.
  Attempt generate_apart(Request request);
  /// Tells the caller of one token, which adds `text` to the reply.
  void report(std::string_view text, const Request& request);

  Session& session_;
  const AskOptions& options_;
  bool streamed_ = false;
  size_t quiet_tokens_ = 0;
};

}  // namespace kvgraft::knowledge
