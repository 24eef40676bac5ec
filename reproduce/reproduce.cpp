#include "reproduce/reproduce.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/cancel.h"
#include "base/environment.h"
#include "base/http.h"
#include "base/log.h"
#include "base/temp_dir.h"
#include "base/text.h"
#include "kvgraft/hub.h"
#include "kvgraft/workbench.h"
#include "reproduce/lab.h"
#include "reproduce/report.h"

namespace kvgraft::experiments {
namespace {

namespace fs = std::filesystem;
using Steps = std::vector<Protocol::Step>;

struct Size {
  size_t Sizes::* member;
  std::string_view flag;
  size_t usual;
  size_t quick;
  size_t most;
};

constexpr Size kSizes[] = {
    {&Sizes::samples, "--samples", 50, 4, 10'000},
    {&Sizes::bare_samples, "--bare-samples", 30, 3, 10'000},
    {&Sizes::reply_tokens, "-n", 384, 192, 1'000'000},
    {&Sizes::longest_prompt, "--longest-prompt", 11'994, 2'000, 4'000'000},
    {&Sizes::store_tokens, "--store-tokens", 2'854'766, 100'000, 1'000'000'000},
    {&Sizes::token_budget, "--token-budget", 1024, 1024, 1 << 24}};

/// `options` with each choice made that they leave open.
RunOptions completed(RunOptions options) {
  const Sizes asked = options.sizes;
  Sizes& sizes = options.sizes;
  for (const Size& size : kSizes) {
    if (asked.*size.member == 0) sizes.*size.member = options.quick ? size.quick : size.usual;
    check_range(size.flag, sizes.*size.member, 1, size.most);
  }
  if (asked.bare_samples == 0) sizes.bare_samples = std::min(sizes.bare_samples, sizes.samples);
  if (asked.token_budget == 0)
    sizes.token_budget = std::max(sizes.token_budget, 2 * sizes.reply_tokens);
  if (options.reasoning.empty()) options.reasoning = to_string(Reasoning::Auto);
  if (options.models.model.name.empty()) options.models.model.name = ModelOptions().name;
  return options;
}

/// `options` on the plan of a recorded run.
RunOptions on_plan(RunOptions options, const Protocol& plan) {
  options.sizes = plan.sizes;
  options.reasoning = plan.reasoning;
  options.models.model.context = plan.context;
  if (options.models.model.name.empty()) options.models.model.name = plan.model;
  return completed(std::move(options));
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

Protocol protocol_for(const Lab& lab, Steps steps) {
  const auto now = std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now());
  return {.kvgraft = std::string(version()),
          .started = fmt::format("{:%FT%TZ}", now),
          .model = lab.model().name,
          .identity = lab.model().identity,
          .exactness = std::string(to_string(lab.model().exactness)),
          .context = static_cast<int>(lab.model().context),
          .teacher = http::redact(lab.options().teacher),
          .teacher_model = lab.options().teacher_model,
          .reasoning = lab.options().reasoning,
          .hardware = describe_hardware(lab.options().models.model),
          .energy = lab.meter().source(),
          .sizes = lab.sizes(),
          .experiments = std::move(steps)};
}

/// Runs what is left of the plan, and seals the folder.
Assessment conduct(std::unique_ptr<Lab> lab, const Protocol& plan) {
  const RunFolder folder = lab->folder();
  for (const Protocol::Step& step : plan.experiments) lab->conduct(find_experiment(step.name));
  lab.reset();
  Assessment assessment = folder.seal();
  if (assessment.has_finished()) fs::remove_all(folder.work());
  return assessment;
}

Assessment conduct_anew(const RunOptions& options, Inputs inputs, Steps steps,
                        std::string_view expected_identity = {}) {
  const RunFolder folder(options.out);
  folder.require_unused();
  pull_model(options.models.model.name);  // A mistaken name should leave no folder behind.
  const File claim = folder.claim();
  auto lab = std::make_unique<Lab>(options, std::move(inputs), folder);
  const Protocol plan = protocol_for(*lab, std::move(steps));
  if (!expected_identity.empty() && plan.identity != expected_identity) {
    log::warn("the run was made with other weights, or at another level, so expect other logits");
  }
  log::info("the plan and the inputs have the hash {}", folder.start(plan, lab->inputs()));
  return conduct(std::move(lab), plan);
}

/// Throws InvalidInput if `options` ask for another run than the one in `folder`. A teacher's
/// server may have moved.
void require_same_plan(const RunOptions& options, const RunFolder& folder, const Protocol& plan) {
  const auto require = [&](bool is_same, std::string_view what) {
    if (!is_same)
      fail(ErrorKind::InvalidInput, "the run in {} was started with another {}",
           folder.path().string(), what);
  };
  require(plan.is_of_this_release(), "release of kvgraft");
  const Sizes asked = completed(options).sizes;
  for (const Size& size : kSizes) {
    const bool is_asked = options.sizes.*size.member != 0;
    require(!is_asked || asked.*size.member == plan.sizes.*size.member, size.flag);
  }
  require(!options.quick || asked.samples == plan.sizes.samples, "size than --quick");
  require(options.reasoning.empty() || options.reasoning == plan.reasoning, "--reasoning");
  require(options.teacher.empty() || options.teacher == plan.teacher ||
              (http::is_url(options.teacher) && http::is_url(plan.teacher)),
          "--teacher");
  require(options.teacher_model.empty() || options.teacher_model == plan.teacher_model,
          "--teacher-model");
  require(select(plan.experiments, options.experiments).size() == plan.experiments.size(),
          "list of experiments");
  if (options.data.empty()) return;
  const Inputs given = Inputs::load(options.data, options.encoding);
  const Inputs recorded = folder.inputs();
  require(given.tasks_as_json_lines() == recorded.tasks_as_json_lines() &&
              trim(given.text) == recorded.text,
          "--data");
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
  if (!assessment.has_finished()) return "An experiment did not finish; go on with --resume.";
  if (!assessment.passed()) return "A promise is broken.";
  const size_t unmeasured = assessment.unmeasured_promises();
  if (unmeasured == 0) return "Every experiment ran, and every promise holds.";
  return fmt::format("Every experiment ran, and no promise is broken, but {} {} not measured.",
                     unmeasured, unmeasured == 1 ? "was" : "were");
}

Findings findings_of(const Assessment& assessment, const RunFolder& folder) {
  Json json = assessment;
  json["report"] = folder.report();
  return {assessment.passed(),
          fmt::format("{}{} The report is {}", text_report(assessment), conclusion_of(assessment),
                      folder.report().string()),
          std::move(json)};
}

}  // namespace

Findings start_run(const RunOptions& options) {
  Steps steps;
  for (const Experiment& experiment : all_experiments()) {
    steps.push_back({std::string(experiment.name), experiment.criteria});
  }
  steps = select(std::move(steps), options.experiments);
  const RunOptions complete = completed(options);
  return findings_of(
      conduct_anew(complete, Inputs::load(options.data, options.encoding), std::move(steps)),
      RunFolder(options.out));
}

Findings resume_run(const RunOptions& options) {
  const RunFolder folder(options.out);
  if (!folder.has_started()) return start_run(options);
  const Protocol plan = folder.protocol();
  require_same_plan(options, folder, plan);
  if (!fs::exists(folder.work())) return findings_of(folder.verify(), folder);

  RunOptions again = on_plan(options, plan);
  again.teacher_model = plan.teacher_model;
  if (again.teacher.empty()) again.teacher = plan.teacher;
  // The folder may be a stranger's, whose URL must not be sent the user's key.
  if (options.teacher.empty() && http::is_url(plan.teacher) &&
      (environment("KVGRAFT_TEACHER_KEY") || environment("OPENAI_API_KEY"))) {
    fail(ErrorKind::InvalidInput, "name the run's teacher again, which gets your key: --teacher {}",
         excerpt(plan.teacher, 200));
  }
  const File claim = folder.claim();
  auto lab = std::make_unique<Lab>(again, folder.inputs(), folder);
  if (lab->model().identity != plan.identity) {
    fail(ErrorKind::InvalidInput,
         "the run was started on other weights, or at another level: {}, {}",
         excerpt(plan.model, 200), excerpt(plan.exactness));
  }
  folder.reopen();
  return findings_of(conduct(std::move(lab), plan), folder);
}

Findings verify_run(const std::filesystem::path& run) {
  const Assessment assessment = RunFolder(run).verify();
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
Findings replay_run(const std::filesystem::path& run, const RunOptions& options) {
  const RunFolder original(run);
  original.check_hashes();
  const Protocol plan = original.protocol();
  const Steps steps = select(plan.experiments, options.experiments);
  if (!plan.teacher.empty() && options.teacher.empty()) {
    log::warn("the run had the teacher {}, and this replay has none", excerpt(plan.teacher));
  }
  const TempDir scratch;
  RunOptions again = on_plan(options, plan);
  if (again.out.empty()) again.out = scratch.path();
  conduct_anew(again, original.inputs(), steps, plan.identity);
  throw_if_cancelled(options.cancel);
  return compare(original, RunFolder(again.out), steps);
}

}  // namespace kvgraft::experiments
