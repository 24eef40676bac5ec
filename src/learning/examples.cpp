#include "learning/examples.h"

#include "base/log.h"
#include "deposits/index.h"
#include "deposits/search.h"
#include "learning/prompts.h"

namespace kvgraft::knowledge {

bool is_a_worked_example(const Deposit& deposit) {
  return (deposit.is(Body::Kind::Program) || deposit.is(Body::Kind::Function)) &&
         deposit.file.empty();
}

std::optional<Deposit> find_example(Session& session, std::string_view question) {
  // A word with another ending counts only in part.
  constexpr double kLeastCoverage = 1.0 / 3;
  Library& library = session.library();
  for (const Hit& hit : deposits::Search(session, question).by_words(1)) {
    const std::optional<deposits::Example> example = deposits::example_at(library, hit.row);
    if (example && hit.coverage >= kLeastCoverage && is_a_worked_example(example->deposit) &&
        !deposits::is_rejected(library, example->deposit, question)) {
      return example->deposit;
    }
  }
  return std::nullopt;
}

std::vector<Task> example_queries(std::span<const Deposit> near,
                                  const std::filesystem::path& file) {
  constexpr size_t kMostExamples = 4;
  std::vector<Task> examples;
  for (const Deposit& deposit : near) {
    const bool is_new = std::ranges::count(examples, deposit.body.code, &Task::sql) == 0;
    if (deposit.is(Body::Kind::Query) && deposit.path == file && is_new &&
        examples.size() < kMostExamples)
      examples.insert(examples.begin(), deposit.task());
  }
  return examples;
}

Usage capture(Session& session, const Deposit& deposit, Request base) {
  Runtime& runtime = session.runtime();
  Request request = request_for(runtime, deposit_dialogue(deposit), std::move(base));
  request.max_tokens = 0;
  if (request.prompt.tokens.size() >= runtime.model().context) {
    log::warn("{} is longer than the context, so it can be recalled but not grafted", deposit.id);
    return {};
  }
  return session.has_room(request.prompt.tokens.size()) ? runtime.generate(request).usage : Usage();
}

}  // namespace kvgraft::knowledge
