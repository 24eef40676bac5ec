#include "reproduce/score.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace kvgraft::experiments {
namespace {

std::vector<double> sorted_values(const Records& records, const std::string& number) {
  std::vector<double> values;
  values.reserve(records.size());
  for (const Record& record : records) values.push_back(record.number(number));
  std::ranges::sort(values);
  return values;
}

/// The place of `name` in `names`, where it is added if it is new.
size_t place_of(std::vector<std::string>& names, const std::string& name) {
  const size_t place = std::ranges::find(names, name) - names.begin();
  if (place == names.size()) names.push_back(name);
  return place;
}

bool satisfies(double value, const Criterion& criterion) {
  if (criterion.relation == "=") return value == criterion.value;
  if (criterion.relation == "<") return value < criterion.value;
  if (criterion.relation == "<=") return value <= criterion.value;
  if (criterion.relation == ">=") return value >= criterion.value;
  if (criterion.relation == ">") return value > criterion.value;
  fail(ErrorKind::Corrupt, "a criterion has the unknown relation '{}'",
       excerpt(criterion.relation));
}

}  // namespace

Interval wilson_interval(size_t hits, size_t samples) {
  constexpr double kZ = 1.959964;
  const double n = samples;
  const double centre = (hits + kZ * kZ / 2) / (n + kZ * kZ);
  const double reach = kZ * std::sqrt(hits * (n - hits) / n + kZ * kZ / 4) / (n + kZ * kZ);
  return {hits == 0 ? 0 : centre - reach, hits == samples ? 1 : centre + reach};
}

std::string to_string(const Figure& figure) {
  if (figure.hits) {
    return fmt::format("{}/{} = {:.0f}% ({:.0f}–{:.0f}%)", *figure.hits, figure.samples,
                       100 * figure.value, 100 * figure.interval->low, 100 * figure.interval->high);
  }
  if (!figure.interval || figure.interval->low == figure.interval->high) {
    return format_number(figure.value);
  }
  return fmt::format("{} ({}–{})", format_number(figure.value), format_number(figure.interval->low),
                     format_number(figure.interval->high));
}

std::vector<std::vector<std::string>> Table::cells() const {
  std::vector<std::string> rows = {caption};
  std::vector<std::string> columns = {caption};
  for (const Figure& figure : figures) {
    place_of(rows, figure.row);
    place_of(columns, figure.column);
  }
  std::vector cells(rows.size(), std::vector<std::string>(columns.size()));
  cells.front() = columns;
  for (const Figure& figure : figures) {
    std::vector<std::string>& line = cells[place_of(rows, figure.row)];
    line.front() = figure.row;
    line[place_of(columns, figure.column)] = to_string(figure);
  }
  return cells;
}

std::string_view to_string(Outcome outcome) {
  if (outcome == Outcome::NotMeasured) return "not measured";
  return outcome == Outcome::Holds ? "holds" : "does not hold";
}

Score& Score::row(std::string name) {
  row_ = std::move(name);
  return *this;
}

Score& Score::share(std::string column, const Records& records, const Test& test) {
  if (records.empty()) return *this;
  const size_t hits = std::ranges::count_if(records, test);
  return add({.column = std::move(column),
              .value = static_cast<double>(hits) / records.size(),
              .samples = records.size(),
              .hits = hits,
              .interval = wilson_interval(hits, records.size())});
}

Score& Score::mean(std::string column, const Records& records, const std::string& number) {
  return this->number(std::move(column), total(records, number) / records.size(), records.size());
}

Score& Score::mean_and_range(std::string column, const Records& records,
                             const std::string& number) {
  if (records.empty()) return *this;
  const std::vector<double> values = sorted_values(records, number);
  return add({.column = std::move(column),
              .value = total(records, number) / values.size(),
              .samples = values.size(),
              .interval = Interval{values.front(), values.back()}});
}

Score& Score::median_and_range(std::string column, const Records& records,
                               const std::string& number) {
  if (records.empty()) return *this;
  const std::vector<double> values = sorted_values(records, number);
  return add({.column = std::move(column),
              .value = (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2,
              .samples = values.size(),
              .interval = Interval{values.front(), values.back()}});
}

Score& Score::number(std::string column, double value, size_t samples) {
  if (samples == 0 || !std::isfinite(value)) return *this;
  return add({.column = std::move(column), .value = value, .samples = samples});
}

Score& Score::ratio(std::string column, const Records& records, const Records& others,
                    const std::string& number) {
  constexpr size_t kResamples = 2000;
  std::vector<std::pair<double, double>> pairs;
  for (const Record& record : records) {
    const auto twin = std::ranges::find(others, record.item, &Record::item);
    if (twin != others.end() && twin->number(number) > 0)
      pairs.emplace_back(record.number(number), twin->number(number));
  }
  if (pairs.empty()) return *this;
  const auto ratio_of = [&](const auto& pick) {
    double above = 0;
    double below = 0;
    for (size_t i = 0; i < pairs.size(); ++i) {
      const auto [ours, theirs] = pairs[pick(i)];
      above += ours;
      below += theirs;
    }
    return above / below;
  };
  std::mt19937 random(1);
  std::vector<double> ratios(kResamples);
  for (double& one : ratios)
    one = ratio_of([&](size_t /*place*/) { return random() % pairs.size(); });
  std::ranges::sort(ratios);
  return add(
      {.column = std::move(column),
       .value = ratio_of(std::identity()),
       .samples = pairs.size(),
       .interval = Interval{ratios[kResamples / 40], ratios[kResamples - 1 - kResamples / 40]}});
}

Score& Score::answers(const Records& records) {
  if (records.empty()) return *this;
  const std::string energy = energy_number(records.front());
  return share("correct", records, is_correct)
      .mean("tokens computed", records, "computed_tokens")
      .mean("tokens decoded", records, "decoded_tokens")
      .mean(energy == "joules" ? energy : "CPU-seconds", records, energy);
}

Outcome Score::judge(const Criterion& criterion) const {
  Outcome outcome = Outcome::NotMeasured;
  for (const Table& table : tables_) {
    for (const Figure& figure : table.figures) {
      if (figure.column != criterion.column) continue;
      if (!criterion.row.empty() && figure.row != criterion.row) continue;
      if (!satisfies(figure.value, criterion)) return Outcome::Fails;
      outcome = Outcome::Holds;
    }
  }
  return outcome;
}

std::vector<Table> Score::tables() const {
  std::vector<Table> tables = tables_;
  std::erase_if(tables, [](const Table& table) { return table.figures.empty(); });
  return tables;
}

Score& Score::add(Figure figure) {
  figure.row = row_;
  last_ = figure.value;
  tables_.back().figures.push_back(std::move(figure));
  return *this;
}

std::string energy_number(const Record& record) {
  return record.numbers.contains("joules") ? "joules" : "cpu_seconds";
}

double gain(const Records& with, const Records& without) {
  const auto percent = [](const Records& records) {
    return 100.0 * std::ranges::count_if(records, is_correct) / records.size();
  };
  return percent(with) - percent(without);
}

}  // namespace kvgraft::experiments
