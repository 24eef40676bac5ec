#include <algorithm>
#include <mutex>
#include <ranges>

#include "base/error.h"
#include "base/parallel.h"
#include "base/progress.h"
#include "upkeep/sync.h"

namespace kvgraft::knowledge {
namespace {

using store::BlockId;
using store::BlockName;
using store::Claim;

constexpr size_t kConnections = 4;

}  // namespace

StateSync::StateSync(Transfer& transfer, store::Bucket& bucket)
    : transfer_(transfer), bucket_(bucket) {
  for (const std::string& name : bucket_.list(store::claims_folder(transfer_.tenant()))) {
    if (const std::optional<Claim> claim = store::parse_claim(name)) claims_.push_back(*claim);
  }
  std::ranges::sort(claims_);
}

void StateSync::run() {
  remove_dead_state(transfer_.library(), transfer_.disk(), transfer_.tenant());
  list_blocks();
  remove_stale();
  send();
  receive();
}

void StateSync::list_blocks() {
  for (const std::string& name : bucket_.list(store::state_folder(transfer_.tenant()))) {
    if (const auto block = BlockName::parse(name)) blocks_.push_back(*block);
  }
  std::ranges::stable_sort(blocks_, {}, &BlockName::start);
}

std::vector<Claim> StateSync::take_dead_claims() {
  Owners owners(transfer_.library());
  std::vector<Claim> dead;
  std::erase_if(claims_, [&](const Claim& claim) {
    const bool is_dead = owners.is_dead(claim.owner);
    if (is_dead) dead.push_back(claim);
    return is_dead;
  });
  return dead;
}

// What says that a block is stale goes last, so that an interruption loses none of it.
void StateSync::remove_stale() {
  store::Catalog& catalog = transfer_.disk().catalog();
  const std::vector<Claim> dead_claims = take_dead_claims();
  const std::vector<BlockId> disowned = catalog.disowned(transfer_.tenant());
  std::set<BlockId> stale(disowned.begin(), disowned.end());
  for (const Claim& claim : dead_claims) stale.insert(claim.block);
  for (const Claim& claim : claims_) stale.erase(claim.block);
  for (const Claim& claim : catalog.claims(transfer_.tenant())) stale.erase(claim.block);

  for (const BlockId& id : stale) transfer_.disk().remove(id);
  for (const BlockName& block : blocks_) {
    if (stale.contains(block.parent)) stale.insert(block.id);
  }
  const auto is_stale = [&](const BlockName& block) { return stale.contains(block.id); };
  for (const BlockName& block : blocks_ | std::views::reverse | std::views::filter(is_stale)) {
    bucket_.remove(block.key(transfer_.tenant()));
  }
  std::erase_if(blocks_, is_stale);
  for (const Claim& claim : dead_claims) bucket_.remove(store::key_of(claim, transfer_.tenant()));
  for (const BlockId& id : disowned) catalog.forget_disowned(id);
}

void StateSync::send() {
  store::Disk& disk = transfer_.disk();
  std::map<BlockId, store::Extent> theirs;
  for (const BlockName& block : blocks_) {
    store::Extent& most = theirs.try_emplace(block.id, block.extent).first->second;
    most = std::max(most, block.extent);
  }

  const std::vector<Claim> ours = disk.catalog().claims(transfer_.tenant());
  std::vector<Claim> claims;
  for (const Claim& claim : ours) {
    const bool belongs = transfer_.wants(/*owned=*/true) || theirs.contains(claim.block);
    if (belongs && !std::ranges::binary_search(claims_, claim)) claims.push_back(claim);
  }
  parallel_for(claims.size(), kConnections,
               [&](size_t i) { bucket_.put(store::key_of(claims[i], transfer_.tenant()), {}); });

  const Ownership ownership = by_block(ours);
  std::vector<BlockId> ids = transfer_.outgoing_blocks(ownership);
  std::erase_if(ids, [&](const BlockId& id) {
    const auto record = disk.catalog().get(id);
    return !record || (theirs.contains(id) && theirs[id] >= record->extent);
  });
  mention_prompts(ids, ownership);
  Progress progress("sending state", ids.size());
  std::mutex mutex;
  parallel_for(ids.size(), kConnections, [&](size_t i) {
    const std::optional<store::Block> block = store::read_if_sound(disk.paths(), ids[i]);
    if (block) store::upload(bucket_, *block);
    const std::scoped_lock lock(mutex);
    if (block) transfer_.count_sent(block->header());
    progress.advance();
  });
}

// Only knowledge's state for a model that is used here may evict. If any other did, each sync would
// fetch what the last pushed out.
void StateSync::receive() {
  Owners known(transfer_.library());
  Ownership ownership = by_block(claims_);
  const auto rank = [&](const BlockName& name) {
    return std::pair(transfer_.disk().catalog().uses(name.model), !ownership[name.id].empty());
  };
  std::map<std::pair<bool, bool>, std::vector<BlockName>, std::greater<>> ranks;
  for (const BlockName& name : blocks_) ranks[rank(name)].push_back(name);

  Progress progress("receiving state", blocks_.size());
  uint64_t without_room = 0;
  for (const auto& [kind, names] : ranks) {
    const auto [used, owned] = kind;
    for (const BlockName& name : names) {
      progress.advance();
      const std::vector<std::string> owners = known.live(ownership[name.id]);
      const bool refused = owned && owners.empty();  // As its entry was.
      if (transfer_.wants(owned) && !refused && !receive(name, owners, used && owned))
        ++without_room;
    }
  }
  transfer_.skip(without_room, "beyond the budget");
}

bool StateSync::receive(const BlockName& name, std::span<const std::string> owners,
                        bool may_evict) {
  store::Disk& disk = transfer_.disk();
  if (const auto ours = disk.catalog().get(name.id)) {
    for (const std::string& owner : owners) disk.catalog().claim({name.id, owner});
    // What was thinned for want of room would only be thinned again.
    if (ours->extent >= name.extent || !disk.has_room(name.bytes)) return true;
  }
  if (may_evict ? name.bytes > disk.room_beside_knowledge() : !disk.has_room(name.bytes))
    return false;
  if (name.start > 0 && !disk.catalog().get(name.parent)) return true;
  const std::optional<store::Block> block = store::download(bucket_, transfer_.tenant(), name);
  return !block || transfer_.receive(*block, owners);
}

}  // namespace kvgraft::knowledge
