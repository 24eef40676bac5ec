#include "store/thinning.h"

#include <fmt/format.h>

#include <algorithm>
#include <string>

namespace kvgraft::store {

void Thinning::note_graft(const Match& match, const std::vector<bool>& sliding) {
  const Digest& model = match.scope.model;
  if (match.window == 0 && !match.needs_snapshot) return;
  sqlite::Transaction transaction(database_);
  std::string planes;
  for (const bool slides : sliding) planes += slides ? '1' : '0';
  if (match.window > 0 && database_.run("INSERT OR IGNORE INTO windows VALUES (?, ?, ?)", model,
                                        match.window, planes)) {
    database_.run(
        "INSERT OR IGNORE INTO thinnable (block) SELECT number FROM blocks "
        "WHERE model = ? AND has_snapshot = 0",
        model);
  }
  for (const Link& link : match.chain) {
    // A graft that ends inside a block reaches back as far as one that ends before that block.
    if (link.end < std::min(match.parent_end, match.tokens / kBlockTokens * kBlockTokens)) continue;
    database_.run(
        "UPDATE thinnable SET grafted = 1 WHERE block = (SELECT number FROM blocks WHERE id = ?)",
        link.id);
  }
  transaction.commit();
}

BlockHeader Thinning::thinned(BlockHeader header) {
  header.snapshot_size = 0;
  auto row = database_.query("SELECT sliding FROM windows WHERE model = ?", header.scope.model);
  const std::string planes = row.step() ? row.text(0) : "";
  for (size_t i = 0; i < std::min(planes.size(), header.row_sizes.size()); ++i) {
    if (planes[i] == '1') header.row_sizes[i] = 0;
  }
  return header;
}

std::optional<BlockId> Thinning::next(int64_t& cursor, const Choice& choice) {
  const std::string sql = fmt::format(
      "SELECT block, id FROM thinnable JOIN blocks ON number = block "
      "WHERE block > ? AND owned <= ? {} ORDER BY block LIMIT 1",
      choice.only_ends_resume ? "" : "AND needed = 0");
  for (BlockId id;;) {
    {
      auto row = database_.query(sql, cursor, choice.even_owned);
      if (!row.step() || row.blob(1).size() != id.size()) return std::nullopt;
      cursor = row.integer(0);
      std::ranges::copy(row.blob(1), id.begin());
    }
    const Need need = need_of(cursor, choice);
    if (need == Need::None) return id;
    if (need == Need::Lasting) {  // So that later searches pass over it.
      database_.run("UPDATE thinnable SET needed = 1 WHERE block = ? AND needed = 0", cursor);
    }
  }
}

// Follows the block's descendants for as long as their window reaches back to it. The same prompt
// again resumes one token before its end, so a window counts as one token longer.
Thinning::Need Thinning::need_of(int64_t number, const Choice& choice) {
  auto rows = database_.query(
      "WITH RECURSIVE line (number, id, children, end, reach) AS ("
      "  SELECT number, id, children, start + length(tokens) / 4, start + length(tokens) / 4 + "
      "    ifnull((SELECT w.tokens FROM windows AS w WHERE w.model = blocks.model), 0) "
      "  FROM blocks WHERE number = ? UNION ALL "
      "  SELECT b.number, b.id, b.children, b.start + length(b.tokens) / 4, reach "
      "  FROM line JOIN blocks AS b ON b.parent = line.id WHERE line.children = 1 AND end < reach) "
      "SELECT id, children, end, reach, grafted FROM line "
      "LEFT JOIN thinnable ON block = line.number WHERE end <= reach",
      number);
  while (rows.step()) {
    const auto end = static_cast<size_t>(rows.integer(2));
    const int64_t children = rows.integer(1);
    const bool was_cut = end % kBlockTokens != 0 || rows.integer(4) != 0;
    if (children > 1 || (was_cut && !choice.only_ends_resume)) return Need::Lasting;
    const BlockRecord* incoming = choice.incoming;
    if (incoming != nullptr && std::ranges::equal(rows.blob(0), incoming->parent)) {
      const bool reaches = incoming->end() <= static_cast<size_t>(rows.integer(3));
      return reaches || children > 0 ? Need::ForNow : Need::None;
    }
    if (children == 0) return Need::ForNow;
  }
  return Need::None;
}

}  // namespace kvgraft::store
