#include "kvgraft/fresh_runs.h"

#include <unistd.h>

#include <nlohmann/json.hpp>
#include <utility>

#include "base/cancel.h"
#include "base/error.h"
#include "base/file.h"
#include "base/log.h"
#include "base/process.h"

namespace kvgraft {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPromptFile = "prompt.txt";
constexpr std::string_view kErrorPrefix = "kvgraft: error: ";
constexpr int kBadInput = 2;

// Of our own variables only those that choose the arithmetic pass: the others name the user's
// store, its budget or its bucket.
std::vector<std::string> environment_for(const std::string& isa) {
  std::vector<std::string> variables;
  if (!isa.empty()) variables.push_back("KVGRAFT_ISA=" + isa);
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view variable = *entry;
    if (!variable.starts_with("KVGRAFT_") || variable.starts_with("KVGRAFT_EXACTNESS=") ||
        variable.starts_with("KVGRAFT_DEVICE_FLAGS=") ||
        variable.starts_with("KVGRAFT_OPENCL_DEVICE=") ||
        (variable.starts_with("KVGRAFT_ISA=") && isa.empty())) {
      variables.emplace_back(variable);
    }
  }
  return variables;
}

Completion parse_completion(const std::string& line) {
  const Json json = Json::parse(line);
  const Json& usage = json.at("usage");
  const Json& timings = json.at("timings");
  return {.text = json.at("text"),
          .tokens = json.at("tokens"),
          .logits_sha256 = json.at("logits_sha256").get<std::string>(),
          .usage = {.prompt_tokens = usage.at("prompt_tokens"),
                    .grafted_tokens = usage.at("grafted_tokens"),
                    .computed_tokens = usage.at("computed_tokens"),
                    .decoded_tokens = usage.at("decoded_tokens")},
          .timings = {.load_ms = timings.at("load_ms"),
                      .restore_ms = timings.at("restore_ms"),
                      .prefill_ms = timings.at("prefill_ms"),
                      .first_token_ms = timings.at("first_token_ms"),
                      .decode_ms = timings.at("decode_ms")}};
}

}  // namespace

FreshRuns::FreshRuns(fs::path program, ModelOptions model, std::stop_token cancel, fs::path dir,
                     uint64_t budget)
    : program_(std::move(program)),
      model_(std::move(model)),
      cancel_(std::move(cancel)),
      budget_(budget),
      dir_(std::move(dir)) {}

Completion FreshRuns::run(const Run& run) const {
  write_file(dir_ / kPromptFile, bytes_of(run.text));
  Process process(arguments(run), environment_for(run.isa));
  const auto keep_waiting = [this] { return !cancel_.stop_requested(); };
  std::string result;
  std::string reason;
  while (const std::optional<std::string> line = process.read_line(keep_waiting)) {
    log::debug("run: {}", *line);
    if (line->starts_with('{')) result = *line;
    if (line->starts_with(kErrorPrefix)) reason = line->substr(kErrorPrefix.size());
  }
  const std::optional<int> status = process.wait(keep_waiting);
  throw_if_cancelled(cancel_);
  if (*status == 0) return parse_completion(result);
  if (reason.empty()) reason = fmt::format("{} ended with status {}", program_.string(), *status);
  throw Error(*status == kBadInput ? ErrorKind::InvalidInput : ErrorKind::Unavailable, reason);
}

std::vector<std::string> FreshRuns::arguments(const Run& run) const {
  std::vector<std::string> list = {
      program_,
      "run",
      "--json",
      "--ignore-eos",
      "--model=" + model_.name,
      "--file=" + (dir_ / kPromptFile).string(),
      run.store.empty() ? "--no-cache" : "--store=" + store_dir(run.store).string(),
      fmt::format("--budget={}", budget_),
      fmt::format("--n-predict={}", run.tokens),
      fmt::format("--threads={}", run.threads > 0 ? run.threads : model_.threads),
      fmt::format("--ctx-size={}", model_.context),
      fmt::format("--gpu-layers={}", model_.gpu_layers)};
  if (model_.cache_type_k == CacheType::Q8_0) list.emplace_back("--cache-type-k=q8_0");
  if (model_.cache_type_v == CacheType::Q8_0) list.emplace_back("--cache-type-v=q8_0");
  if (model_.device != DeviceKind::Cpu && !run.on_cpu) {
    list.emplace_back(model_.device == DeviceKind::Cuda ? "--device=cuda" : "--device=opencl");
    if (model_.device_layers)
      list.push_back(fmt::format("--device-layers={}", *model_.device_layers));
  }
  list.insert(list.end(), run.flags.begin(), run.flags.end());
  return list;
}

}  // namespace kvgraft
