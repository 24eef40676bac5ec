#pragma once

#include <CLI/CLI.hpp>

#include "kvgraft/completion.h"

namespace kvgraft::cli {

/// Declares the samplers' flags under a heading, and returns their group.
inline CLI::App& add_sampling_flags(CLI::App& app, const std::string& heading, Sampling& sampling,
                                    bool& is_recommended) {
  CLI::App& group = *app.add_option_group(heading);
  group
      .add_option_function<std::string>(
          "--sampling",
          [&is_recommended](const std::string& mode) { is_recommended = mode == "recommended"; },
          "Greedy, or as the model's file recommends (default greedy)")
      ->check(CLI::IsMember({"greedy", "recommended"}).description(""))
      ->type_name("greedy|recommended");
  group.add_option("--temp", sampling.temperature, "Temperature (default 0: greedy)");
  group.add_option("--top-k", sampling.top_k, "Choose among this many tokens (default 0: all)");
  group.add_option("--top-p", sampling.top_p, "Choose within this share of the probability");
  group.add_option("--min-p", sampling.min_p, "Drop tokens under this share of the likeliest");
  group.add_option("--repeat-penalty", sampling.repeat_penalty,
                   "Divides the logit of a recent token");
  group.add_option("--frequency-penalty", sampling.frequency_penalty,
                   "Subtracted for each time that it came");
  group.add_option("--presence-penalty", sampling.presence_penalty, "Subtracted if it came at all");
  group.add_option("--repeat-last-n", sampling.repeat_last_n,
                   "Tokens that those look back on (default 64; -1: all)");
  group.add_option("--dry-multiplier", sampling.dry_multiplier,
                   "Penalty on repeated passages (default 0: off)");
  group.add_option("--dry-base", sampling.dry_base,
                   "Its growth with each further token (default 1.75)");
  group.add_option("--dry-allowed-length", sampling.dry_allowed_length,
                   "Repeats up to this long go free (default 2)");
  return group;
}

}  // namespace kvgraft::cli
