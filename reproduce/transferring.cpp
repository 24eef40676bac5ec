// Rows 7 and 8: finding the deposit for a question that is not its own, and answering from it.

#include <fmt/format.h>

#include <algorithm>

#include "reproduce/flywheel.h"

namespace kvgraft::experiments {
namespace {

// Row 7

constexpr const char* kAuto = "auto";
constexpr const char* kLookalike = "lookalike";
constexpr const char* kGrowing = "growing";
constexpr const char* kWronglyTrusted = "recalled or rebound wrongly";

void ask_variants(Lab& lab, const std::vector<Deposit>& library) {
  std::vector<Question> variants;
  for (const Deposit& deposit : first(lab.sizes().samples, library))
    std::ranges::copy(deposit.family.variants, std::back_inserter(variants));
  lab.work_through("transferring", variants.size(), lab.sizes().reply_tokens, [&](size_t i) {
    const Question& variant = variants[i];
    for (const char* arm : {kGraft, kPaste, kAuto})
      lab.observe(arm, variant.id, [&] { return ask(lab, variant, {.via = parse_via(arm)}); });
    if (i < lab.sizes().bare_samples)
      lab.observe(kBare, variant.id, [&] { return first_try(lab, variant); });
  });
}

void ask_lookalikes(Lab& lab, const std::vector<Deposit>& library) {
  std::vector<Question> all;
  for (const Deposit& deposit : library) {
    all.insert(all.end(), deposit.family.lookalikes.begin(), deposit.family.lookalikes.end());
  }
  for (const Question& question : first(lab.sizes().samples, all)) {
    lab.observe(kLookalike, question.id, [&] { return ask(lab, question, {.only_known = true}); });
  }
}

/// Asks the same questions again and again, while their families enter a library of its own.
void watch_growth(Lab& lab, const std::vector<Deposit>& families) {
  constexpr size_t kStages = 4;
  for (size_t size = 0; size <= families.size(); ++size) {
    if (size > 0) deposit_for(lab, kGrowing, families[size - 1].family);
    if (size < families.size() && size % ((families.size() + kStages - 1) / kStages) != 0) continue;
    for (const Deposit& deposit : families) {
      lab.observe(kGrowing, fmt::format("{}@{}", deposit.probe().id, size), [&] {
        Record record = best_answer(lab, deposit.probe(), kGrowing);
        record.numbers["deposits"] = size;
        return record;
      });
    }
  }
}

void run_transfer(Lab& lab) {
  const std::vector<Deposit> library = deposits(lab);
  if (!library.empty() && library.front().family.variants.empty()) {
    lab.note("The tasks have no variants, so the growing library is asked its own questions.");
  }
  ask_variants(lab, library);
  ask_lookalikes(lab, library);
  watch_growth(lab, first(lab.sizes().bare_samples, library));
}

void score_growth(const Records& records, Score& score) {
  Plot accuracy{
      "Accuracy as the library grows", {"deposits"}, {"correct, %"}, {{"same questions"}}};
  Plot cost{"Tokens per answer as the library grows",
            {"deposits"},
            {"tokens"},
            {{"decoded"}, {"computed"}}};
  score.table("deposits in a growing library");
  for (const double size : levels_of(records, "deposits")) {
    const Records stage = where(records, number_is("deposits", size));
    score.row(format_number(size)).answers(stage);
    const double correct = std::ranges::count_if(stage, is_correct);
    accuracy.series[0].points.emplace_back(size, 100 * correct / stage.size());
    cost.series[0].points.emplace_back(size, total(stage, "decoded_tokens") / stage.size());
    cost.series[1].points.emplace_back(size, total(stage, "computed_tokens") / stage.size());
  }
  score.add(std::move(accuracy));
  score.add(std::move(cost));
}

void score_transfer(const Records& records, Score& score) {
  score.table("variants, never deposited");
  score.row("bare").answers(in_arm(records, kBare));
  score.row("the cheapest way").answers(in_arm(records, kAuto));
  score_graft_and_paste(in_arm(records, kGraft), in_arm(records, kPaste), score);

  score.table("the cheapest way");
  for (const char* arm : {kAuto, kLookalike}) {
    const Records answers = in_arm(records, arm);
    const auto is_trusted = [](const Record& r) {
      return r.basis == "recalled" || r.basis == "rebound";
    };
    const Records adapted = where(answers, [](const Record& r) { return r.basis == "adapted"; });
    score.row(arm == kAuto ? "variants" : "look-alikes")
        .share("recalled or rebound", answers, is_trusted)
        .share(kWronglyTrusted, answers,
               [&](const Record& r) { return is_trusted(r) && !is_correct(r); })
        .share("correct when adapted", adapted, is_correct)
        .share("from a deposit, and wrong", answers, [&](const Record& r) {
          return (is_trusted(r) || r.basis == "adapted") && !is_correct(r);
        });
  }
  score_growth(in_arm(records, kGrowing), score);
}

// Row 8

constexpr const char* kRoute = "route";
constexpr const char* kForeign = "foreign";
constexpr const char* kRouted = "routed";
constexpr const char* kMerged = "merged";
constexpr size_t kMostMerged = 15;

/// The router's choice as the answer.
Record route(Lab& lab, const Question& question, std::string expected) {
  const Route found = lab.knowledge().route(question.question, lab.call(kLibrary));
  Record record{.expected = std::move(expected)};
  if (found.source) record.answer = found.source->id;
  return record;
}

void run_routing(Lab& lab) {
  const std::vector<Deposit> library = deposits(lab);
  for (const Deposit& deposit : library)
    lab.observe(kRoute, deposit.probe().id,
                [&] { return route(lab, deposit.probe(), deposit.entry); });
  for (const Question& question : lab.inputs().held_out(lab.sizes().samples))
    lab.observe(kForeign, question.id, [&] { return route(lab, question, ""); });

  const std::vector<Deposit> block = one_block(lab, library, kMostMerged);
  for (const Deposit& deposit : first(lab.sizes().samples, block)) {
    const Question& question = deposit.probe();
    lab.observe(kRouted, question.id, [&] {
      const auto chosen =
          std::ranges::find(library, route(lab, question, "").answer, &Deposit::entry);
      return write_and_run(lab, std::span(chosen, chosen == library.end() ? 0 : 1), question);
    });
    lab.observe(kMerged, question.id, [&] { return write_and_run(lab, block, question); });
  }
}

void score_routing(const Records& records, Score& score) {
  score.table("the router");
  score.row("variants").share("right deposit", in_arm(records, kRoute), [](const Record& record) {
    return record.answer == record.expected;
  });
  score.row("foreign questions")
      .share("abstained", in_arm(records, kForeign),
             [](const Record& record) { return !record.answer; });
  const Records routed = in_arm(records, kRouted);
  const Records all = in_arm(records, kMerged);
  score.table("the model writes a program from");
  score.row("all deposits, merged").share("correct", all, is_correct);
  score.row("one routed deposit")
      .share("correct", routed, is_correct)
      .number("points gained", gain(routed, all), all.size());
}

}  // namespace

Experiment transfer() {
  return {
      .row = 7,
      .name = "transfer",
      .method =
          "Deposit the originals, and ask the same problems with other numbers. 'The cheapest "
          "way' is what `ask` does by default: it may run a verified program on the new numbers, "
          "with no model. Look-alikes "
          "have nearly the same words and need another method, so they are asked of the library "
          "alone. Last, ask one variant of "
          "each family while the families enter an empty library.",
      .paper = "7 of 7 at 31B; 5 of 7 at 12B†, failing where a program hard-coded a constant†.",
      .criteria = {paste_equals_graft(),
                   {"The graft transfers to at least 5 variants in 7", "grafted", "correct",
                    ">=", 5.0 / 7},
                   {"No look-alike is taken for its twin", "look-alikes", kWronglyTrusted, "=", 0}},
      .run = run_transfer,
      .score = score_transfer};
}

Experiment routing() {
  return {
      .row = 8,
      .name = "routing",
      .method =
          "Route a variant of each deposit, or its own question if it has none, and each "
          "held-out question. Then have the model write a whole program, with the routed "
          "deposit as its example and with up to 15 deposits merged in one block.",
      .paper = "71.7% routed against 56.7% merged; 15 of 15 routed, and 4 of 4 abstained†.",
      .criteria = {{"Every variant finds its deposit", "", "right deposit", "=", 1},
                   {"The router abstains on 9 foreign questions in 10", "", "abstained", ">=", 0.9},
                   {"One routed deposit beats all merged", "", "points gained", ">", 0}},
      .run = run_routing,
      .score = score_routing};
}

}  // namespace kvgraft::experiments
