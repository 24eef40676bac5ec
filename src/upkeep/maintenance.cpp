#include <nlohmann/json.hpp>

#include "answering/kinds.h"
#include "base/error.h"
#include "base/log.h"
#include "base/stopwatch.h"
#include "kvgraft/store.h"
#include "library/library.h"
#include "library/table_folder.h"
#include "store/repair.h"
#include "store/settings.h"
#include "upkeep/audit.h"
#include "upkeep/transfer.h"

namespace kvgraft {
namespace {

namespace fs = std::filesystem;
using knowledge::Library;

/// Visits each tenant's library. Damage in one goes to `damaged`, and keeps no other from its turn.
void for_each_library(const fs::path& store_dir, const std::function<void(Library&)>& visit,
                      const std::function<void(const Error&)>& damaged) {
  for (const fs::path& file : Library::files(store_dir)) {
    try {
      Library library(file, knowledge::all_kinds());
      visit(library);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Corrupt) throw;
      damaged(error);
    }
  }
}

std::vector<Problem> check_knowledge(const fs::path& store_dir) {
  std::vector<Problem> problems;
  const auto check = [&](Library& library) {
    const std::string tenant = library.tenant();
    const std::vector<std::string> found = library.check(/*repair=*/true);
    const bool repaired = found.empty() || library.check(/*repair=*/false).empty();
    const std::string whose = tenant.empty() ? "" : fmt::format(" of tenant {:?}", tenant);
    for (const std::string& line : found) {
      problems.push_back({fmt::format("the knowledge{}: {}", whose, line), repaired});
    }
  };
  for_each_library(store_dir, check,
                   [&](const Error& error) { problems.push_back({error.what(), false}); });
  return problems;
}

void audit_store(const Options& options, size_t count, const std::stop_token& cancel,
                 CheckReport& report) {
  store::Disk disk(options.store.dir, options.store.budget);
  runtime::Recomputer recomputer(options.model);
  const Digest model = knowledge::model_of(recomputer);
  knowledge::Headers blocks;
  for (const store::BlockId& id : disk.catalog().ids()) {
    const auto record = disk.catalog().get(id);
    if (record && record->model == model) {
      blocks[id] = {.parent = record->parent, .start = record->start};
    }
  }
  if (blocks.size() < report.blocks) {
    log::info("{} blocks belong to other models or settings, and were not recomputed (see -m)",
              report.blocks - blocks.size());
  }

  const auto read = std::bind_front(store::read_if_sound, disk.paths());
  const knowledge::Audit audit = knowledge::audit(recomputer, blocks, count, read, cancel);
  report.recomputed = audit.recomputed;
  if (!audit.beyond_context.empty()) {
    log::warn("{} blocks lie beyond the context, and were not recomputed (see -c)",
              audit.beyond_context.size());
  }
  for (const store::BlockId& id : audit.false_blocks) {
    report.problems.push_back(store::remove_damaged(disk, id, "it is not the state of its tokens"));
  }
}

}  // namespace

StoreStatus store_status(const Options& options) {
  const fs::path& dir = options.store.dir;
  StoreStatus status;
  status.dir = dir;
  status.budget = options.store.budget.value_or(store::kBudget.read(dir).value_or(kDefaultBudget));
  status.prompts_wiped_ms = store::kPromptsWiped.read(dir).value_or(0);
  if (Library::exists(dir, options.tenant)) {
    Library library(dir, options.tenant, knowledge::all_kinds());
    status.ledger = library.ledger();
    status.demand = library.demand();
  }
  if (!store::Paths(dir).exist()) return status;

  namespace counter = store::counter;
  store::Disk disk(dir, options.store.budget);
  store::Catalog& catalog = disk.catalog();
  const store::Totals totals = catalog.totals();
  status.budget = disk.budget();
  status.state_bytes = totals.bytes();
  status.owned_bytes = totals.owned_bytes;
  status.blocks = totals.blocks;
  status.requests = catalog.counter(counter::kRequests);
  status.hits = catalog.counter(counter::kHits);
  status.grafted_tokens = catalog.counter(counter::kGraftedTokens);
  status.computed_tokens = catalog.counter(counter::kComputedTokens);
  status.evicted_blocks = catalog.counter(counter::kEvictedBlocks);
  status.damaged_blocks = catalog.counter(counter::kDamagedBlocks);
  status.fetched_blocks = catalog.counter(counter::kFetchedBlocks);
  return status;
}

