#include "kvgraft/workbench.h"

#include <algorithm>
#include <array>
#include <fstream>

#include "base/error.h"
#include "base/parallel.h"
#include "base/text.h"
#include "engine/backend.h"
#include "engine/engine.h"
#include "experiments/sample_text.h"
#include "kernels/isa.h"
#include "kvgraft/hub.h"

namespace kvgraft {

static_assert(kGridTokens == engine::kGrid);

std::string_view sample_text() { return experiments::kSampleText; }

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names = {std::string(kernels::current_isa())};
  for (const std::string_view name : kernels::available_isas()) {
    if (name != names.front()) names.emplace_back(name);
  }
  return names;
}

std::string describe_hardware(const ModelOptions& model) {
  std::string cpu = "an unnamed CPU";
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    if (line.starts_with("model name")) cpu = trim(line.substr(line.find(':') + 1));
  }
  const int threads = model.threads > 0 ? model.threads : available_cores();
  const std::string gpus = model.gpu_layers != 0 ? engine::describe_gpus() : "";
  return fmt::format("{} thread{} on {} ({}){}{}", threads, threads == 1 ? "" : "s", cpu,
                     kernels::current_isa(), gpus.empty() ? "" : ", with ", gpus);
}

struct Workbench::Impl {
  explicit Impl(const ModelOptions& model) : engine(pull_model(model.name), model) {}

  void compute(std::span<const Token> added, size_t outputs) {
    engine.context().compute(std::array{engine::Part{0, position, added, outputs}});
    position += added.size();
    tokens += added.size();
  }

  engine::Engine engine;
  engine::Cache& cache = engine.context().cache();
  size_t position = 0;
  size_t tokens = 0;
};

Workbench::Workbench(ModelOptions model) {
  model.context = kGridTokens;
  model.parallel = 1;
  impl_ = std::make_unique<Impl>(model);
  if (!impl_->engine.can_graft()) fail(ErrorKind::Unavailable, "this model's state cannot be read");
}

Workbench::~Workbench() = default;

size_t Workbench::vocabulary() const { return impl_->engine.vocabulary().size(); }

std::vector<Token> Workbench::prompt(std::string_view text) const {
  return impl_->engine.vocabulary().prompt({.text = text}).tokens;
}

size_t Workbench::most_moved() const { return impl_->cache.most_shifted(); }

Workbench& Workbench::start(size_t position) {
  impl_->cache.truncate(0, 0);
  impl_->position = position;
  impl_->tokens = 0;
  return *this;
}

Workbench& Workbench::compute(std::span<const Token> tokens) {
  query(tokens, 0);
  return *this;
}

std::vector<float> Workbench::query(std::span<const Token> tokens, size_t last) {
  check_range("the number of tokens on the workbench", impl_->tokens + tokens.size(),
              impl_->tokens + std::max<size_t>(last, 1), kGridTokens);
  for (const Token token : tokens) impl_->engine.vocabulary().check(token);
  impl_->compute(tokens, last);
  std::vector<float> all;
  for (size_t i = tokens.size() - last; i < tokens.size(); ++i)
    std::ranges::copy(impl_->engine.context().logits(i), std::back_inserter(all));
  return all;
}

Workbench::State Workbench::capture() {
  return {impl_->tokens, impl_->cache.save_rows(0, impl_->tokens), impl_->cache.snapshot(0)};
}

Workbench& Workbench::restore(const std::vector<State>& states) {
  start();
  const std::vector<uint32_t>& sizes = impl_->cache.row_sizes();
  for (const State& state : states) {
    if (impl_->tokens + state.tokens > kGridTokens ||
        state.rows.size() != state.tokens * std::reduce(sizes.begin(), sizes.end(), size_t{0}))
      fail(ErrorKind::InvalidInput, "the state does not fit the workbench");
    impl_->cache.restore_rows(0, state.tokens, state.rows, impl_->tokens);
    impl_->position = impl_->tokens += state.tokens;
  }
  if (!states.empty() && !impl_->cache.adopt(0, impl_->tokens, states.back().snapshot))
    fail(ErrorKind::Unavailable, "the model refuses the state");
  return *this;
}

Workbench& Workbench::move(size_t offset) {
  if (offset == 0) return *this;
  check_range("the number of tokens to move", impl_->tokens, 0, most_moved());
  impl_->cache.shift(0, offset);
  impl_->position += offset;
  return *this;
}

}  // namespace kvgraft
