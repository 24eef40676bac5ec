// The model's name, and what the store has saved.

import { fetchJson, inTurn } from "./api.js";
import { $, bar, count, number, terms } from "./dom.js";

function size(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(bytes || 1) / 10), units.length - 1);
  return `${+(bytes / 1024 ** power).toFixed(1)} ${units[power]}`;
}

export const refreshStatus = inTurn(async () => {
  const status = await fetchJson("status");
  const { grafted_tokens: grafted, computed_tokens: computed, knowledge, exactness } = status;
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
