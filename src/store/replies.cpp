#include "store/replies.h"

#include <algorithm>

#include "store/catalog.h"

namespace kvgraft::store {
namespace {

/// A reply's number is this counter once its bytes are added, so numbers measure room too.
constexpr std::string_view kBytesEver = "reply_bytes";
constexpr std::string_view kErasures = "reply_erasures";
/// What a reply takes beside its tokens, in its row and the index.
constexpr size_t kRowBytes = 160;

}  // namespace

void add_reply(Catalog& catalog, const Scope& scope, std::span<const Token> tokens) {
  tokens = tokens.first(std::min(tokens.size(), kMostReplyTokens / 8));
  catalog.count(kBytesEver, tokens.size_bytes() + kRowBytes);
  catalog.database().run("INSERT OR REPLACE INTO replies VALUES (?, ?, ?, ?, ?)",
                         catalog.counter(kBytesEver), block_id(scope.root(), tokens), scope.root(),
                         scope.tenant, std::as_bytes(tokens));
}

void trim_replies(Catalog& catalog, uint64_t budget) {
  constexpr uint64_t kMostBytes = uint64_t{16} << 20;
  const uint64_t ever = catalog.counter(kBytesEver);
  // The oldest reply that stays may reach beyond the share.
  catalog.database().run("DELETE FROM replies WHERE number <= ?",
                         ever - std::min({ever, budget / 128, kMostBytes}));
}

bool erase_replies(Catalog& catalog, const std::optional<Digest>& tenant) {
  // A reader that saw the new count beside the old replies would hold on to them.
  sqlite::Transaction transaction(catalog.database());
  catalog.count(kErasures);
  const bool were_any =
      catalog.database().run("DELETE FROM replies WHERE ?1 IS NULL OR tenant = ?1", tenant) > 0;
  transaction.commit();
  return were_any;
}

ReplyTokens ReplyReader::read(Catalog& catalog, const Scope& scope) {
  constexpr size_t kMostScopes = 8;
  const sqlite::Transaction snapshot(catalog.database(), sqlite::Transaction::Mode::Read);
  const uint64_t erasures = catalog.counter(kErasures);
  held_.remove_if([&](const Held& held) { return held.erasures != erasures; });
  const auto found = std::ranges::find(held_, scope, &Held::scope);
  held_.splice(held_.begin(), held_,
               found != held_.end() ? found : held_.insert(found, {scope, erasures}));
  if (held_.size() > kMostScopes) held_.pop_back();

  Held& held = held_.front();
  std::vector<Token> tokens;
  sqlite::Statement rows = catalog.database().query(
      "SELECT tokens FROM replies WHERE root = ? AND number > ? ORDER BY number DESC", scope.root(),
      held.newest);
  while (tokens.size() < kMostReplyTokens && rows.step()) {
    const ByteView bytes = rows.blob(0);
    const size_t count = bytes.size() / sizeof(Token);
    tokens.resize(tokens.size() + count + 1, -1);
    std::ranges::copy(bytes.first(count * sizeof(Token)),
                      std::as_writable_bytes(std::span(tokens).last(count + 1)).begin());
  }
  held.newest = catalog.counter(kBytesEver);
  if (tokens.empty()) return held.tokens;
  const size_t room = kMostReplyTokens - std::min(tokens.size(), kMostReplyTokens);
  const auto older = std::span(*held.tokens).first(std::min(room, held.tokens->size()));
  tokens.insert(tokens.end(), older.begin(), older.end());
  tokens.back() = -1;
  return held.tokens = std::make_shared<const std::vector<Token>>(std::move(tokens));
}

}  // namespace kvgraft::store
