#include "store/quotes.h"

#include <ranges>

#include "store/catalog.h"

namespace kvgraft::store {
namespace {

/// The block in which a phrase starts that ends in the block `id` or shortly before it.
std::optional<BlockId> start_of_quote(const std::map<BlockId, PromptText>& texts, const BlockId& id,
                                      const Phrases& phrases) {
  std::vector<std::pair<BlockId, size_t>> sizes;  // From `id` backwards.
  std::string joined;
  size_t lead = 0;  // The bytes before those of `id`.
  for (auto block = texts.find(id);
       block != texts.end() && block->second.text && lead <= Phrases::kLongest;
       block = texts.find(block->second.parent)) {
    const std::string& text = *block->second.text;
    if (!sizes.empty()) lead += text.size();
    sizes.emplace_back(block->first, text.size());
    joined.insert(0, text);
  }
  std::optional<size_t> at = phrases.find_in(joined, lead - std::min(lead, Phrases::kLongest));
  for (const auto& [block, size] : sizes | std::views::reverse) {
    if (!at) break;
    if (*at < size) return block;
    *at -= size;
  }
  return std::nullopt;
}

}  // namespace

bool erase_quotes(Catalog& catalog, const Digest& tenant, const Quotes& quotes) {
  if (quotes.phrases.empty()) return false;
  bool erased = false;
  const std::map<BlockId, PromptText> texts = catalog.prompt_texts(tenant);
  for (const auto& [id, prompt] : texts) {
    if (!prompt.text && quotes.has_answered) {
      catalog.erase(id);  // A bucket's copy is for the machine that has its text to judge.
    } else if (const auto start = start_of_quote(texts, id, quotes.phrases)) {
      catalog.erase_everywhere(*start, tenant);
      erased = true;
    }
  }
  return erased;
}

}  // namespace kvgraft::store
