// The library: listing, searching, adding to it, and one entry in a dialog.

import { call, fetchJson, inTurn, post } from "./api.js";
import { $, attribution, button, count, element, fileName, guarded, quiet, showView, terms } from "./dom.js";
import { changeList } from "./history.js";
import { refreshStatus } from "./status.js";

const MOST_PASSAGES = 50;
const MOST_HITS = 10;
const MOST_CHANGES = 100;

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
  for (const { id, kind, title, uses } of data) {
    addRow(kind === "document" ? fileName(title) : title, count(uses, "use"), "", () => showEntry(id));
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
    addRow(fileName(name), location, text, () => showEntry(id, { location, text }));
  }
  endList(false, "Nothing in the library matches.");
});

export function refreshLibrary() {
  document.dispatchEvent(new Event("changed"));
  return Promise.all([refreshStatus(), search()]);
}

const listing = (heading, text) =>
  text?.trim() && element("section", {}, element("h3", {}, heading), element("pre", {}, text.trim()));

function describeSolution(entry) {
  const { question, template, program, sql, answer, correction, evidence, wordings = [] } = entry;
  if (entry.withdrawn) return [quiet("It is withdrawn, and answers nothing.")];
  const facts = terms([
    ["Attested by", attribution(entry)],
    ["Answered", count(entry.uses, "question")],
    ["Written by", evidence.model && `${evidence.model} (${evidence.rung})`],
    ["Cost", evidence.tokens_spent && count(evidence.tokens_spent, "token")],
  ]);
  return [
    listing("Question", question),
    template !== question && listing("With other values", template),
    listing("Program", program),
    listing("Query", sql),
    answer !== program && listing(correction ? "Its result" : "Answer", answer),
    listing("Corrected to", correction),
    listing("Other wordings", wordings.map((wording) => wording.question).join("\n")),
    element("dl", {}, ...facts),
  ];
}

/** A passage with the first place where it has `quote` marked. */
function citedListing({ location, text }, quote) {
  const at = quote ? text.indexOf(quote) : -1;
  const parts = at < 0 ? [text] : [text.slice(0, at), element("mark", {}, quote), text.slice(at + quote.length)];
  return element("section", { className: "cited" }, element("h3", {}, location), element("pre", {}, ...parts));
}

function describeDocument({ passages }, source) {
  // The passages of a long page all have its location.
  const cited = passages.findIndex(({ location, text }) => location === source?.location && source.text.endsWith(text));
  const first = Math.max(0, cited - MOST_PASSAGES / 2);
  const shown = passages.slice(first, first + MOST_PASSAGES);
  const left = passages.length - shown.length;
  return [
    ...shown.map((passage, i) => (first + i === cited ? citedListing(passage, source.quote) : listing(passage.location, passage.text))),
    left > 0 && quiet(`and ${count(left, "more passage")}`),
  ];
}

function openDialog(title, parts) {
  $("entry-title").textContent = title;
  $("entry-body").replaceChildren(...parts.filter(Boolean));
  $("remove").hidden = $("reuse").hidden = true;
  if (!$("entry").open) $("entry").showModal();
}

/** Opens the latest changes to the whole library. */
export async function showChanges() {
  const { data } = await fetchJson(`history?limit=${MOST_CHANGES}`);
  const onUndone = () => Promise.all([showChanges(), refreshLibrary()]);
  openDialog("History", [data.length > 0 ? changeList(data, "", onUndone) : quiet("Nothing has changed yet.")]);
}

/** Opens an entry, and in a document the passage of `source`. */
export async function showEntry(id, source) {
  const path = `knowledge/${encodeURIComponent(id)}`;
  const entry = await fetchJson(path);
  const isSolution = entry.kind === "solution";
  const parts = isSolution ? describeSolution(entry) : describeDocument(entry, source);
  const onUndone = async ({ action }) => {
    await (action === "removed" ? $("entry").close() : showEntry(id));
    await refreshLibrary();
  };
  const changes = changeList(entry.history, entry.question ?? entry.title, onUndone);
  openDialog(isSolution ? entry.id : entry.title, [...parts, element("h3", {}, "History"), changes]);
  $("remove").hidden = false;
  $("reuse").hidden = !entry.question;
  $("reuse").onclick = () => {
    $("entry").close();
    showView("chat");
    $("question").value = entry.question;
    $("question").focus();
  };
  $("remove").onclick = guarded(async () => {
    if (!confirm("Remove this entry, with its text, history and state? This cannot be undone.")) return;
    $("entry").close();
    await call(path, { method: "DELETE" });
    $("entry").dispatchEvent(new CustomEvent("removed", { detail: entry.id }));
    await refreshLibrary();
  });
  ($("entry-body").querySelector("mark") ?? $("entry-body").querySelector(".cited"))?.scrollIntoView({ block: "center" });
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
    reports.push(`${file.name}: ${[added.status, added.reason].filter(Boolean).join("; ")}`, ...(added.notes ?? []));
    report(...reports);
  }
  await refreshLibrary();
}
