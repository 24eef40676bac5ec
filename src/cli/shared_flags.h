#pragma once

#include <CLI/CLI.hpp>
#include <filesystem>
#include <string>

#include "base/text.h"
#include "command/flags.h"
#include "values/dates.h"

namespace kvgraft::cli {

/// The flag --in. Files go by their absolute paths and people type relative ones. What is no path
/// here may be the name of an upload, and stays as it is.
inline void add_within_flag(CLI::App& app, std::string& within) {
  const auto set = [&within](const std::string& name) {
    std::error_code error;
    const std::filesystem::path path = std::filesystem::canonical(name, error);
    within = decode_name(error ? name : path.native());
  };
  app.add_option_function<std::string>("--in", set,
                                       "Use only this document, or those in this folder")
      ->type_name("PATH");
}

inline void add_today_flag(CLI::App& app, std::string& today) {
  app.add_option("--today", today, "The day from which 'last month' is reckoned, as 2027-03-15")
      ->each([](const std::string& day) { knowledge::today_or(day); })  // Refuses any other text.
      ->type_name("DATE");
}

/// `what` is the kind of thing that has state.
inline void add_state_flags(CLI::App& app, bool& eager, const std::string& what) {
  CLI::Option* at_once =
      app.add_flag("--eager", eager, "Compute each " + what + "'s state at once");
  app.add_flag("--lazy")->description("Compute it on first use (the default)")->excludes(at_once);
}

}  // namespace kvgraft::cli
