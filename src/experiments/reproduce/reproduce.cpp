#include "kvgraft/reproduce.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>

#include "base/cancel.h"
#include "base/file.h"
#include "base/http.h"
#include "base/log.h"
#include "base/parallel.h"
#include "base/text.h"
#include "engine/backend.h"
#include "experiments/reproduce/lab.h"
#include "experiments/reproduce/report.h"
#include "kernels/isa.h"
#include "kvgraft/hub.h"

namespace kvgraft {
namespace experiments {
namespace {

namespace fs = std::filesystem;
using Steps = std::vector<Protocol::Step>;

constexpr Sizes kFull = {50, 30, 384, 11'994, 2'854'766};
constexpr Sizes kQuick = {4, 3, 192, 2'000, 100'000};
constexpr Sizes kMost = {10'000, 10'000, 1'000'000, 4'000'000, 1'000'000'000};

void check_sizes(const Sizes& sizes) {
  const auto check = [&](size_t Sizes::* size, std::string_view name) {
    check_range(name, sizes.*size, 1, kMost.*size);
  };
  check(&Sizes::samples, "the number of samples");
  check(&Sizes::bare_samples, "the number of bare samples");
  check(&Sizes::reply_tokens, "the tokens in a reply");
  check(&Sizes::longest_prompt, "the longest prompt");
  check(&Sizes::store_tokens, "the tokens in the large store");
}

Sizes sizes_for(const ReproduceOptions& options) {
  const Sizes& usual = options.quick ? kQuick : kFull;
  const auto choose = [](int asked, size_t otherwise) { return asked != 0 ? asked : otherwise; };
  const size_t samples = choose(options.samples, usual.samples);
  return {samples, choose(options.bare_samples, std::min(samples, usual.bare_samples)),
          choose(options.reply_tokens, usual.reply_tokens),
          choose(options.longest_prompt, usual.longest_prompt),
          choose(options.store_tokens, usual.store_tokens)};
}

/// Those of `steps` that are named, or all if none is.
Steps select(Steps steps, const std::vector<std::string>& names) {
  std::vector<std::string_view> wanted;
  for (const std::string& name : names) {
    wanted.push_back(find_experiment(name).name);
    if (std::ranges::count(steps, wanted.back(), &Protocol::Step::name) == 0) {
      fail(ErrorKind::InvalidInput, "the run does not hold the experiment {}", wanted.back());
    }
  }
  std::erase_if(steps, [&](const Protocol::Step& step) {
    return !wanted.empty() && std::ranges::count(wanted, step.name) == 0;
  });
  return steps;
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

Protocol protocol_for(const Lab& lab, Steps steps) {
  const auto now = std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now());
  return {.kvgraft = std::string(version()),
          .started = fmt::format("{:%FT%TZ}", now),
          .model = lab.model().name,
          .identity = lab.model().identity,
          .exactness = std::string(to_string(lab.model().exactness)),
          .context = static_cast<int>(lab.model().context),
          .teacher = http::redact(lab.options().teacher),
          .hardware = describe_hardware(lab.options().model),
          .energy = lab.meter().source(),
          .sizes = lab.sizes(),
          .experiments = std::move(steps)};
}

/// Writes the plan, runs it, and seals the folder.
Assessment conduct(const ReproduceOptions& options, const Sizes& sizes, Inputs inputs, Steps steps,
                   std::string_view expected_identity = {}) {
  const RunFolder folder(options.out);
  check_sizes(sizes);
  folder.require_unused();
  pull_model(options.model.name);  // A mistaken name should leave no folder behind.
  create_private_dir(folder.path());
  Lab lab(options, sizes, std::move(inputs), folder);
  const Protocol protocol = protocol_for(lab, std::move(steps));
  if (!expected_identity.empty() && protocol.identity != expected_identity) {
    log::warn("the run was made with other weights, or at another level, so expect other logits");
  }
  log::info("the plan and the inputs have the hash {}", folder.start(protocol, lab.inputs()));
  for (const Protocol::Step& step : protocol.experiments) lab.conduct(find_experiment(step.name));
  return folder.seal();
}

/// How many of one experiment's logit hashes came out again.
struct Comparison {
  size_t recorded = 0;
  std::vector<std::string> different;

  Comparison(const Records& originals, const Records& repeats) {
    for (const Record& original : originals) {
      if (original.logits_sha256.empty()) continue;
      ++recorded;
      const auto is_repeat = [&](const Record& repeat) {
        return repeat.arm == original.arm && repeat.item == original.item &&
               repeat.logits_sha256 == original.logits_sha256;
      };
      if (std::ranges::none_of(repeats, is_repeat)) {
        different.push_back(excerpt(fmt::format("{}: {}", original.arm, original.item)));
      }
    }
  }
};

Findings compare(const RunFolder& original, const RunFolder& repeat, const Steps& steps) {
  Json rows = Json::array();
  std::string summary;
  size_t recorded = 0;
  size_t different = 0;
  for (const Protocol::Step& step : steps) {
    const Comparison row(original.records(step.name), repeat.records(step.name));
    recorded += row.recorded;
    different += row.different.size();
    rows.push_back({{"name", step.name}, {"recorded", row.recorded}, {"different", row.different}});
    summary +=
        fmt::format("{:<13}{} of {} equal{}\n", step.name, row.recorded - row.different.size(),
                    row.recorded, row.different.empty() ? "" : "; first not: " + row.different[0]);
  }
  const bool passed = recorded > 0 && different == 0;
  summary += fmt::format("\n{}: {} of {} logit hashes are the recorded ones.",
                         passed ? "Replayed" : "NOT replayed", recorded - different, recorded);
  return {passed, summary, {{"passed", passed}, {"experiments", rows}}};
}

std::string conclusion_of(const Assessment& assessment) {
  if (!assessment.passed()) return "An experiment did not finish, or a promise is broken.";
  const size_t unmeasured = assessment.unmeasured_promises();
  if (unmeasured == 0) return "Every experiment ran, and every promise holds.";
  return fmt::format("Every experiment ran, and no promise is broken, but {} {} not measured.",
                     unmeasured, unmeasured == 1 ? "was" : "were");
}

}  // namespace
}  // namespace experiments

Findings reproduce(const ReproduceOptions& options) {
  using namespace experiments;
  Steps steps;
  for (const Experiment& experiment : all_experiments()) {
    steps.push_back({std::string(experiment.name), experiment.criteria});
  }
  steps = select(std::move(steps), options.experiments);
  const Assessment assessment = conduct(
      options, sizes_for(options), Inputs::load(options.data, options.encoding), std::move(steps));
  const fs::path report = RunFolder(options.out).report();
  Json json = assessment;
  json["report"] = report;
  return {assessment.passed(),
          fmt::format("{}{} The report is {}", text_report(assessment), conclusion_of(assessment),
                      report.string()),
          std::move(json)};
}

Findings verify_run(const std::filesystem::path& run) {
  const experiments::Assessment assessment = experiments::RunFolder(run).verify();
  const bool report_checked = assessment.protocol.is_of_this_release();
  Json json = assessment;
  json["report_checked"] = report_checked;
  return {true,
          fmt::format(
              "{}Verified: each file has its hash, and the raw outputs give the scores{}.\n"
              "The plan and the inputs have the hash {}",
              text_report(assessment),
              report_checked
                  ? " and the report"
                  : fmt::format(". What the report says was not checked, as kvgraft {} wrote it",
                                excerpt(assessment.protocol.kvgraft)),
              assessment.plan_sha256),
          std::move(json)};
}

// The teacher is never taken from the run: a stranger's URL would be sent the user's key.
Findings replay_run(const std::filesystem::path& run, const ReproduceOptions& options) {
  using namespace experiments;
  const RunFolder original(run);
  original.check_hashes();
  const Protocol plan = original.protocol();
  const Steps steps = select(plan.experiments, options.experiments);
  if (!plan.teacher.empty() && options.teacher.empty()) {
    log::warn("the run had the teacher {}, and this replay has none", excerpt(plan.teacher));
  }
  const TempDir scratch;
  ReproduceOptions again = options;
  again.model.context = plan.context;
  if (again.model.name.empty()) again.model.name = plan.model;
  if (again.out.empty()) again.out = scratch.path();
  conduct(again, plan.sizes, original.inputs(), steps, plan.identity);
  throw_if_cancelled(options.cancel);
  return compare(original, RunFolder(again.out), steps);
}

}  // namespace kvgraft
