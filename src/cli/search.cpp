#include <fmt/format.h>

#include <iostream>
#include <memory>
#include <nlohmann/json.hpp>

#include "base/log.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/shared_flags.h"
#include "kvgraft/knowledge.h"

namespace kvgraft::cli {
namespace {

constexpr size_t kShownPlaceBytes = 4096;

struct SearchFlags {
  std::string query;
  SearchOptions options;
};

void print_found(const SearchResult& found) {
  const std::string place = found.name + (found.location.empty() ? "" : ", " + found.location);
  std::cout << fmt::format("{:.2f}  {}\n", found.score, excerpt(place, kShownPlaceBytes));
  if (!found.caution.empty()) std::cout << "      (" << found.caution << ")\n";
  // Documents are other people's text, so their control characters never reach the terminal.
  std::string text = found.text;
  std::erase_if(text,
                [](unsigned char byte) { return byte < ' ' && byte != '\n' && byte != '\t'; });
  for (const std::string_view line : split_lines(text)) {
    if (!trim(line).empty()) std::cout << "      " << line << '\n';
  }
  std::cout << '\n';
}

int search(const Globals& globals, const SearchFlags& flags) {
  const std::vector<SearchResult> results =
      Knowledge(globals.options)
          .search(flags.query, flags.options, {.cancel = globals.interrupted});
  if (results.empty()) log::info("nothing was found");
  for (const SearchResult& found : results) {
    globals.json ? print_json(found) : print_found(found);
  }
  return 0;
}

}  // namespace

Command search_command() {
  const auto setup = [](CLI::App& app) -> Action {
    const auto flags = std::make_shared<SearchFlags>();
    app.add_option("query", flags->query, "A question, or some words")->required();
    app.add_option("-k", flags->options.limit, "Most results")
        ->check(CLI::PositiveNumber.description(""))
        ->capture_default_str();
    add_within_flag(app, flags->options.within);
    return [flags](const Globals& globals) { return search(globals, *flags); };
  };
  return {"search", "Find the best passages and deposits, with no language model",
          "kvgraft search 'How do I free space?' --in docs", setup};
}

}  // namespace kvgraft::cli
