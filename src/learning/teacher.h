#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "learning/solver.h"

namespace kvgraft::knowledge {

/// A local model, or the server of chat completions at a URL, which is asked for `model`. With no
/// `teacher`, the session's own model.
std::unique_ptr<Solver> teacher_solver(Session& session, const std::string& teacher,
                                       const std::string& model, Watch watch = {});

/// `KVGRAFT_TEACHER_KEY`, or else `OPENAI_API_KEY` if `url` is OpenAI's own, or else nothing.
std::string teacher_key(std::string_view url);

}  // namespace kvgraft::knowledge
