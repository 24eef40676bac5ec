// The question that a deposit really answered, with its values as fields that can be run again.

import { element, guarded, quiet } from "./dom.js";

const asText = (value) => (Array.isArray(value) ? value.join(", ") : `${value}`);

/** The nodes for an answer, if a deposit gave it or waits for a value. `run` takes an id and values. */
export function callForm(result, run) {
  const known = result.arguments ?? {};
  const names = [...Object.keys(known), ...(result.missing ?? [])];
  const isNews = result.restated && result.basis !== "recalled";
  const restated = isNews ? [element("p", { className: "restated" }, quiet("This answers: "), result.restated)] : [];
  if (names.length === 0) return restated;

  const inputs = names.map((name) => element("input", { name, required: true, value: asText(known[name] ?? "") }));
  // A value that was left alone keeps its type: as text, 1.125 might also be a number of thousands.
  const valueOf = ({ name, value }) => (name in known && value === asText(known[name]) ? known[name] : value);
  const submit = () => run((result.source ?? result.nearest).id, Object.fromEntries(inputs.map((input) => [input.name, valueOf(input)])));
  const form = element(
    "form",
    { className: "call row", onsubmit: guarded(submit) },
    ...inputs.map((input) => element("label", {}, quiet(input.name), input)),
    element("button", {}, "Run"),
  );
  return [...restated, form];
}
