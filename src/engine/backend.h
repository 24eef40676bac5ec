#pragma once

#include <string>

/// llama.cpp as a whole: what belongs to the process rather than to a model.
namespace kvgraft::engine {

/// Prepares llama.cpp, once. Its log then goes to `log::debug`, and its assertions throw.
void start_backend();

/// The first error that llama.cpp logged on this thread since the last call, as one line.
std::string last_backend_error();

/// Whether this is a release of llama.cpp whose graphs our kernels are tested on.
bool is_tested_backend();

/// The release of llama.cpp and the instruction sets that it was built for.
std::string describe_backend();

/// "cpu:" and the processor's name.
std::string describe_cpu();

/// The GPUs that llama.cpp can use, or an empty string.
std::string describe_gpus();

}  // namespace kvgraft::engine
