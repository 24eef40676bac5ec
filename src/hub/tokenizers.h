#pragma once

#include <cstddef>
#include <filesystem>

struct gguf_context;

/// Each function sets the `tokenizer.*` keys from the tokenizer files in `folder`, for a model with
/// `size` rows of embeddings. It throws InvalidInput unless text will be split as those files say.
namespace kvgraft::hub {

/// A language model's byte-level or SentencePiece BPE, with its chat template.
void set_bpe_tokenizer(gguf_context* gguf, const std::filesystem::path& folder, size_t size);

/// An encoder's WordPiece or Unigram.
void set_bert_tokenizer(gguf_context* gguf, const std::filesystem::path& folder, size_t size);

}  // namespace kvgraft::hub
