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
#include "cli/records.h"
#include "cli/shared_flags.h"

namespace kvgraft::cli {
namespace {

struct LearnFlags {
  std::string file;
  LearnOptions options;
  std::string as;
  std::string reasoning = "auto";
  int parallel = 0;
};

void print(const Learned& learned) {
  const std::string detail =
      learned.rung + (learned.rung.empty() || learned.reason.empty() ? "" : "; ") + learned.reason;
  std::cout << fmt::format("{:<12}  {}", to_string(learned.status), learned.id);
  if (!learned.entry.empty() && learned.entry != learned.id) std::cout << " as " << learned.entry;
  if (!detail.empty()) std::cout << "  (" << detail << ')';
  std::cout << '\n' << std::flush;
  if (learned.attempt && !learned.attempt->program.empty()) {
    std::cerr << "  its best attempt:\n";
    for (const std::string_view line : split_lines(learned.attempt->program))
      std::cerr << "    " << line.substr(0, line.find_first_not_of(' ')) << excerpt(line, 200)
                << '\n';
  }
  // People should see which values they can change.
  if (learned.status != LearnStatus::Deposited) return;
  if (learned.arguments != "{}")
    std::cerr << "  " << excerpt(learned.question_template, 1000) << '\n';
  for (const std::string& doubt : learned.doubts)
    std::cerr << "  " << doubt << "; see --confirmed, or declare its arguments\n";
}

/// A program may read any file, so one that has no tables is refused only by a query.
std::vector<std::string> notes_on_attached(Knowledge& knowledge, const Globals& globals,
                                           const LearnFlags& flags) try {
  return knowledge.notes_on(flags.options.attach, {.cancel = globals.interrupted},
                            globals.encoding);
} catch (const Error& error) {
  if (std::error_code ignored; error.kind() != ErrorKind::InvalidInput ||
                               !std::filesystem::is_regular_file(flags.options.attach, ignored))
    throw;
  return {fmt::format("Only a program can use it, since a query {}.", error.what())};
}

int learn(const Globals& globals, const LearnFlags& flags) {
  Options settings = globals.options;
  if (flags.options.solve) {
    settings.model = with_room_for(settings.model, flags.parallel, flags.options.samples,
                                   flags.options.token_budget);
  }
  Knowledge knowledge(settings);
  if (!flags.options.attach.empty()) {
    const std::vector<std::string> notes = notes_on_attached(knowledge, globals, flags);
    print_notes(notes);
    const size_t attached =
        knowledge.attach(flags.options.attach, {.cancel = globals.interrupted},
                         flags.as.empty() && flags.file.empty() ? "*" : flags.as);
    if (attached > 0 || flags.file.empty())
      log::info("attached the file to {}", count_of(attached, "deposit", "deposits"));
    if (flags.file.empty() && globals.json) print_json({{"attached", attached}, {"notes", notes}});
    if (flags.file.empty()) return 0;
  }
  if (flags.file.empty()) fail(ErrorKind::InvalidInput, "give a task file, or --attach FILE");
  std::map<LearnStatus, size_t> counts;
  Usage usage;
  LearnOptions options = flags.options;
  options.embed = false;  // It is quicker for all tasks at once.
  options.reasoning = parse_reasoning(flags.reasoning);
  const auto watch = [&](Progress& progress) {
    const size_t most = options.token_budget * (options.teacher.empty() ? 1 : 2);
    options.watch.on_tokens = [&progress, most](size_t tokens) {
      progress.add_tokens(tokens, most);
    };
  };
  size_t let_down = 0;
  const auto learn_one = [&](const Task& task, std::span<const Task> all) {
    options.earlier_tasks = all.first(&task - all.data());
    options.later_tasks = all.subspan(options.earlier_tasks.size() + 1);
    const Learned learned = knowledge.learn(task, options, {.cancel = globals.interrupted});
    ++counts[learned.status];
    usage += learned.usage;
    let_down += learned.teacher_failed ? 1 : 0;
    return [&globals, learned] { globals.json ? print_json(learned) : print(learned); };
  };
  const int status = for_each_record(
      globals, {.path = flags.file, .label = "learning", .handle = learn_one, .on_start = watch});
  if (flags.options.embed) knowledge.embed({.cancel = globals.interrupted});

  std::string summary;
  for (const auto& [kind, count] : counts)
    summary += fmt::format("{} {}, ", count, to_string(kind));
  log::info("{}{} tokens computed, {} decoded", summary, usage.computed_tokens,
            usage.decoded_tokens);
  if (let_down == 0) return status;
  log::warn("the teacher failed on {}; run the same command again",
            count_of(let_down, "task", "tasks"));
  return std::max(status, kFailed);
}

}  // namespace

Command learn_command() {
  const auto setup = [](CLI::App& app) -> Action {
    const auto flags = std::make_shared<LearnFlags>();
    LearnOptions& options = flags->options;
    app.add_option("file", flags->file, "Tasks as JSON Lines, JSON, CSV or .xlsx; - for stdin");
    app.add_option("--attach", options.attach,
                   "SQLite, CSV, JSON or .xlsx file, or postgresql:// URL, to read")
        ->type_name("FILE");
    app.add_option("--as", flags->as, "Attach it to this deposit, and those with the same file")
        ->type_name("ID")
        ->needs("--attach");
    app.add_flag("--confirmed", options.confirmed, "You vouch for each answer, program or query");
    app.add_flag("!--no-embed", options.embed, "Leave the vectors for a later learn or add");
    add_teacher_flags(app, options.teacher, options.teacher_model, "to try last");
    app.add_option("--verify-with", options.verify_with, "Your own checker; exit code 0 passes")
        ->type_name("COMMAND");
    app.add_flag("!--no-solve", options.solve, "Check ready programs only");
    add_state_flags(app, options.eager, "deposit");
    app.add_option("--samples", options.samples, "Sampled tries after the greedy one")
        ->check(CLI::Range(0, 1000))
        ->capture_default_str();
    app.add_option("--token-budget", options.token_budget,
                   "Tokens that a solver decodes for a task")
        ->check(CLI::Range(1, 1 << 24))
        ->capture_default_str();
    add_reasoning_flag(app, flags->reasoning);
    add_parallel_flag(app, flags->parallel);
    return [flags](const Globals& globals) { return learn(globals, *flags); };
  };
  return {"learn", "Solve, verify and deposit tasks", "kvgraft learn examples/tasks.jsonl", setup};
}

}  // namespace kvgraft::cli
