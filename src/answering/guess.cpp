#include "answering/guess.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/text.h"
#include "learning/examples.h"
#include "learning/prompts.h"
#include "learning/reply.h"
#include "library/terms.h"
#include "tables/dataset.h"
#include "tables/description.h"
#include "tables/rows.h"

namespace kvgraft::knowledge {
namespace {

/// How the words of a text begin, so that "sale" meets "sales". The shortest say too little.
std::set<std::string> stems_of(std::string text) {
  constexpr size_t kStemBytes = 6;
  constexpr size_t kShortestWord = 3;
  std::ranges::replace(text, '_', ' ');
  std::set<std::string> stems;
  for (std::string& word : search_words(text)) {
    if (word.ends_with('s')) word.pop_back();
    if (word.size() >= kShortestWord && word != "the" && word != "and")
      stems.emplace(truncate_utf8(word, kStemBytes));
  }
  return stems;
}

bool is_within(std::string_view name, std::string_view path) {
  return path.empty() || name == path ||
         (name.starts_with(path) && (path.ends_with('/') || name[path.size()] == '/'));
}

}  // namespace

std::optional<tables::AddedTable> added_table_for(Library& library, std::string_view question,
                                                  const AskOptions& options, const Source* passage,
                                                  const std::filesystem::path& nearest_file) {
  if (options.via != Via::Auto) return std::nullopt;
  std::vector<tables::AddedTable> all = tables::added_tables(library);
  if (passage != nullptr && std::ranges::count(all, passage->id, &tables::AddedTable::id) == 0)
    return std::nullopt;
  const std::set<std::string> asked = stems_of(std::string(question));
  std::optional<tables::AddedTable> best;
  size_t most = 0;
  for (tables::AddedTable& table : all) {
    if (passage == nullptr && table.path == nearest_file) return std::move(table);
    if ((passage == nullptr && !nearest_file.empty()) || !is_within(table.name, options.within))
      continue;
    const std::set<std::string> known = stems_of(table.words);
    const bool is_meant =
        !options.within.empty() || (passage != nullptr && table.id == passage->id);
    const size_t signs = is_meant + 2 * std::ranges::count_if(asked, [&](const auto& stem) {
                                      return known.contains(stem);
                                    });
    if (signs <= most) continue;
    most = signs;
    best = std::move(table);
  }
  return best;
}

std::optional<Attempt> guess_query(Replies& replies, const std::filesystem::path& file,
                                   const Limits& limits, std::string_view question,
                                   std::span<const Message> history, std::span<const Deposit> near,
                                   const std::function<void(Attempt&)>& check) {
  Dataset data(file, limits);
  std::vector<Task> examples = example_queries(near, file);
  if (examples.empty()) examples = tables::starter_queries(data.typed_tables());
  const Dialogue dialogue = query_dialogue(data.describe(true), examples, question, history);
  Request request = replies.request_for(dialogue);
  // Stored, the examples' text would outlive the removal of their deposits.
  request.most_captured = 0;
  bool reads_a_table = true;
  Attempt guessed = replies.vote(std::move(request), false, [&](Attempt& attempt) {
    if (attempt.completion.finish == Finish::Length)
      return report_failure(attempt, "query", "it was cut off");
    const std::string sql(trim(opened_code(dialogue.opening + attempt.completion.text)));
    Dataset::Result result = data.query(sql);
    if (!result.error.empty()) return report_failure(attempt, "query", result.error);
    reads_a_table = result.reads_a_table;
    attempt.code.sql = sql;
    attempt.answer = text_of(result.rows);
    attempt.rows = std::move(result.rows);
    attempt.columns = std::move(result.names);
    attempt.notes = std::move(result.notes);
    attempt.completion.text =
        fmt::format("No deposit fits, so this query is the model's guess:\n{}\n{}",
                    fenced(sql, "sql"), *attempt.answer);
    check(attempt);
  });
  return reads_a_table ? std::optional(std::move(guessed)) : std::nullopt;
}

}  // namespace kvgraft::knowledge
