// The model's name, and what the store has saved.

import { fetchJson, inTurn } from "./api.js";
import { $, bar, count, element, number, terms } from "./dom.js";

function size(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(bytes || 1) / 10), units.length - 1);
  return `${+(bytes / 1024 ** power).toFixed(1)} ${units[power]}`;
}

const MOST_WEEKS = 8;
const WEEK_MS = 7 * 24 * 3600 * 1000;

/** A column for each of the last weeks, also for those in which nothing was asked. */
function plot(weeks) {
  $("share").hidden = weeks.length === 0;
  if (weeks.length === 0) return;
  const percent = ({ asked, from_library: answered }) => `${Math.round((100 * answered) / asked)}%`;
  const day = (time) => new Date(time).toLocaleDateString("en", { month: "short", day: "numeric", timeZone: "UTC" });
  const last = weeks.at(-1);
  $("share-now").textContent = percent(last);
  $("share-of").textContent = `of ${count(last.asked, "question")} in the week of ${day(last.week)}`;
  const column = (_, i) => {
    const time = Date.parse(last.week) - (MOST_WEEKS - 1 - i) * WEEK_MS;
    const week = weeks.find((one) => Date.parse(one.week) === time);
    const filled = element("span", {}, week && element("b", {}, percent(week)));
    filled.style.height = week ? percent(week) : 0;
    const title = `Week of ${day(time)}: ${week ? `${week.from_library} of ${week.asked}` : "no questions"}`;
    return element("li", { title, ariaLabel: title }, element("div", {}, filled), i % 2 === 1 && day(time));
  };
  $("weeks").replaceChildren(...Array.from({ length: MOST_WEEKS }, column));
}

export const refreshStatus = inTurn(async () => {
  const status = await fetchJson("status");
  const { grafted_tokens: grafted, computed_tokens: computed, knowledge, exactness } = status;
  document.body.dataset.role = status.role;
  Object.assign($("who"), { textContent: status.by, hidden: !sessionStorage.getItem("key") });
  plot(status.weeks);
  $("model").textContent = status.model;
  $("no-code").hidden = status.allow_code || knowledge.solutions === 0;
  Object.assign($("exactness"), { textContent: exactness, className: `tag ${exactness}`, hidden: false });
  $("saved").textContent = number(grafted);
  $("lifetime").replaceChildren(...bar({ grafted, computed }));
  $("totals").replaceChildren(
    ...terms([
      ["Requests that grafted", `${number(status.hits)} of ${number(status.requests)}`],
      ["Answers with no model", number(knowledge.recalled + knowledge.rebound)],
      ["Spent on learning", count(knowledge.tokens_spent, "token")],
      ["Saved by knowledge", count(knowledge.tokens_saved, "token")],
      ["State on disk", `${size(status.state_bytes)} of ${size(status.budget)}`],
    ]),
  );
  $("counts").textContent = number(knowledge.solutions + knowledge.documents);
  return status;
});
