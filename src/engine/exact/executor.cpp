#include "engine/exact/executor.h"

namespace kvgraft::engine {

class Executor::Impl {};

Executor::Executor(int /*threads*/) {}
Executor::~Executor() = default;

void Executor::take(ggml_tensor& /*node*/) {}

std::optional<std::string> Executor::finish() { return "no op is covered yet"; }

std::string Executor::arithmetic() { return "kvgraft-arithmetic-1"; }

}  // namespace kvgraft::engine
