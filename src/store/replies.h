#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "store/block.h"

// The catalog keeps the tokens of the latest replies, for later ones to be drafted from. A token
// takes four bytes there, so a reply long outlives its state. Drafts show in a reply's timing, so
// they keep to their scope, and whatever erases text erases them.
namespace kvgraft::store {

class Catalog;

/// Replies of one scope, the newest first, each followed by a token of -1.
using ReplyTokens = std::shared_ptr<const std::vector<Token>>;

/// The end of its prompt is kept with a reply, so that the same prompt finds the reply's start.
inline constexpr size_t kReplyLead = 32;
/// How many tokens of a scope are drafted from.
inline constexpr size_t kMostReplyTokens = size_t{1} << 19;

/// Adds a reply, or makes it the newest if it is there.
void add_reply(Catalog& catalog, const Scope& scope, std::span<const Token> tokens);
/// Erases the oldest replies of all scopes, until they take no more than their share of `budget`.
void trim_replies(Catalog& catalog, uint64_t budget);
/// Erases those of one tenant, or of all. Returns whether there were any.
bool erase_replies(Catalog& catalog, const std::optional<Digest>& tenant = std::nullopt);

/// Reads the replies of a scope, and holds those of the latest few so as to read only what is new.
class ReplyReader {
 public:
  ReplyTokens read(Catalog& catalog, const Scope& scope);

 private:
  struct Held {
    Scope scope;
    uint64_t erasures = 0;
    uint64_t newest = 0;
    ReplyTokens tokens = std::make_shared<const std::vector<Token>>();
  };

  std::list<Held> held_;  ///< The most recently read first.
};

}  // namespace kvgraft::store
