#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "store/catalog.h"
#include "store/match.h"

namespace kvgraft::store {

/// Some state serves only to resume close to it: a snapshot, and the rows of sliding layers. Away
/// from the places where grafts are likely to end, a block can lose those parts and still serve all
/// the blocks after it. This class chooses such blocks; Disk rewrites them.
///
/// A resume point is the end of a block that has no child or several, that a graft has ended in,
/// or that was cut short of a multiple of kBlockTokens, as prompts, messages and entries are.
class Thinning {
 public:
  explicit Thinning(Catalog& catalog) : database_(catalog.database()) {}

  /// Makes the end of a graft a resume point, and learns which of its model's planes slide.
  void note_graft(const Match& match, const std::vector<bool>& sliding);

  /// `header` less the parts that thinning takes.
  BlockHeader thinned(BlockHeader header);

  struct Choice {
    const BlockRecord* incoming = nullptr;  ///< A block that counts as if it were stored already.
    bool only_ends_resume = false;          ///< Gives up the resume points inside a chain too.
    bool even_owned = true;
  };
  /// The oldest block after `cursor` whose parts no resume point needs. Start `cursor` at 0.
  std::optional<BlockId> next(int64_t& cursor, const Choice& choice);

 private:
  enum class Need { None, ForNow, Lasting };
  Need need_of(int64_t number, const Choice& choice);

  sqlite::Database& database_;
};

}  // namespace kvgraft::store
