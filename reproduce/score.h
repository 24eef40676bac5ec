#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "reproduce/plot.h"
#include "reproduce/record.h"

namespace kvgraft::experiments {

struct Interval {
  double low = 0;
  double high = 0;
};

/// Wilson's 95% interval for a share.
Interval wilson_interval(size_t hits, size_t samples);

/// One cell of a table.
struct Figure {
  std::string row;
  std::string column;
  double value = 0;
  size_t samples = 0;
  std::optional<size_t> hits;  ///< If `value` is a share of the samples.
  std::optional<Interval>
      interval;  ///< Wilson's for a share, a bootstrap's for a ratio; else the range.
};

/// As "48/50 = 96% (87–99%)" or "0.012 (0.004–0.03)".
std::string to_string(const Figure& figure);

struct Table {
  std::string caption;
  std::vector<Figure> figures;

  /// The heading, then a line for each row. A cell without a figure is empty.
  std::vector<std::vector<std::string>> cells() const;
};

/// What must be true of an experiment's figures. It is written down before the experiment runs.
struct Criterion {
  std::string statement;
  std::string row;  ///< Empty: every row that has the column.
  std::string column;
  std::string relation;  ///< "=", "<", "<=", ">=" or ">".
  double value = 0;
  bool is_promise = false;  ///< kvgraft's own, on any model. The others are the paper's claims.
};

enum class Outcome { Holds, Fails, NotMeasured };

std::string_view to_string(Outcome outcome);

/// The figures of one experiment. Each goes to the latest table and row, and one that has no
/// records behind it is left out.
class Score {
 public:
  void table(std::string caption) { tables_.push_back({std::move(caption)}); }
  Score& row(std::string name);

  Score& share(std::string column, const Records& records, const Test& test);
  Score& mean(std::string column, const Records& records, const std::string& number);
  Score& mean_and_range(std::string column, const Records& records, const std::string& number);
  Score& median_and_range(std::string column, const Records& records, const std::string& number);
  Score& number(std::string column, double value, size_t samples);
  /// The sum of a number over `records`, by that over the same items among `others`.
  Score& ratio(std::string column, const Records& records, const Records& others,
               const std::string& number);
  /// The share of correct answers, and the mean cost of one.
  Score& answers(const Records& records);

  /// The value of the latest figure.
  double last() const { return last_; }
  Outcome judge(const Criterion& criterion) const;

  void add(Plot plot) { plots_.push_back(std::move(plot)); }
  std::vector<Table> tables() const;
  const std::vector<Plot>& plots() const { return plots_; }

 private:
  Score& add(Figure figure);

  std::vector<Table> tables_;
  std::string row_;
  double last_ = 0;
  std::vector<Plot> plots_;
};

/// The number in which records of answers give their energy: "joules" or "cpu_seconds".
std::string energy_number(const Record& record);

/// How many percentage points more of `with` are correct than of `without`.
double gain(const Records& with, const Records& without);

}  // namespace kvgraft::experiments
