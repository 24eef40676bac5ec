#include "base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <memory>

#include "base/environment.h"

namespace kvgraft::log {
namespace {

spdlog::logger make_logger() {
  spdlog::logger logger("kvgraft", std::make_shared<spdlog::sinks::stderr_sink_mt>());
  logger.set_pattern("%n: %v");
  logger.set_level(spdlog::level::from_str(environment("KVGRAFT_LOG").value_or("info")));
  return logger;
}

}  // namespace

void write(Level level, std::string_view message) {
  static spdlog::logger logger = make_logger();
  switch (level) {
    case Level::Debug:
      return logger.debug(message);
    case Level::Info:
      return logger.info(message);
    case Level::Warning:
      return logger.warn("warning: {}", message);
  }
}

}  // namespace kvgraft::log
