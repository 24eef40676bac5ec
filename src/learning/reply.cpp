#include "learning/reply.h"

#include <fmt/format.h>
#include <sqlite3.h>

#include <algorithm>
#include <ranges>

#include "base/text.h"
#include "library/words.h"
#include "values/answers.h"

namespace kvgraft::knowledge {
namespace {

constexpr std::string_view kFence = "```";
constexpr size_t kMostBlocks = 4;

struct Block {
  std::string language;
  std::string code;
};

/// As in Markdown, a block loses the indentation of its fence, and may lack the closing one.
std::vector<Block> blocks_of(std::string_view reply) {
  std::vector<Block> blocks;
  std::string fence;
  size_t indent = 0;
  for (std::string_view line : split_lines(reply)) {
    const size_t at = line.find(kFence);
    if (fence.empty()) {
      if (at == line.npos) continue;
      const std::string_view rest =
          line.substr(std::min(line.find_first_not_of('`', at), line.size()));
      if (rest.find('`') != rest.npos) continue;  // Code within a sentence.
      fence = line.substr(at, line.size() - at - rest.size());
      indent = has_words(line.substr(0, at)) && !is_digit(trim(line)[0]) ? 0 : at;
      const std::vector<std::string_view> words = split_words(rest);
      blocks.push_back({words.empty() ? "" : fold_case(words[0])});
      continue;
    }
    line.remove_prefix(std::min({line.find_first_not_of(" \t"), indent, line.size()}));
    const bool closes = trim(line).ends_with(fence);
    blocks.back().code.append(line.substr(0, closes ? line.rfind(fence) : line.npos)) += '\n';
    if (closes) fence.clear();
  }
  return blocks;
}

/// From the first line that opens a query to the end of that statement.
std::string unfenced_query(std::string_view reply) {
  std::string query;
  for (const std::string_view line : split_lines(reply)) {
    const std::vector<std::string_view> words = split_words(line);
    if (query.empty() && (words.empty() || !is_one_of(words[0], "SELECT select WITH with")))
      continue;
    if (words.empty() && trim(line).empty()) break;
    query.append(line) += '\n';
    if (sqlite3_complete(query.c_str()) != 0) break;
  }
  return query;
}

}  // namespace

std::string_view without_thoughts(std::string_view reply) {
  // A server's template may have written the opening tag.
  for (const std::string_view end : {"</think>", "</thinking>", "</thought>", "</reasoning>"}) {
    const size_t at = reply.find(end);
    const bool is_quoted = at != reply.npos && at > 0 &&
                           (reply[at - 1] == '"' || reply[at - 1] == '\'') &&
                           reply.substr(at + end.size()).starts_with(reply[at - 1]);
    if (at != reply.npos && !is_quoted) reply.remove_prefix(at + end.size());
  }
  return reply;
}

std::vector<std::string> code_in(std::string_view reply, Language language) {
  const std::vector<Block> blocks = blocks_of(reply);
  const std::string_view names = language == Language::Sql ? "sql sqlite" : "python python3 py";
  std::vector<std::string> found;
  for (const bool is_named : {true, false}) {
    for (const Block& block : blocks | std::views::reverse) {
      if ((is_named ? is_one_of(block.language, names) : block.language.empty()) &&
          !trim(block.code).empty() && found.size() < kMostBlocks)
        found.push_back(block.code);
    }
    if (!found.empty()) return found;
  }
  if (blocks.size() == 1) return {blocks[0].code};  // Models do misname the language.
  const std::string bare = language == Language::Sql ? unfenced_query(reply) : std::string(reply);
  if (blocks.empty() && !trim(bare).empty() && !boxed_answer(bare)) found.push_back(bare);
  return found;
}

std::string opened_code(std::string_view reply) {
  reply.remove_prefix(std::min(reply.find('\n'), reply.size()));
  return std::string(reply.substr(0, reply.find(kFence)));
}

std::string fenced(std::string_view program, std::string_view language) {
  return fmt::format("{0}{1}\n{2}\n{0}", kFence, language, trim(program));
}

}  // namespace kvgraft::knowledge
