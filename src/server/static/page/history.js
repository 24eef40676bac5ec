// The changes to an entry, or to the whole library, with the buttons that undo them.

import { post } from "./api.js";
import { button, element, quiet, tag } from "./dom.js";

const when = (at) => new Date(at).toLocaleString("en", { dateStyle: "medium", timeStyle: "short" });

const difference = (before, after) =>
  before === after ? [] : [before && element("del", {}, before.trim()), after && element("ins", {}, after.trim())];

/** `own` is the question that the reader sees already. `onUndone` gets the new change. */
export function changeList(changes, own, onUndone) {
  const undo = (change) => async () => {
    const erases = change.action === "added" || change.after?.startsWith("version ");
    if (erases && !confirm("Remove this document, with its text and state?")) return;
    await onUndone(await post("undo", { change: change.change }));
  };
  const item = (change) =>
    element("li", {},
      element("div", { className: "row" },
        tag(change.action, "action"),
        quiet([change.by, when(change.at)].filter(Boolean).join(", ")),
        change.can_undo && button("Undo", undo(change), { className: "undo curators" })),
      change.question !== own && element("p", {}, change.question ?? (own ? "" : change.entry)),
      ...difference(change.before, change.after),
      ...difference(change.code_before, change.code_after).map((node) => node && Object.assign(node, { className: "code" })));
  return element("ol", { className: "changes" }, ...changes.map(item));
}
