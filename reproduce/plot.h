#pragma once

#include <string>
#include <utility>
#include <vector>

namespace kvgraft::experiments {

struct Plot {
  struct Axis {
    std::string label;
    bool logarithmic = false;  ///< Along x, 0 then stands where 1 would.
  };
  struct Series {
    std::string name;
    std::vector<std::pair<double, double>> points;  ///< Ascending in x, and none below 0.
  };

  std::string title;
  Axis x;
  Axis y;
  std::vector<Series> series;
};

/// The plot as an SVG element, whose colours and fonts the page's style sheet gives.
std::string to_svg(const Plot& plot);

/// A number for people: whole with its thousands marked, or to three significant digits.
std::string format_number(double value);

}  // namespace kvgraft::experiments
