#include "upkeep/transfer.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "answering/kinds.h"
#include "base/cancel.h"
#include "base/error.h"
#include "base/log.h"
#include "base/size.h"
#include "deposits/offer.h"
#include "learning/verifier.h"
#include "library/removal.h"
#include "upkeep/adoption.h"

namespace kvgraft::knowledge {

Ownership by_block(std::span<const store::Claim> claims) {
  Ownership ownership;
  for (const store::Claim& claim : claims) ownership[claim.block].push_back(claim.owner);
  return ownership;
}

void mention_prompts(std::span<const store::BlockId> ids, const Ownership& ownership) {
  if (std::ranges::all_of(ids, [&](const store::BlockId& id) { return ownership.contains(id); }))
    return;
  log::info("this includes the state of prompts, which reveals them");
}

const std::optional<std::set<std::string>>& Owners::siblings_of(const std::string& owner) {
  const auto [known, is_new] = by_key_.try_emplace(std::string(key_of_owner(owner)));
  auto& [key, siblings] = *known;
  if (!is_new) return siblings;
  const sqlite::Transaction snapshot(library_.database(), sqlite::Transaction::Mode::Read);
  if (const auto entry = library_.find_key(key)) {
    const std::vector<std::string> owners = library_.owners(*entry);
    siblings.emplace(owners.begin(), owners.end());
  } else if (library_.removed_ms(key) >= 0) {
    siblings.emplace();
  }
  return siblings;
}

std::vector<std::string> Owners::live(std::vector<std::string> owners) {
  std::erase_if(owners,
                [this](const auto& owner) { return !siblings_of(owner) || is_dead(owner); });
  return owners;
}

bool Owners::is_dead(const std::string& owner) {
  const auto& siblings = siblings_of(owner);
  return siblings && !siblings->contains(owner);
}

void remove_dead_state(Library& library, store::Disk& disk, const Digest& tenant) {
  // Claims first: an entry is written before its state, so none of these is merely too new.
  const std::vector<store::Claim> claims = disk.catalog().claims(tenant);
  Owners owners(library);
  std::vector<std::string> dead;
  for (const store::Claim& claim : claims) {
    if (owners.is_dead(claim.owner)) dead.push_back(claim.owner);
  }
  if (!dead.empty()) disk.remove_owners(tenant, dead);
}

Transfer::Transfer(const Options& options, const TransferOptions& choices, From from)
    : options_(options),
      from_(from),
      is_trusted_(from == From::OwnBucket || choices.trust),
      revives_(from == From::Bundle && choices.revive),
      state_(
          choices.state.value_or(from == From::Bundle ? StateChoice::All : StateChoice::Knowledge)),
      cancel_(choices.cancel),
      tenant_(store::tenant_digest(options.tenant)) {}

Library& Transfer::library() {
  return library_ ? *library_ : library_.emplace(options_.store.dir, options_.tenant, all_kinds());
}

store::Disk& Transfer::disk() {
  return disk_ ? *disk_ : disk_.emplace(options_.store.dir, options_.store.budget);
}

void Transfer::open() {
  library();
  disk().remember_budget();
}

void Transfer::throw_if_cancelled() const { kvgraft::throw_if_cancelled(cancel_); }

bool Transfer::wants(bool owned) const {
  return state_ == StateChoice::All || (state_ == StateChoice::Knowledge && owned);
}

std::vector<store::BlockId> Transfer::outgoing_blocks(const Ownership& ownership) {
  std::vector<store::BlockId> ids = disk().catalog().ids(tenant_);
  std::erase_if(ids, [&](const store::BlockId& id) { return !wants(ownership.contains(id)); });
  return ids;
}

void Transfer::count_sent(const store::BlockHeader& header) {
  ++report_.sent.blocks;
  report_.sent.bytes += store::encoded_size(header);
}

std::optional<std::string> Transfer::objection_to(const Json& record) {
  if (is_too_new(record))
    fail(ErrorKind::Unavailable, "an entry has a newer format; upgrade kvgraft");
  if (!record.is_object() || !record.contains("key") || !record["key"].is_string()) {
    return "it is not an entry";
  }
  // What is not going to be answered from need not be run.
  const Incoming incoming = read_record(library(), record);
  const auto is_news = [&](const Event& event) {
    return event.subject.empty() && !library().history().has(event);
  };
  if (is_trusted_ && !revives_ && std::ranges::none_of(incoming.events, is_news))
    return std::nullopt;
  return verify_record(record);
}

void Transfer::take(const Json& record, Merged& merged) {
  const Incoming incoming = read_record(library(), record);
  const StoredEntry& head = incoming.head;
  // A stranger's dates prove nothing.
  const bool was_removed = library().removed_ms(head.key) >= 0 && !library().find_key(head.key) &&
                           (incoming.events.empty() || !is_trusted_);
  if (was_removed && from_ == From::Bundle && !incoming.content.is_null()) {
    merged.notes.push_back(fmt::format(
        revives_ ? fmt::runtime("brought back {}, which had been removed")
                 : fmt::runtime("left out {}, which was removed; --revive brings it back"),
        name_of(library(), head)));
  }
  if (was_removed && !revives_) return;
  if (is_trusted_ && !was_removed) return merge_record(library(), incoming, merged);
  adopt(library(), incoming, author_called(options_.by), is_trusted_, merged);
}

void Transfer::merge(std::span<const Json> records, std::span<const Tombstone> tombstones) {
  // Copies of an answer under other spellings go with it, as they do where it is removed.
  std::vector<Tombstone> removals(tombstones.begin(), tombstones.end());
  std::vector<StoredEntry> doomed;
  for (size_t i = 0; i < removals.size(); ++i) {
    const Tombstone removal = removals[i];
    const std::optional<StoredEntry> entry = library().find_key(removal.key);
    if (!entry || !library().history().is_touched_by(removal)) continue;
    doomed.push_back(*entry);
    if (i >= tombstones.size() || library().history().outlives(removal)) continue;
    for (const StoredEntry& remnant : deposits::remnants_of(library(), *entry)) {
      const Tombstone copy{remnant.key, removal.removed_ms, removal.by};
      if (!library().history().outlives(copy)) removals.push_back(copy);
    }
  }
  const auto erase_state = [&](auto owners, const store::Quotes& quotes) {
    disk().remove_owners(tenant_, owners, quotes);
  };
  Merged merged;
  library().take_stale_owners();  // Any that are left are of a merge that was rolled back.
  remove_with_traces(library(), doomed, erase_state, [&] {
    sqlite::Transaction transaction(library().database());
    for (const Tombstone& tombstone : removals) merge_removal(library(), tombstone, merged);
    for (const Json& record : records) take(record, merged);
    transaction.commit();
  });
  report_.received.entries += merged.added;
  report_.received.removals += merged.removed;
  report_.notes.insert(report_.notes.end(), merged.notes.begin(), merged.notes.end());
  const std::vector<std::string> stale = library().take_stale_owners();
  if (merged.removed > 0) library().purge();
  if (!stale.empty()) library().scrub();
  if (!stale.empty()) disk().remove_owners(tenant_, stale);
}

bool Transfer::receive(const store::Block& block, std::span<const std::string> owners) {
  using Outcome = store::Disk::Outcome;
  const uint64_t bytes = store::encoded_size(block.header());
  const bool present = disk().catalog().get(block.header().id()).has_value();
  if (!present && store::footprint(bytes) > disk().room_beside_knowledge()) return false;
  const Outcome outcome = disk().write(block, owners);
  if (outcome == Outcome::Written) {
    ++report_.received.blocks;
    report_.received.bytes += bytes;
  }
  return outcome == Outcome::Written || outcome == Outcome::Present;
}

void Transfer::skip(uint64_t blocks, std::string_view why) {
  if (blocks == 0) return;
  report_.skipped_blocks += blocks;
  report_.notes.push_back(
      fmt::format("skipped {} of state: {}", count_of(blocks, "block", "blocks"), why));
}

}  // namespace kvgraft::knowledge
