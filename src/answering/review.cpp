#include "answering/review.h"

#include <algorithm>

#include "answering/execute.h"
#include "base/error.h"
#include "base/log.h"
#include "base/progress.h"
#include "base/text.h"
#include "learning/proposal.h"
#include "learning/teacher.h"
#include "review/conflicts.h"
#include "review/waiting.h"

namespace kvgraft::knowledge {
namespace {

constexpr size_t kMostItems = 1000;
/// Of the misses that the library has changed since, so many at the top are tried again.
constexpr size_t kMostTried = 16;

ReviewItem item_of(const Waiting& waiting, const Topic& topic) {
  const Told& told = waiting.told;
  ReviewItem item;
  item.id = waiting.id;
  item.why = waiting.why;
  item.question = told.question;
  item.answer = told.answer;
  item.asked = topic.asked;
  for (const Waiting& miss : topic.misses) {
    if (miss.told.question != told.question) item.like.push_back(miss.told.question);
  }
  item.code = told.code();
  item.attestation = told.proposer;
  item.entry = told.source;
  item.note = told.is_cut_off ? "The guess was cut off." : told.note;
  item.needs_a_question = told.leans;
  return item;
}

/// Drops the misses that a deposit now answers with no model. Returns whether there were any.
bool drop_answered(Session& session, const std::vector<Topic>& topics, bool run_programs) {
  Library& library = session.library();
  const int64_t mark = library.history().mark();
  const AskOptions options{.run_programs = run_programs, .only_known = true};
  size_t in_vain = 0;
  bool dropped = false;
  for (const Topic& topic : topics) {
    for (const Waiting& miss : topic.misses) {
      if (miss.tried == mark || miss.told.leans || in_vain == kMostTried) continue;
      const std::string& question = miss.told.question;
      if (execute(session, plan_by_wording(session, question, options), question, options)
              .answer.answer) {
        stop_waiting(library, question);
        dropped = true;
      } else {
        note_tried(library, miss, mark);
        ++in_vain;
      }
    }
  }
  return dropped;
}

std::vector<Topic> open_topics(Session& session, const ReviewOptions& options) {
  Library& library = session.library();
  std::vector<Topic> topics = waiting_topics(library, options.limit);
  while (library.database().is_writable() && drop_answered(session, topics, options.run_programs)) {
    std::vector<Topic> left = waiting_topics(library, options.limit);
    const auto ids = [](const Topic& topic) {
      return topic.misses.empty() ? "" : topic.misses.back().id;
    };
    const bool is_stuck = std::ranges::equal(left, topics, {}, ids, ids);
    topics = std::move(left);
    if (is_stuck) break;
  }
  return topics;
}

void solve_misses(Session& session, const ReviewOptions& options) {
  Library& library = session.library();
  std::vector<Told> misses;
  if (!options.id.empty()) {
    const std::optional<Waiting> waiting = waiting_called(library, options.id);
    if (!waiting)
      fail(ErrorKind::NotFound, "no question '{}' waits in review", excerpt(options.id));
    misses.push_back(waiting->told);
  }
  for (const Topic& topic : misses.empty() ? open_topics(session, options) : std::vector<Topic>()) {
    if (topic.proposals.empty() && !topic.misses.empty() && !topic.misses[0].told.leans)
      misses.push_back(topic.misses[0].told);
  }
  const std::unique_ptr<Solver> solver =
      teacher_solver(session, options.teacher, options.teacher_model);
  Progress progress("proposing", misses.size());
  for (const Told& miss : misses) {
    if (const std::optional<Told> told =
            proposal_for(session, *solver, miss, options.run_programs)) {
      propose(library, ReviewItem::Why::Proposed, *told);
      remember_answer(library, told->question, *told);
    } else {
      progress.clear();
      log::warn("{} wrote no whole answer to {:?}", solver->name(), excerpt(miss.question));
    }
    progress.advance();
  }
}

}  // namespace

std::vector<ReviewItem> review(Session& session, const ReviewOptions& options) {
  if (options.limit < 1 || options.limit > kMostItems)
    fail(ErrorKind::InvalidInput, "a review lists from 1 to {} items", kMostItems);
  if (options.solve) solve_misses(session, options);
  const std::vector<Topic> topics = open_topics(session, options);
  Library& library = session.library();
  const sqlite::Transaction snapshot(library.database(), sqlite::Transaction::Mode::Read);
  std::vector<ReviewItem> items;
  for (Conflict& conflict : conflicts(library, options.limit))
    items.push_back(std::move(conflict.item));
  for (const Topic& topic : topics) {
    for (const Waiting& proposal : topic.proposals) items.push_back(item_of(proposal, topic));
    if (topic.proposals.empty() && !topic.misses.empty())
      items.push_back(item_of(topic.misses.front(), topic));
  }
  std::ranges::stable_sort(items, std::greater(), &ReviewItem::asked);
  items.resize(std::min(items.size(), options.limit));
  return items;
}

}  // namespace kvgraft::knowledge
