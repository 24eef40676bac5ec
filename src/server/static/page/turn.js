// One turn of a conversation on screen: the question, the reply, where it came from, and the
// buttons with which a person judges it.

import { post } from "./api.js";
import { callForm } from "./call.js";
import { bar, button, duration, element, fileName, guarded, quiet, table, tag, terms } from "./dom.js";
import { refreshLibrary, showEntry } from "./library.js";
import { markdown } from "./markdown.js";

export const BASES = {
  recalled: "This very question is in the library.",
  rebound: "A verified program ran on the new values.",
  adapted: "It comes from a verified answer to another question.",
  document: "The model answered from a passage.",
  model: "The model answered alone.",
  none: "The library has no answer.",
};

const folded = (className, title, ...content) =>
  element("details", { className }, element("summary", {}, title), ...content);

function costs({ usage, timings, logits_sha256: hash, explanation = [] }, savedMs) {
  const { grafted_tokens: grafted, computed_tokens: computed, decoded_tokens: decoded } = usage;
  const saved = savedMs >= 1 ? `, about ${duration(savedMs)} saved` : "";
  const facts = terms([
    ["First token", hash && duration(timings.first_token_ms)],
    ["Logits SHA-256", hash && element("code", {}, hash)],
  ]);
  return folded(
    "costs",
    hash ? `${grafted} of ${grafted + computed} tokens grafted${saved}` : computed ? "Only the judge ran" : "No model ran",
    ...(hash ? bar({ grafted, computed, decoded }) : []),
    element("dl", {}, ...facts),
    element("ol", {}, ...explanation.map((step) => element("li", {}, step))),
  );
}

function sourceLink(source) {
  const name = [fileName(source.name), source.location].filter(Boolean).join(", ");
  return button(name, () => showEntry(source.id, source.location), { className: "source", title: source.name });
}

export class TurnView {
  #reply = element("div", { className: "reply" });
  #thoughts = element("div");
  #reasoning = folded("reasoning", "Reasoning", this.#thoughts);
  #footer = element("footer");

  /** `onChange` is called once a person's verdict has changed `turn`. */
  constructor(turn, onChange) {
    Object.assign(this, { turn, onChange });
    const question = element("p", { className: "question" }, turn.question);
    this.node = element("article", {}, question, this.#reasoning, this.#reply, this.#footer);
    this.showText();
  }

  showText() {
    const { text, reasoning, result } = this.turn;
    this.#reasoning.hidden = !reasoning;
    this.#thoughts.replaceChildren(...markdown(reasoning));
    const rows = result?.rows?.[0]?.length > 1 && result.rows.map((row) => row.map((cell) => `${cell ?? ""}`));
    const cutOff = result?.finish === "length" ? " …" : "";
    const code = result?.tests && [element("pre", {}, text)];
    this.#reply.replaceChildren(...(rows ? [table(rows)] : code || markdown(text + cutOff)));
  }

  showEnd() {
    const { result, failure, verdict, savedMs } = this.turn;
    this.showText();
    if (!result) return this.#footer.replaceChildren(quiet(failure ?? "Stopped."));
    if (!result.basis) return this.#footer.replaceChildren(tag(verdict, "verdict"));  // A correction.
    const labels = element(
      "div",
      { className: "row" },
      Object.assign(tag(result.basis, `basis ${result.basis}`), { title: BASES[result.basis] }),
      tag(result.verified ? "✓ verified" : "not verified", result.verified ? "check yes" : "check"),
      result.source && sourceLink(result.source),
      verdict ? tag(verdict, "verdict") : this.#verdicts(),
    );
    const call = callForm(result, (...given) => this.#runAgain(...given));
    this.#footer.replaceChildren(...call, labels, costs(result, savedMs));
  }

  /** The turn becomes one that asked the restated question, which the next may follow on from. */
  async #runAgain(id, values) {
    const result = await post("call", { id, arguments: values });
    const question = result.restated ?? this.turn.question;
    Object.assign(this.turn, { question, text: result.text, result, verdict: undefined, savedMs: 0 });
    this.node.querySelector(".question").textContent = question;
    this.showEnd();
    this.onChange();
  }

  #verdicts() {
    const { text, result } = this.turn;
    const deposit = result.basis !== "document" && result.source?.id;
    const own = result.isPlainChat ? { answer: text } : {};
    return element(
      "span",
      { className: "verdicts" },
      !result.verified &&
        result.basis !== "none" &&
        button("Confirm", () => this.#judge("confirm", own, "Confirmed by you"), {
          className: "confirm",
          title: "Keep this answer in the library",
        }),
      button("Correct it", () => this.#offerCorrection(), { className: "correct", title: "Give the right answer" }),
      deposit &&
        button("Reject", () => this.#judge("reject", { as: deposit }, "Rejected by you"), {
          className: "reject",
          title: "This source does not answer this question",
        }),
    );
  }

  #offerCorrection() {
    const input = element("textarea", { rows: 3, required: true, ariaLabel: "The right answer", value: this.turn.text.trim() });
    const save = async () => {
      const answer = input.value;
      await this.#judge("confirm", { answer }, "Corrected by you", { text: answer, result: {} });
    };
    const buttons = [button("Cancel", () => this.showEnd()), element("button", { className: "primary" }, "Keep this answer")];
    const form = element("form", { className: "correction card", onsubmit: guarded(save) }, input);
    form.append(element("div", { className: "row" }, ...buttons));
    this.#footer.replaceChildren(form);
    input.focus();
    input.select();
  }

  async #judge(route, fields, verdict, changes = {}) {
    const { id } = await post(route, { question: this.turn.question, ...fields });
    Object.assign(this.turn, { verdict, deposit: id }, changes);
    this.showEnd();
    this.onChange();
    await refreshLibrary();
  }
}
