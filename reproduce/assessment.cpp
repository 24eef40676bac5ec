#include "reproduce/assessment.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "kvgraft/options.h"

namespace kvgraft::experiments {
namespace {

Json json_of(const Table& table, const Figure& figure) {
  Json json = {{"table", table.caption},
               {"row", figure.row},
               {"column", figure.column},
               {"value", figure.value},
               {"samples", figure.samples}};
  if (figure.hits) json["hits"] = *figure.hits;
  if (figure.interval) json["interval"] = {figure.interval->low, figure.interval->high};
  return json;
}

Json json_of(const Result& result) {
  Json json = {{"row", result.experiment->row},
               {"name", result.experiment->name},
               {"error", result.error.empty() ? Json() : Json(result.error)},
               {"notes", result.notes},
               {"criteria", Json::array()},
               {"figures", Json::array()}};
  for (const auto& [criterion, outcome] : result.verdicts) {
    json["criteria"].push_back({{"statement", criterion.statement},
                                {"is_promise", criterion.is_promise},
                                {"outcome", to_string(outcome)}});
  }
  for (const Table& table : result.score.tables()) {
    for (const Figure& figure : table.figures) json["figures"].push_back(json_of(table, figure));
  }
  return json;
}

}  // namespace

bool Protocol::is_of_this_release() const { return kvgraft == version() && !reasoning.empty(); }

bool Assessment::has_finished() const {
  return std::ranges::all_of(results, &std::string::empty, &Result::error);
}

bool Assessment::passed() const {
  const auto is_broken = [](const auto& verdict) {
    return verdict.first.is_promise && verdict.second == Outcome::Fails;
  };
  return std::ranges::all_of(results, [&](const Result& result) {
    return result.error.empty() && std::ranges::none_of(result.verdicts, is_broken);
  });
}

size_t Assessment::unmeasured_promises() const {
  size_t count = 0;
  for (const Result& result : results) {
    for (const auto& [criterion, outcome] : result.verdicts) {
      count += criterion.is_promise && outcome == Outcome::NotMeasured;
    }
  }
  return count;
}

void to_json(Json& json, const Assessment& assessment) {
  json = {{"passed", assessment.passed()},
          {"plan_sha256", assessment.plan_sha256},
          {"experiments", Json::array()}};
  for (const Result& result : assessment.results) json["experiments"].push_back(json_of(result));
}

}  // namespace kvgraft::experiments
