#include "engine/short_vocabulary.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <unordered_map>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "engine/gguf_file.h"

namespace kvgraft::engine {
namespace {

constexpr const char* kMerges = "tokenizer.ggml.merges";

/// What follows the GGUF in the file, so that the model's loading need not wait for its parsing.
struct Summary {
  std::array<char, 64> architecture{};
  uint64_t tokens = 0;
};

/// A merge is its two symbols with a space between them.
using Ranks = std::unordered_map<std::string_view, size_t>;

/// The rank of the merge that ends BPE on `word` by making it one symbol, if any does.
std::optional<size_t> last_merge(std::string_view word, const Ranks& ranks) {
  std::vector<size_t> cuts = {0};
  for (size_t at = 0; at < word.size(); cuts.push_back(at)) next_character(word, at);
  std::optional<size_t> lowest;
  for (std::string pair; cuts.size() > 2;) {
    lowest.reset();
    size_t joint = 0;
    for (size_t i = 1; i + 1 < cuts.size(); ++i) {
      pair = word.substr(cuts[i - 1], cuts[i + 1] - cuts[i - 1]);
      const auto found = ranks.find(pair.insert(cuts[i] - cuts[i - 1], " "));
      if (found == ranks.end() || (lowest && *lowest <= found->second)) continue;
      lowest = found->second;
      joint = i;
    }
    if (!lowest) break;
    cuts.erase(cuts.begin() + static_cast<ptrdiff_t>(joint));
  }
  return lowest;
}

}  // namespace

// Whatever stands around a token, the merges within it come in the order that they have when it
// stands alone: BPE always takes the lowest rank, and of equal ones the first.
std::vector<std::string_view> usable_merges(std::span<const std::string_view> merges) {
  Ranks ranks(merges.size());
  std::unordered_map<std::string, std::vector<size_t>> ways(merges.size());
  for (size_t rank = 0; rank < merges.size(); ++rank) {
    std::string joined(merges[rank]);
    if (std::ranges::count(joined, ' ') != 1) return {merges.begin(), merges.end()};
    ranks.emplace(merges[rank], rank);
    ways[joined.erase(joined.find(' '), 1)].push_back(rank);
  }
  std::vector<std::string_view> usable(merges.size());
  for (const auto& [word, its_ranks] : ways) {
    const auto rank = its_ranks.size() == 1 ? its_ranks[0] : last_merge(word, ranks);
    if (rank) usable[*rank] = merges[*rank];
  }
  std::erase(usable, std::string_view());
  return usable;
}

std::optional<ShortVocabulary> ShortVocabulary::find(const Digest& key) {
  std::optional<CachedBytes> file = CachedBytes::find(key);
  Summary summary;
  if (!file || file->bytes().size() < sizeof summary || !file->verify(file->bytes())) return {};
  std::memcpy(&summary, file->bytes().last(sizeof summary).data(), sizeof summary);
  return ShortVocabulary{std::move(*file), summary.architecture.data(), summary.tokens};
}

void ShortVocabulary::keep(const Digest& key, const ModelFiles& model) try {
  constexpr size_t kAmpleBytes = size_t{32} << 20;
  if (!CachedBytes::can_keep(kAmpleBytes)) return;
  model.clean_pages();
  const GgufFile source(model.path());
  const std::string_view architecture = source.text("general.architecture");
  Summary summary{.tokens = source.texts("tokenizer.ggml.tokens").size()};
  architecture.copy(summary.architecture.data(), summary.architecture.size() - 1);
  // Without its vocabulary a model takes its size from this key, which must not change.
  const auto tokens = static_cast<uint32_t>(summary.tokens);
  if (source.integer(fmt::format("{}.vocab_size", architecture).c_str(), tokens) != tokens) return;

  const gguf_context_ptr copy(gguf_init_empty());
  gguf_set_kv(copy.get(), source.metadata());
  gguf_remove_key(copy.get(), "split.count");
  gguf_remove_key(copy.get(), "general.alignment");
  if (const auto kind = source.text("tokenizer.ggml.model");
      (kind == "gpt2" || kind == "gemma4") && gguf_find_key(copy.get(), kMerges) >= 0) {
    std::vector<const char*> merges;
    for (const std::string_view merge : usable_merges(source.texts(kMerges))) {
      merges.push_back(merge.data());  // NOLINT(*-stringview-data-usage): each views a C string.
    }
    gguf_set_arr_str(copy.get(), kMerges, merges.data(), merges.size());
  }
  std::vector<std::byte> bytes(gguf_get_meta_size(copy.get()));
  gguf_get_meta_data(copy.get(), bytes.data());
  model.check_untouched();
  const CachedBytes kept(key, bytes.size() + sizeof summary, [&](const auto& write) {
    write(bytes);
    write(std::as_bytes(std::span(&summary, 1)));
  });
} catch (const Error& error) {
  log::debug("no short vocabulary is kept: {}", error.what());
}

}  // namespace kvgraft::engine
