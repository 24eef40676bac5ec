// Whatever comes from the server reaches the page as text nodes, never as HTML.

export const $ = (id) => document.getElementById(id);

/** A new element. Children that are false, null or empty are left out. */
export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

/** An event handler that shows its failure. */
export const guarded = (action) => async (event) => {
  event?.preventDefault();
  if (event?.type !== "changed") $("error").hidden = $("entry-error").hidden = true;
  try {
    await action(event);
  } catch (error) {
    Object.assign($($("entry").open ? "entry-error" : "error"), { textContent: error.message, hidden: !error.message });
  }
};

export const button = (label, action, properties = {}) =>
  element("button", { type: "button", onclick: guarded(action), ...properties }, ...[label].flat());

export const tag = (text, tone = text) => element("span", { className: `tag ${tone}` }, text);
export const quiet = (...children) => element("span", { className: "quiet" }, ...children);

export const attribution = ({ attested_by: attester, by }) => (by ? `${by} (${attester})` : attester);

/** A form that hands its named fields to `save`. */
export function formCard(label, save, cancel, ...fields) {
  const buttons = element("div", { className: "row" }, button("Cancel", cancel), element("button", { className: "primary" }, label));
  const form = element("form", { className: "correction card" }, ...fields, buttons);
  form.onsubmit = guarded(() => save(Object.fromEntries(new FormData(form))));
  return form;
}

/** Chooses the one column that a narrow screen shows, or the middle one of a wide screen. */
export const showView = (name) => (document.body.dataset.view = name);

export const number = (value) => Math.round(value).toLocaleString("en");
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const duration = (ms) => (ms < 1000 ? `${number(ms)} ms` : `${(ms / 1000).toFixed(1)} s`);

/** The children of a <dl>, for those [term, value] pairs that have a value. */
export const terms = (pairs) =>
  pairs
    .filter(([, value]) => value)
    .flatMap(([term, value]) => [element("dt", {}, term), element("dd", {}, value)]);

/** A stacked bar and its legend, for {name: tokens}. */
export function bar(parts) {
  const track = element("div", { className: "bar" });
  const legend = element("div", { className: "legend" });
  for (const [name, tokens] of Object.entries(parts)) {
    legend.append(element("span", { className: name }, element("b", {}, number(tokens)), ` ${name}`));
    if (tokens > 0) track.appendChild(element("span", { className: name })).style.flexGrow = tokens;
  }
  return [track, legend];
}

/** A table of rows of cells, the first `headings` of which are its head. */
export function table(rows, headings = 0) {
  const row = (cells, i) =>
    element("tr", {}, ...cells.map((cell) => element(i < headings ? "th" : "td", {}, ...[cell].flat())));
  return element("div", { className: "table" }, element("table", {}, ...rows.map(row)));
}

export const fileName = (path) => path.split("/").pop();
