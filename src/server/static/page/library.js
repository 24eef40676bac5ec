// The library: listing, searching, adding to it, and one entry in a dialog.

import { call, fetchJson, inTurn, post } from "./api.js";
import { $, button, count, element, fileName, guarded, quiet, showView, terms } from "./dom.js";
import { refreshStatus } from "./status.js";

const MOST_PASSAGES = 50;
const MOST_HITS = 10;

function addRow(title, note, excerpt, action) {
  const parts = [element("span", { className: "title" }, title), quiet(note)];
  if (excerpt) parts.push(element("span", { className: "excerpt" }, excerpt));
  $("entries").append(element("li", {}, button(parts, action, { title })));
}

function endList(hasMore, ifEmpty) {
  $("more").hidden = !hasMore;
  Object.assign($("empty"), { textContent: ifEmpty, hidden: $("entries").children.length > 0 });
}

export async function listFrom(offset) {
  const { data, has_more } = await fetchJson(`knowledge?offset=${offset}`);
  if (offset === 0) $("entries").replaceChildren();
  for (const { id, kind, title } of data) {
    addRow(kind === "document" ? fileName(title) : title, kind, "", () => showEntry(id));
  }
  endList(has_more, "Nothing yet. Drop a file here, or confirm an answer.");
}

/** Shows the hits for what the search box holds, or all entries if it is empty. */
export const search = inTurn(async () => {
  const query = $("query").value.trim();
  if (!query) return listFrom(0);
  const { results } = await post("search", { query, k: MOST_HITS });
  $("entries").replaceChildren();
  for (const { id, name, location, text } of results) {
    addRow(fileName(name), location, text, () => showEntry(id, location));
  }
  endList(false, "Nothing in the library matches.");
});

export const refreshLibrary = () => Promise.all([refreshStatus(), search()]);

const listing = (heading, text, className = "") =>
  text?.trim() && element("section", { className }, element("h3", {}, heading), element("pre", {}, text.trim()));

function describeSolution({ question, template, program, sql, answer, evidence }) {
  const facts = terms([
    ["Written by", evidence.model && `${evidence.model} (${evidence.rung})`],
    ["Cost", evidence.tokens_spent && count(evidence.tokens_spent, "token")],
  ]);
  return [
    listing("Question", question),
    template !== question && listing("With other values", template),
    listing("Program", program),
    listing("Query", sql),
    answer !== program && listing("Answer", answer),
    element("dl", {}, ...facts),
  ];
}

function describeDocument({ passages }, location) {
  const cited = passages.findIndex((passage) => passage.location === location);
  const first = Math.max(0, cited - MOST_PASSAGES / 2);
  const shown = passages.slice(first, first + MOST_PASSAGES);
  const left = passages.length - shown.length;
  return [
    ...shown.map((passage, i) => listing(passage.location, passage.text, first + i === cited ? "cited" : "")),
    left > 0 && quiet(`and ${count(left, "more passage")}`),
  ];
}

/** Opens an entry, and in a document the passage at `location`. */
export async function showEntry(id, location) {
  const path = `knowledge/${encodeURIComponent(id)}`;
  const entry = await fetchJson(path);
  const isSolution = entry.kind === "solution";
  const parts = isSolution ? describeSolution(entry) : describeDocument(entry, location);
  $("entry-title").textContent = isSolution ? entry.id : entry.title;
  $("entry-body").replaceChildren(...parts.filter(Boolean));
  $("reuse").hidden = !isSolution;
  $("reuse").onclick = () => {
    $("entry").close();
    showView("chat");
    $("question").value = entry.question;
    $("question").focus();
  };
  $("remove").onclick = guarded(async () => {
    if (!confirm("Remove this entry, with its text and state?")) return;
    $("entry").close();
    await call(path, { method: "DELETE" });
    $("entry").dispatchEvent(new CustomEvent("removed", { detail: entry.id }));
    await refreshLibrary();
  });
  $("entry").showModal();
  $("entry-body").querySelector(".cited")?.scrollIntoView();
}

export async function addFiles(files) {
  const reports = [];
  const report = (...lines) => Object.assign($("added"), { textContent: lines.join("\n"), hidden: false });
  showView("library");
  for (const file of files) {
    report(...reports, `${file.name}: adding…`);
    const query = new URLSearchParams({ name: file.name });
    const added = await fetchJson(`add?${query}`, { method: "POST", body: file }).catch(
      (error) => ({ status: "skipped", reason: error.message }),
    );
    reports.push(`${file.name}: ${[added.status, added.reason].filter(Boolean).join("; ")}`);
    report(...reports);
  }
  await refreshLibrary();
}
