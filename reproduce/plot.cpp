#include "reproduce/plot.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

namespace kvgraft::experiments {
namespace {

constexpr double kWidth = 480;
constexpr double kHeight = 330;
constexpr double kLeft = 70;
constexpr double kRight = kWidth - 24;
constexpr double kTop = 60;
constexpr double kBottom = kHeight - 46;
constexpr double kLegendCharacterWidth = 6.4;
constexpr double kLeastLogarithmic = 0.1;

/// Maps the range of some ticks onto a range of pixels.
struct Scale {
  std::vector<double> ticks;
  bool logarithmic;
  double least;  ///< On a logarithmic scale, what is smaller stands here.
  double from;
  double to;

  double operator()(double value) const {
    const auto warp = [&](double v) { return logarithmic ? std::log(std::max(v, least)) : v; };
    const double span = warp(ticks.back()) - warp(ticks.front());
    return from + (to - from) * (span > 0 ? (warp(value) - warp(ticks.front())) / span : 0.5);
  }
};

/// Round numbers, from 0 to at least `greatest`.
std::vector<double> linear_ticks(double greatest) {
  if (greatest <= 0) return {0, 1};
  double step = std::pow(10, std::floor(std::log10(greatest)) - 1);
  for (const double factor : {2.0, 2.5, 2.0, 2.0}) {
    if (greatest > 5 * step) step *= factor;
  }
  std::vector<double> ticks = {0};
  while (ticks.back() < greatest) ticks.push_back(step * ticks.size());
  return ticks;
}

std::vector<double> powers_of_ten(double least, double greatest) {
  std::vector ticks = {std::pow(10, std::floor(std::log10(std::max(least, kLeastLogarithmic))))};
  while (ticks.size() == 1 || ticks.back() < greatest) ticks.push_back(ticks.back() * 10);
  return ticks;
}

std::string text(double x, double y, std::string_view style, std::string_view content) {
  return fmt::format(R"(<text x="{:.1f}" y="{:.1f}" class="{}">{}</text>)", x, y, style, content);
}

std::string frame(const Plot& plot, const Scale& x, const Scale& y) {
  std::string svg = text(0, 16, "title", plot.title);
  for (const double tick : y.ticks) {
    svg += fmt::format(R"(<path class="grid" d="M{} {:.1f}H{}"/>)", kLeft, y(tick), kRight);
    svg += text(kLeft - 8, y(tick) + 4, "end", format_number(tick));
  }
  for (const double tick : x.ticks)
    svg += text(x(tick), kBottom + 18, "middle", format_number(tick));
  svg += text((kLeft + kRight) / 2, kHeight - 6, "middle", plot.x.label);
  return svg + fmt::format(R"svg(<g transform="rotate(-90)">{}</g>)svg",
                           text(-(kTop + kBottom) / 2, 12, "middle", plot.y.label));
}

std::string line(const Plot::Series& series, const Scale& x, const Scale& y) {
  std::string corners;
  std::string dots;
  for (const auto& [across, up] : series.points) {
    corners += fmt::format("{:.1f},{:.1f} ", x(across), y(up));
    dots += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="3.5"><title>{}</title></circle>)",
                        x(across), y(up), format_number(up));
  }
  return fmt::format(R"(<polyline points="{}"/>{})", corners, dots);
}

}  // namespace

std::string to_svg(const Plot& plot) {
  std::set<double> xs;
  std::set<double> ys;
  for (const Plot::Series& series : plot.series) {
    for (const auto& [across, up] : series.points) {
      xs.insert(across);
      ys.insert(up);
    }
  }
  if (xs.empty()) return "";
  const Scale x{{xs.begin(), xs.end()}, plot.x.logarithmic, 1, kLeft + 12, kRight - 12};
  const Scale y{
      plot.y.logarithmic ? powers_of_ten(*ys.begin(), *ys.rbegin()) : linear_ticks(*ys.rbegin()),
      plot.y.logarithmic, kLeastLogarithmic, kBottom, kTop};

  std::string svg = frame(plot, x, y);
  double legend = 6;
  for (size_t i = 0; i < plot.series.size(); ++i) {
    const Plot::Series& series = plot.series[i];
    if (series.points.empty()) continue;
    svg += fmt::format(R"(<g class="series{}">{}<circle cx="{:.1f}" cy="34" r="4"/></g>)", i,
                       line(series, x, y), legend);
    svg += text(legend + 9, 38, "", series.name);
    legend += 26 + kLegendCharacterWidth * series.name.size();
  }
  return fmt::format(R"(<svg viewBox="0 0 {} {}" role="img" aria-label="{}">{}</svg>)", kWidth,
                     kHeight, plot.title, svg);
}

std::string format_number(double value) {
  if (std::abs(value) < 999.5 || std::abs(value) > 1e15) return fmt::format("{:.3g}", value);
  return fmt::format("{}{}", value < 0 ? "-" : "",
                     fmt::group_digits(std::llround(std::abs(value))));
}

}  // namespace kvgraft::experiments
