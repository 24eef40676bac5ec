#include "base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <memory>

#include "base/environment.h"
#include "base/text.h"

namespace kvgraft::log {
namespace {

spdlog::logger make_logger() {
  spdlog::logger logger("kvgraft", std::make_shared<spdlog::sinks::stderr_sink_mt>());
  logger.set_pattern("%n: %v");
  const std::string name = environment("KVGRAFT_LOG").value_or("info");
  const spdlog::level::level_enum level = spdlog::level::from_str(name);
  if (level == spdlog::level::off && name != "off") {  // As spdlog reads any unknown name.
    logger.warn("warning: KVGRAFT_LOG is debug, info, warn or off, not '{}'", excerpt(name));
  } else {
    logger.set_level(level);
  }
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
