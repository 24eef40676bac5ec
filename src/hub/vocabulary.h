#pragma once

#include <cstddef>
#include <filesystem>

struct gguf_context;

namespace kvgraft::hub {

/// Sets the `tokenizer.*` keys from the tokenizer files in `folder`, for a model with `size` rows
/// of embeddings. Throws InvalidInput unless llama.cpp would split text as that tokenizer does.
void set_vocabulary(gguf_context* gguf, const std::filesystem::path& folder, size_t size);

}  // namespace kvgraft::hub
