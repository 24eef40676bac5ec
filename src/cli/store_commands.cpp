#include <fmt/ranges.h>

#include <charconv>
#include <iostream>
#include <memory>
#include <nlohmann/json.hpp>
#include <ranges>

#include "base/error.h"
#include "base/log.h"
#include "base/size.h"
#include "base/text.h"
#include "cli/commands.h"
#include "kvgraft/store.h"

namespace kvgraft::cli {
namespace {

/// Declares an option that takes a number of blocks, or "all".
void add_block_count(CLI::App& app, const std::string& flag, size_t& count,
                     const std::string& help) {
  const auto parse = [flag, &count](const std::string& text) {
    const char* end = text.data() + text.size();
    if (text == "all") {
      count = kAllBlocks;
    } else if (const auto read = std::from_chars(text.data(), end, count);
               read.ec != std::errc() || read.ptr != end) {
      fail(ErrorKind::InvalidInput, "{} takes a number or \"all\", not {:?}", flag, text);
    }
  };
  app.add_option_function<std::string>(flag, parse, help)->type_name("N|all");
}

std::string blocks_of(uint64_t count) { return count_of(count, "block", "blocks"); }

std::string share_of(uint64_t part, uint64_t whole) {
  const double percent = 100.0 * static_cast<double>(part) / std::max<double>(whole, 1);
  return fmt::format("{} of {} ({:.1f}%)", part, whole, percent);
}

void print_status(const StoreStatus& status) {
  const auto row = [](std::string_view name, const std::string& value) {
    std::cout << fmt::format("{:<11}{}\n", name, value);
  };
  const Ledger& ledger = status.ledger;
  row("store", status.dir.string());
  row("state", fmt::format("{} of {} in {}; {} is that of knowledge",
                           format_size(status.state_bytes), format_size(status.budget),
                           blocks_of(status.blocks), format_size(status.owned_bytes)));
  row("requests", share_of(status.hits, status.requests) + " grafted something");
  row("tokens", share_of(status.grafted_tokens, status.grafted_tokens + status.computed_tokens) +
                    " of prompts were grafted");
  row("blocks", fmt::format("{} evicted, {} found damaged, {} fetched from a bucket",
                            status.evicted_blocks, status.damaged_blocks, status.fetched_blocks));
  row("knowledge", count_of(ledger.solutions, "solution", "solutions") + ", " +
                       count_of(ledger.documents, "document", "documents"));
  row("ledger", fmt::format("{} tokens spent on learning, {} saved since", ledger.tokens_spent,
                            ledger.tokens_saved));

  constexpr size_t kMostShown = 8;
  const Demand& demand = status.demand;
  std::vector<std::string> parts;
  parts.reserve(demand.questions.size());
  for (size_t basis = 0; basis < demand.questions.size(); ++basis)
    parts.push_back(
        fmt::format("{} {}", demand.questions[basis], to_string(static_cast<Basis>(basis))));
  row("questions", fmt::to_string(fmt::join(parts, ", ")));
  std::string_view name = "weeks";
  for (const Week& week : std::span(demand.weeks).last(std::min(demand.weeks.size(), kMostShown))) {
    row(std::exchange(name, ""), fmt::format("{}  {} from the library", week.monday,
                                             share_of(week.from_library, week.asked)));
  }
  name = "uses";
  for (const Entry& entry : demand.most_used | std::views::take(kMostShown)) {
    row(std::exchange(name, ""),
        fmt::format("{}  {}", entry.uses,
                    excerpt(entry.kind == EntryKind::Document ? entry.title : entry.id)));
  }
}

void print_check(const CheckReport& report) {
  for (const Problem& problem : report.problems) {
    std::cout << (problem.repaired ? "repaired: " : "NOT REPAIRED: ") << problem.what << '\n';
  }
  std::cout << fmt::format(
      "Checked the knowledge and {}{}: {}.\n", blocks_of(report.blocks),
      report.recomputed > 0 ? fmt::format(", and recomputed {}", report.recomputed) : "",
      report.problems.empty() ? "all is well"
                              : count_of(report.problems.size(), "problem", "problems"));
}

void print_moved(std::string_view verb, const Moved& moved) {
  std::cout << fmt::format(
      "{} {}{} and {} of state ({}).\n", verb, count_of(moved.entries, "entry", "entries"),
      moved.removals > 0 ? ", " + count_of(moved.removals, "removal", "removals") : "",
      blocks_of(moved.blocks), format_size(moved.bytes));
}

/// What the three commands that move a store have in common.
struct TransferFlags {
  std::string place;
  TransferOptions choices;

