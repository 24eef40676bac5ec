#include "engine/backend.h"

#include <llama.h>

#include <mutex>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"

namespace kvgraft::engine {
namespace {

// The ggml inside llama.cpp b9222. Its commit cannot tell: packagers' builds report their own.
constexpr std::string_view kTestedGgml = "0.12.0";
constexpr size_t kLongestError = 200;

thread_local std::string first_error;

void on_log(ggml_log_level level, const char* text, void* /*user*/) {
  const std::string_view line = trim(text);
  if (line.empty()) return;
  log::debug("llama.cpp: {}", line);
  if (level == GGML_LOG_LEVEL_ERROR && first_error.empty()) {
    const size_t function_end = line.find(": ");
    const size_t start = function_end == std::string_view::npos ? 0 : function_end + 2;
    first_error = excerpt(line.substr(start), kLongestError);
  }
}

// llama.cpp meets many kinds of damage in a model file with an assertion, and would then abort.
void on_assertion(const char* message) {
  std::string_view line = message;
  line.remove_prefix(line.rfind('/', line.find(':')) + 1);
  fail(ErrorKind::InvalidInput, "llama.cpp gave up at {}", excerpt(line, kLongestError));
}

}  // namespace

void start_backend() {
  static std::once_flag once;
  std::call_once(once, [] {
    llama_log_set(on_log, nullptr);
    ggml_set_abort_callback(on_assertion);
    if (ggml_backend_reg_count() == 0) ggml_backend_load_all();
    llama_backend_init();
    // BLAS would claim the matrix products of large batches, and it cannot run custom ops.
    if (ggml_backend_reg_t blas = ggml_backend_reg_by_name("BLAS")) ggml_backend_unload(blas);
  });
}

std::string last_backend_error() { return std::exchange(first_error, {}); }

bool is_tested_backend() { return ggml_version() == kTestedGgml; }

std::string describe_backend() {
  // llama.cpp builds this text in a static buffer.
  static const std::string description =
      fmt::format("ggml {} {} {}", ggml_version(), ggml_commit(), llama_print_system_info());
  return description;
}

std::string describe_cpu() {
  return fmt::format("cpu:{}", ggml_backend_dev_description(
                                   ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU)));
}

std::string describe_gpus() {
  std::string names;
  for (size_t i = 0; i < ggml_backend_dev_count(); ++i) {
    ggml_backend_dev_t device = ggml_backend_dev_get(i);
    const auto type = ggml_backend_dev_type(device);
    if (type != GGML_BACKEND_DEVICE_TYPE_GPU && type != GGML_BACKEND_DEVICE_TYPE_IGPU) continue;
    names += fmt::format("{}{}", names.empty() ? "" : ", ", ggml_backend_dev_description(device));
  }
  return names;
}

}  // namespace kvgraft::engine
