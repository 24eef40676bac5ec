#include <algorithm>
#include <nlohmann/json.hpp>

#include "answering/kinds.h"
#include "base/error.h"
#include "base/progress.h"
#include "upkeep/audit.h"
#include "upkeep/bundle.h"
#include "upkeep/transfer.h"

namespace kvgraft {
namespace {

namespace fs = std::filesystem;
using namespace knowledge;
using store::BlockId;

void export_knowledge(Transfer& transfer, BundleWriter& bundle) {
  Library& library = transfer.library();
  const sqlite::Transaction snapshot(library.database(), sqlite::Transaction::Mode::Read);
  for (const StoredEntry& entry : library.all()) {
    transfer.throw_if_cancelled();
    bundle.add_entry(entry.key, record_of(library, entry));
    ++transfer.report().sent.entries;
  }
  for (const Tombstone& tombstone : library.tombstones()) {
    bundle.add_removal(tombstone);
    ++transfer.report().sent.removals;
  }
}

void export_state(Transfer& transfer, BundleWriter& bundle) {
  Ownership ownership = by_block(transfer.disk().catalog().claims(transfer.tenant()));
  const std::vector<BlockId> ids = transfer.outgoing_blocks(ownership);
  mention_prompts(ids, ownership);
  Progress progress("exporting state", ids.size());
  for (const BlockId& id : ids) {
    transfer.throw_if_cancelled();
    const std::optional<store::Block> block = store::read_if_sound(transfer.disk().paths(), id);
    if (block && bundle.add_block(*block, ownership[id])) transfer.count_sent(block->header());
    progress.advance();
  }
  transfer.skip(ids.size() - transfer.report().sent.blocks, "evicted meanwhile, or damaged");
}

void verify_knowledge(Transfer& transfer, const Bundle& bundle) {
  Progress progress("verifying knowledge", bundle.records().size());
  for (const Json& record : bundle.records()) {
    transfer.throw_if_cancelled();
    if (const std::optional<std::string> objection = transfer.objection_to(record)) {
      const Json id = record.is_object() ? record.value("id", Json()) : Json();
      fail(ErrorKind::Corrupt, "entry {:.80} fails verification: {}", id.dump(), *objection);
    }
    progress.advance();
  }
}

/// The blocks of the bundle that are wanted, are this model's, and stand the audit.
Headers verify_state(Transfer& transfer, const Bundle& bundle, const ModelOptions& model,
                     const TransferOptions& choices) {
  Headers blocks;
  for (const BundledBlock& block : bundle.blocks()) {
    if (transfer.wants(!block.owners.empty())) blocks[block.id] = block.header;
  }
  if (!choices.trust) transfer.skip(std::exchange(blocks, {}).size(), "that takes --trust");
  if (blocks.empty()) return blocks;

  std::optional<runtime::Recomputer> recomputer;
  try {
    recomputer.emplace(model);
  } catch (const Error& error) {
    transfer.skip(blocks.size(), fmt::format("there is no model to check it ({})", error.what()));
    return {};
  }
  const auto is_foreign = [ours = model_of(*recomputer)](const auto& block) {
    return block.second.scope.model != ours;
  };
  transfer.skip(std::erase_if(blocks, is_foreign),
                fmt::format("made by another model than {}, or with other settings", model.name));

  const auto read = [&](const BlockId& id) { return std::optional(bundle.read(id)); };
  const Audit result = audit(*recomputer, blocks, choices.audit, read, choices.cancel);
  if (!result.false_blocks.empty()) {
    fail(ErrorKind::Corrupt, "the audit found that block {:.12} is not the state of its tokens",
         to_hex(result.false_blocks.front()));
  }
  transfer.report().recomputed = result.recomputed;
  // A full audit lets in only what it has proved. For a sample these are as if not drawn.
  if (choices.audit >= blocks.size()) {
    for (const BlockId& id : result.beyond_context) blocks.erase(id);
    transfer.skip(result.beyond_context.size(), "beyond the context, so not audited (see -c)");
  }
  return blocks;
}

/// The same state under another tenant, which changes the id of every block.
store::Block rehomed(const store::Block& block, const Digest& tenant, const BlockId& parent) {
  store::BlockHeader header = block.header();
  header.scope.tenant = tenant;
  header.parent = header.start == 0 ? header.scope.root() : parent;
  store::Block copy(header);
  std::ranges::copy(block.payload(), copy.payload().begin());
  return copy;
}

void import_state(Transfer& transfer, const Bundle& bundle, const Headers& accepted) {
  Owners known(transfer.library());
  std::map<BlockId, BlockId> new_ids;
  Progress progress("importing state", accepted.size());
  // The state of knowledge goes first, in case the budget runs out.
  for (const bool owned : {true, false}) {
    for (const auto& [id, header, claimed] : bundle.blocks()) {
      if (claimed.empty() == owned || !accepted.contains(id)) continue;
      transfer.throw_if_cancelled();
      progress.advance();
      const std::vector<std::string> owners = known.live(claimed);
      const auto parent = new_ids.find(header.parent);
      if (owners.empty() == owned || (header.start > 0 && parent == new_ids.end())) continue;
      const store::Block block = rehomed(bundle.read(id), transfer.tenant(),
                                         header.start > 0 ? parent->second : BlockId());
      transfer.disk().catalog().use(header.scope.model);
      if (transfer.receive(block, owners)) new_ids[id] = block.header().id();
    }
  }
  transfer.skip(accepted.size() - new_ids.size(),
                "beyond the budget, or made from entries that are newer here");
}

/// Runs a step that reads the bundle, whose damage is the user's bad input.
template <class Step>
auto refusing_damage(const fs::path& file, Step step) {
  try {
    return step();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Corrupt && error.kind() != ErrorKind::InvalidInput) throw;
    fail(ErrorKind::InvalidInput, "nothing was imported from {}: {}", file.string(), error.what());
  }
}

void require_folder(const fs::path& folder) {
  if (!size_of_file(folder)) fail(ErrorKind::NotFound, "there is no folder {}", folder.string());
}

/// A mistyped store or tenant must not replace a backup with nothing.
void require_tenant(const Options& options, bool replaces, bool with_prompts) {
  const StoreOptions& store = options.store;
  require_folder(store.dir);
  if (Library::exists(store.dir, options.tenant) &&
      (!replaces || !Library(store.dir, options.tenant, all_kinds()).list(0, 1).empty())) {
    return;
  }
  const Digest tenant = store::tenant_digest(options.tenant);
  if ((with_prompts || !replaces) && store::Paths(store.dir).exist() &&
      !store::Disk(store.dir, store.budget).catalog().ids(tenant).empty()) {
    return;
  }
  fail(ErrorKind::NotFound, "{} holds nothing{} to export", store.dir.string(),
       options.tenant.empty() ? "" : fmt::format(" of tenant {:?}", options.tenant));
}

void require_plain_file(const fs::path& file) {
  std::error_code ignored;
  if (fs::exists(file, ignored) && !fs::is_regular_file(file, ignored)) {
    fail(ErrorKind::InvalidInput, "{} is not a plain file", file.string());
  }
}

}  // namespace