  static std::shared_ptr<TransferFlags> declare(CLI::App& app, const std::string& place,
                                                const std::string& help,
                                                std::string_view usual = "knowledge") {
    auto flags = std::make_shared<TransferFlags>();
    app.add_option(place, flags->place, help)->required();
    const auto parse = [&state = flags->choices.state](const std::string& text) {
      if (text == "all") state = StateChoice::All;
      if (text == "knowledge") state = StateChoice::Knowledge;
      if (text == "none") state = StateChoice::None;
    };
    app.add_option_function<std::string>(
           "--state", parse,
           fmt::format("Which state to move; all reveals the prompts (default {})", usual))
        ->check(CLI::IsMember({"all", "knowledge", "none"}));
    return flags;
  }

  /// Runs the transfer, and prints its notes and, if asked for, its JSON.
  template <class Function>
  TransferReport run(Function transfer, const Globals& globals) {
    choices.cancel = globals.interrupted;
    TransferReport report = transfer(globals.options, place, choices);
    for (const std::string& note : report.notes) log::info("{}", note);
    if (globals.json) print_json(report);
    return report;
  }
};

Action set_up_status(CLI::App& /*app*/) {
  return [](const Globals& globals) {
    const StoreStatus status = store_status(globals.options);
    globals.json ? print_json(status) : print_status(status);
    return 0;
  };
}

Action set_up_gc(CLI::App& app) {
  auto choices = std::make_shared<GcOptions>();
  app.add_flag("--prompts", choices->prompts, "Also wipe all prompts and chats; knowledge stays");
  return [choices](const Globals& globals) {
    const Freed freed = collect_garbage(globals.options, *choices);
    if (globals.json) {
      print_json(freed);
    } else {
      std::cout << fmt::format("Freed {} in {}.\n", format_size(freed.bytes),
                               blocks_of(freed.blocks));
    }
    return 0;
  };
}

Action set_up_check(CLI::App& app) {
  auto recompute = std::make_shared<size_t>();
  add_block_count(app, "--recompute", *recompute,
                  "Also compute this many random blocks again from their tokens, and compare");
  return [recompute](const Globals& globals) {
    const CheckReport report = check_store(globals.options, *recompute, globals.interrupted);
    globals.json ? print_json(report) : print_check(report);
    return report.problems.empty() ? 0 : 1;
  };
}

Action set_up_export(CLI::App& app) {
  return
      [flags = TransferFlags::declare(app, "FILE", "The bundle to write")](const Globals& globals) {
        const TransferReport report = flags->run(export_bundle, globals);
        if (!globals.json) print_moved("Exported", report.sent);
        return 0;
      };
}

Action set_up_import(CLI::App& app) {
  const auto flags = TransferFlags::declare(app, "FILE", "The bundle to read", "all, with --trust");
  app.add_flag("--trust", flags->choices.trust, "Take its labels, history, removals and state too");
  app.add_flag("--revive", flags->choices.revive, "Bring back the entries that were removed here");
  add_block_count(
      app, "--audit", flags->choices.audit,
      fmt::format("Random blocks to recompute first (default {})", flags->choices.audit));
  return [flags](const Globals& globals) {
    const TransferReport report = flags->run(import_bundle, globals);
    if (globals.json) return 0;
    if (report.recomputed > 0) std::cout << "Audited " << blocks_of(report.recomputed) << ".\n";
    print_moved("Imported", report.received);
    return 0;
  };
}

Action set_up_sync(CLI::App& app) {
  const auto flags = TransferFlags::declare(
      app, "URL", "s3://bucket/prefix; the AWS_* variables give the endpoint and credentials");
  return [flags](const Globals& globals) {
    const TransferReport report = flags->run(sync_bucket, globals);
    if (!globals.json) {
      print_moved("Sent", report.sent);
      print_moved("Received", report.received);
    }
    return report.refused_entries == 0 ? 0 : 1;
  };
}

}  // namespace

Command status_command() {
  return {"status", "Show the store's size, its hit rates, and how questions were answered",
          "kvgraft status --json", set_up_status};
}

Command gc_command() {
  return {"gc", "Free space: evict state down to the budget", "kvgraft gc --budget 2G", set_up_gc};
}

Command check_command() {
  return {"check", "Verify the store, and repair what can be", "kvgraft check --recompute 8",
          set_up_check};
}

Command export_command() {
  return {"export", "Write knowledge and state to a bundle", "kvgraft export team.tar",
          set_up_export};
}

Command import_command() {
  return {"import", "Verify a bundle and add it to the store",
          "kvgraft import team.tar --trust --audit all", set_up_import};
}

Command sync_command() {
  return {"sync", "Exchange knowledge and state with an S3 bucket",
          "kvgraft sync s3://team/kvgraft", set_up_sync};
}

}  // namespace kvgraft::cli
