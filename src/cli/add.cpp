#include <fmt/format.h>

#include <iostream>
#include <map>
#include <memory>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/provenance.h"
#include "cli/shared_flags.h"
#include "kvgraft/knowledge.h"

namespace kvgraft::cli {
namespace {

constexpr size_t kShownNameBytes = 4096;

struct AddFlags {
  std::vector<std::filesystem::path> paths;
  AddOptions options;
};

void print(const Added& added, bool json) {
  const std::string name = excerpt(added.name, kShownNameBytes);
  if (added.status == AddStatus::Skipped) {
    log::warn("skipped {}: {}", name, added.reason);
  } else if (!added.reason.empty()) {
    log::warn("{}: {}", name, added.reason);
  }
  if (json) return print_json(added);
  if (added.status == AddStatus::Skipped) return;
  std::cout << fmt::format("{:<9}  {}", to_string(added.status), name);
  if (added.status != AddStatus::Removed) {
    std::cout << fmt::format("  ({}{})", count_of(added.passages, "passage", "passages"),
                             added.encoding == "UTF-8" ? "" : ", read as " + added.encoding);
  }
  std::cout << '\n';
  print_notes(added.notes);
}

int add(const Globals& globals, const AddFlags& flags) {
  std::map<AddStatus, size_t> counts;
  size_t passages = 0;
  Usage usage;
  const auto report = [&](const Added& added) {
    print(added, globals.json);
    ++counts[added.status];
    passages += added.passages;
    usage += added.usage;
  };
  AddOptions options = flags.options;
  options.encoding = globals.encoding;
  try {
    Knowledge(globals.options).add(flags.paths, options, report, {.cancel = globals.interrupted});
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Cancelled) throw;
    fail(error.kind(), "interrupted; finished work is kept, and adding again goes on from there");
  }
  if (passages == 0 && !counts.contains(AddStatus::Removed)) {
    fail(ErrorKind::InvalidInput, "found no document to add");
  }

  std::string summary;
  for (const auto& [status, count] : counts) {
    summary += fmt::format("{} {}, ", count, to_string(status));
  }
  log::info("{}{}, {} tokens computed", summary, count_of(passages, "passage", "passages"),
            usage.computed_tokens);
  return 0;
}

}  // namespace

Command add_command() {
  const auto setup = [](CLI::App& app) -> Action {
    const auto flags = std::make_shared<AddFlags>();
    app.add_option("path", flags->paths,
                   "Files and folders: text, Markdown, code, HTML, PDF, Word, ODT, EPUB")
        ->type_name("PATH")
        ->required();
    add_state_flags(app, flags->options.eager, "passage");
    app.add_flag("!--no-embed", flags->options.embed, "Leave the vectors for a later add");
    app.add_flag("--prune", flags->options.prune,
                 "Remove documents whose files have left a folder");
    app.add_option("--passage-tokens", flags->options.passage_tokens, "Most tokens in a passage")
        ->check(CLI::Range(64, 1 << 20))
        ->capture_default_str();
    return [flags](const Globals& globals) { return add(globals, *flags); };
  };
  return {"add", "Add documents to answer from", "kvgraft add README.md docs", setup};
}

}  // namespace kvgraft::cli
