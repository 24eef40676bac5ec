#include "reproduce/report.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"

namespace kvgraft::experiments {
namespace {

constexpr std::string_view kPage =
#include "embedded/report.html.inc"
    ;
constexpr std::string_view kPlaceholder = "<!-- the run -->";
constexpr size_t kLongestLine = 400;

using Cells = std::vector<std::vector<std::string>>;

std::string_view kind_of(const Criterion& criterion) {
  return criterion.is_promise ? "promise" : "claim";
}

std::string escaped(std::string_view text) {
  std::string html;
  for (const char byte : text) {
    const bool is_markup = std::string_view("&<>\"'").find(byte) != std::string_view::npos;
    html += is_markup ? fmt::format("&#{};", static_cast<int>(byte)) : std::string(1, byte);
  }
  return html;
}

std::string element(std::string_view tag, std::string_view text, std::string_view style = "") {
  return fmt::format("<{0}{1}>{2}</{0}>", tag,
                     style.empty() ? "" : fmt::format(R"( class="{}")", style), escaped(text));
}

std::string html_table(const Cells& cells) {
  std::string html = R"(<div class="table"><table>)";
  for (const std::vector<std::string>& line : cells) {
    html += "<tr>";
    for (const std::string& cell : line) html += element(&line == cells.data() ? "th" : "td", cell);
    html += "</tr>\n";
  }
  return html + "</table></div>\n";
}

std::string html_facts(const Assessment& assessment) {
  const Protocol& plan = assessment.protocol;
  const Sizes& sizes = plan.sizes;
  const std::pair<const char*, std::string> facts[] = {
      {"Model", fmt::format("{}, at the {} level", plan.model, plan.exactness)},
      {"Machine", plan.hardware},
      {"Run", fmt::format("kvgraft {}, {}", plan.kvgraft, plan.started)},
      {"Samples", fmt::format("up to {}, or {} for replies in prose, of up to {} tokens",
                              sizes.samples, sizes.bare_samples, sizes.reply_tokens)},
      {"Solving",
       fmt::format("reasoning {}, {} tokens a task, {}", plan.reasoning, sizes.token_budget,
                   plan.teacher.empty()
                       ? "no teacher"
                       : fmt::format("teacher {} {}", plan.teacher, plan.teacher_model))},
      {"Energy", "measured by " + plan.energy},
      {"State identity", plan.identity},
      {"Plan and inputs", assessment.plan_sha256}};
  std::string html = "<dl>";
  for (const auto& [name, value] : facts) html += element("dt", name) + element("dd", value);
  return html + "</dl>\n";
}

std::string html_verdicts(const Result& result) {
  if (!result.error.empty()) return element("p", "Did not finish: " + result.error, "broken");
  std::string html = R"(<ul class="verdicts">)";
  for (const auto& [criterion, outcome] : result.verdicts) {
    std::string_view style = outcome == Outcome::Holds ? "holds" : "quiet";
    if (outcome == Outcome::Fails) style = criterion.is_promise ? "broken" : "differs";
    html += fmt::format("<li>{}<span>{} {}</span></li>", element("b", to_string(outcome), style),
                        escaped(criterion.statement), element("small", kind_of(criterion)));
  }
  return html + "</ul>";
}

std::string html_overview(const Assessment& assessment) {
  std::string html = R"(<table class="overview">)";
  for (const Result& result : assessment.results) {
    html += fmt::format("<tr><td><a href=\"#{1}\">{0}. {1}</a></td><td>{2}</td></tr>\n",
                        result.experiment->row, result.experiment->name, html_verdicts(result));
  }
  return html + "</table>\n";
}

std::string html_section(const Result& result) {
  const Experiment& experiment = *result.experiment;
  std::string html = fmt::format("<h2 id=\"{1}\">{0}. {1}</h2>\n", experiment.row, experiment.name);
  html += element("p", experiment.method);
  html += fmt::format("<p class=\"paper\"><b>The paper:</b> {}</p>\n", escaped(experiment.paper));
  for (const Table& table : result.score.tables()) html += html_table(table.cells());
  html += R"(<div class="plots">)";
  for (const Plot& plot : result.score.plots()) html += to_svg(plot);
  html += "</div>\n";
  for (const std::string& note : result.notes) html += element("p", note, "quiet");
  return html + html_verdicts(result) + '\n';
}

std::string text_table(const Cells& cells) {
  const auto width_of = [](std::string_view text) -> size_t {
    return std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
  };
  std::vector<size_t> widths(cells.front().size());
  for (const std::vector<std::string>& line : cells) {
    for (size_t i = 0; i < line.size(); ++i) widths[i] = std::max(widths[i], width_of(line[i]));
  }
  std::string text;
  for (const std::vector<std::string>& line : cells) {
    std::string padded;
    for (size_t i = 0; i < line.size(); ++i) padded += fmt::format("{:<{}}  ", line[i], widths[i]);
    text += fmt::format("  {}\n", trim(padded));
  }
  return text + '\n';
}

}  // namespace

std::string html_report(const Assessment& assessment) {
  std::string run = html_facts(assessment) + html_overview(assessment);
  for (const Result& result : assessment.results) run += html_section(result);
  std::string page(kPage);
  return page.replace(page.find(kPlaceholder), kPlaceholder.size(), run);
}

std::string text_report(const Assessment& assessment) {
  std::string text;
  for (const Result& result : assessment.results) {
    const Experiment& experiment = *result.experiment;
    text += fmt::format("{}. {}\n  The paper: {}\n\n", experiment.row, experiment.name,
                        experiment.paper);
    for (const Table& table : result.score.tables()) text += text_table(table.cells());
    for (const auto& note : result.notes)
      text += fmt::format("  {}\n", excerpt(note, kLongestLine));
    if (!result.error.empty()) {
      text += fmt::format("  Did not finish: {}\n\n", excerpt(result.error, kLongestLine));
      continue;
    }
    for (const auto& [criterion, outcome] : result.verdicts) {
      text += fmt::format("  {:<15}{} ({})\n", to_string(outcome),
                          excerpt(criterion.statement, kLongestLine), kind_of(criterion));
    }
    text += '\n';
  }
  return text;
}

}  // namespace kvgraft::experiments
