#pragma once

#include <CLI/CLI.hpp>
#include <filesystem>
#include <string>

#include "base/text.h"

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

}  // namespace kvgraft::cli