TransferReport export_bundle(const Options& options, const std::filesystem::path& file,
                             const TransferOptions& choices) {
  require_plain_file(file);
  require_folder(fs::absolute(file).parent_path());
  const bool replaces = size_of_file(file).value_or(0) > 0;
  if (replaces && !is_bundle(file)) {
    fail(ErrorKind::InvalidInput, "{} exists and is no bundle, so it is not replaced",
         file.string());
  }
  Transfer transfer(options, choices);
  require_tenant(options, replaces, transfer.wants(/*owned=*/false));
  BundleWriter bundle(file);
  if (Library::exists(options.store.dir, options.tenant)) export_knowledge(transfer, bundle);
  if (transfer.wants(/*owned=*/true) && store::Paths(options.store.dir).exist()) {
    export_state(transfer, bundle);
  }
  bundle.commit();
  return transfer.report();
}

TransferReport import_bundle(const Options& options, const std::filesystem::path& file,
                             const TransferOptions& choices) {
  require_plain_file(file);
  const auto bundle = refusing_damage(file, [&] { return Bundle(file); });
  Transfer transfer(options, choices, Transfer::From::Bundle);
  transfer.open();
  const Headers accepted = refusing_damage(file, [&] {
    verify_knowledge(transfer, bundle);
    Headers blocks = verify_state(transfer, bundle, options.model, choices);
    transfer.merge(bundle.records(),
                   choices.trust ? bundle.removals() : std::span<const Tombstone>());
    return blocks;
  });
  if (!choices.trust && transfer.report().received.entries > 0) {
    transfer.report().notes.emplace_back(
        "what came is unverified; if you trust the bundle's author, import it with --trust");
  }
  try {
    import_state(transfer, bundle, accepted);
  } catch (const Error& error) {
    transfer.throw_if_cancelled();
    // The knowledge is in, so the import has happened; what state is missing will be computed.
    transfer.skip(accepted.size() - transfer.report().received.blocks, error.what());
  }
  return transfer.report();
}

}  // namespace kvgraft
