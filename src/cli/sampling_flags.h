#pragma once

#include <CLI/CLI.hpp>

#include "kvgraft/completion.h"

namespace kvgraft::cli {

/// Declares the samplers' flags under a heading, and returns their group.
inline CLI::App& add_sampling_flags(CLI::App& app, const std::string& heading, Sampling& sampling) {
  CLI::App& group = *app.add_option_group(heading);
  group.add_option("--temp", sampling.temperature, "Temperature (default 0: greedy)");
  group.add_option("--top-k", sampling.top_k, "Choose among this many tokens (default 0: all)");
  group.add_option("--top-p", sampling.top_p, "Choose within this share of the probability");
  group.add_option("--min-p", sampling.min_p, "Drop tokens under this share of the likeliest");
  group.add_option("--repeat-penalty", sampling.repeat_penalty, "On the last 64 tokens");
  group.add_option("--frequency-penalty", sampling.frequency_penalty, "On the last 64 tokens");
  group.add_option("--presence-penalty", sampling.presence_penalty, "On the last 64 tokens");
  return group;
}

}  // namespace kvgraft::cli
