#pragma once

#include <optional>
#include <vector>

#include "engine/exact/executor.h"
#include "engine/model.h"
#include "kvgraft/completion.h"

/// What a model's file says that llama.cpp's interface does not pass on.
namespace kvgraft::engine {

/// Nothing for a model that has none.
std::optional<AttentionTemperature> attention_temperature(const Model& model);

/// The tokens that the model must never write, such as Gemma 4's marks for images and audio.
std::vector<Token> suppressed_tokens(const Model& model);

}  // namespace kvgraft::engine
