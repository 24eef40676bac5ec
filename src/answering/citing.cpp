#include "answering/citing.h"

#include <algorithm>

#include "documents/prompt.h"
#include "documents/quote.h"

namespace kvgraft::knowledge {

// Under a grammar of the passage's sentences, a small model commits to one by its first word, and
// misses the answer three times as often as this does.
Citation cite(const documents::Routed& found, const Judge* judge, std::span<const Message> history,
              std::string_view question, std::vector<std::string>& explanation) {
  Citation citation{.is_judged = judge != nullptr};
  const auto consider = [&](documents::Passage passage) {
    const std::string answer =
        judge != nullptr
            ? judge->reader->next_line(documents::short_answer_dialogue(passage, history, question))
            : "";
    documents::Quote quote = documents::quote_from(passage, question, answer);
    std::string reminder = documents::reminder_of(quote);
    if (judge != nullptr &&
        !judge->agrees(documents::verdict_dialogue(passage, history, reminder, question, answer),
                       passage.doubt))
      return;
    if (citation.passages.empty()) citation.reminder = std::move(reminder);
    passage.source.quote = std::move(quote.text);
    citation.passages.push_back(std::move(passage));
  };
  std::ranges::for_each(found.passages, consider);
  if (citation.passages.empty() && found.spare) consider(*found.spare);
  if (judge != nullptr) {
    explanation.emplace_back(citation.passages.empty()
                                 ? "The judge finds no answer there, so nothing is cited."
                                 : "The judge finds the answer there.");
  }
  return citation;
}

std::vector<documents::Passage> cited_by(Citation citation, std::string_view question,
                                         std::string_view reply) {
  if (citation.is_judged) return std::move(citation.passages);
  documents::Passage* nearest = nullptr;
  double most = 0;
  for (documents::Passage& passage : citation.passages) {
    documents::Quote quote = documents::quote_from(passage, question, reply);
    if (nearest != nullptr && quote.coverage <= most) continue;
    nearest = &passage;
    most = quote.coverage;
    passage.source.quote = std::move(quote.text);
  }
  return {std::move(*nearest)};
}

}  // namespace kvgraft::knowledge