Freed collect_garbage(const Options& options, const GcOptions& choices) {
  const auto warn = [](const Error& error) { log::warn("{}", error.what()); };
  const store::Paths paths(options.store.dir);
  Freed freed = paths.exist() ? store::relieve_full_disk(options.store) : Freed();
  const auto drop_copies = [&](Library& library) {
    knowledge::drop_unread_tables(library);
    for (const fs::path& file : knowledge::copy_files(library.table_folder())) {
      freed.bytes += size_of_file(file).value_or(0);
      remove_file(file);
    }
  };
  for_each_library(options.store.dir, drop_copies, warn);
  if (choices.prompts && size_of_file(options.store.dir)) {
    for_each_library(options.store.dir, &Library::forget_prompts, warn);
    store::kPromptsWiped.write(options.store.dir, now_ms());
  }
  if (!paths.exist()) return freed;

  store::Disk disk(options.store.dir, options.store.budget);
  const Freed strays = store::remove_strays(disk);
  const store::Totals before = disk.catalog().totals();
  const auto clear = [&](Library& library) {
    knowledge::remove_dead_state(library, disk, store::tenant_digest(library.tenant()));
  };
  for_each_library(options.store.dir, clear, warn);
  const bool evicted = !choices.prompts || disk.evict_prompts();
  disk.trim();
  sqlite::Database& catalog = disk.catalog().database();
  const bool scrubbed = choices.prompts ? catalog.purge() : catalog.scrub();
  if (choices.prompts && !(evicted && scrubbed)) {
    fail(ErrorKind::Busy, "some prompts remain, as another process is using them; try again");
  }
  // Another process may have added more than this one took away.
  const store::Totals after = disk.catalog().totals();
  freed.blocks += strays.blocks + before.blocks - std::min(before.blocks, after.blocks);
  freed.bytes += strays.bytes + before.bytes() - std::min(before.bytes(), after.bytes());
  return freed;
}

CheckReport check_store(const Options& options, size_t recompute, const std::stop_token& cancel) {
  if (!size_of_file(options.store.dir))
    log::warn("there is no store at {}", options.store.dir.string());
  // Knowledge first: if it is too new, nothing may be touched.
  const std::vector<Problem> problems = check_knowledge(options.store.dir);
  CheckReport report;
  if (store::Paths(options.store.dir).exist()) report = store::check_state(options.store, cancel);
  report.problems.insert(report.problems.begin(), problems.begin(), problems.end());
  if (recompute > 0 && report.blocks > 0) audit_store(options, recompute, cancel, report);
  return report;
}

void to_json(Json& json, const StoreStatus& status) {
  json = {{"store", status.dir.string()},
          {"budget", status.budget},
          {"state_bytes", status.state_bytes},
          {"owned_bytes", status.owned_bytes},
          {"blocks", status.blocks},
          {"prompts_wiped_ms", status.prompts_wiped_ms},
          {"requests", status.requests},
          {"hits", status.hits},
          {"grafted_tokens", status.grafted_tokens},
          {"computed_tokens", status.computed_tokens},
          {"evicted_blocks", status.evicted_blocks},
          {"damaged_blocks", status.damaged_blocks},
          {"fetched_blocks", status.fetched_blocks},
          {"knowledge", status.ledger}};
  json.update(Json(status.demand));
}

void to_json(Json& json, const Freed& freed) {
  json = {{"freed_blocks", freed.blocks}, {"freed_bytes", freed.bytes}};
}

void to_json(Json& json, const CheckReport& report) {
  json = {{"ok", report.problems.empty()},
          {"blocks", report.blocks},
          {"recomputed", report.recomputed},
          {"problems", Json::array()}};
  for (const Problem& problem : report.problems) {
    json["problems"].push_back({{"what", problem.what}, {"repaired", problem.repaired}});
  }
}

void to_json(Json& json, const TransferReport& report) {
  const auto one_way = [](const Moved& moved) {
    return Json{{"entries", moved.entries},
                {"removals", moved.removals},
                {"blocks", moved.blocks},
                {"bytes", moved.bytes}};
  };
  json = {{"sent", one_way(report.sent)},
          {"received", one_way(report.received)},
          {"recomputed", report.recomputed},
          {"skipped_blocks", report.skipped_blocks},
          {"refused_entries", report.refused_entries},
          {"notes", report.notes}};
}

}  // namespace kvgraft
