// One turn of a conversation on screen: the question, the reply, where it came from, and the
// buttons with which a person judges it.

import { post } from "./api.js";
import { callForm } from "./call.js";
import { attribution, bar, button, duration, element, fileName, formCard, quiet, table, tag, terms } from "./dom.js";
import { refreshLibrary, showEntry } from "./library.js";
import { markdown } from "./markdown.js";

export const BASES = {
  recalled: "This very question is in the library.",
  rebound: "A deposited program ran on the new values.",
  adapted: "It comes from the deposit for another question.",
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
  return button(name, () => showEntry(source.id, source), { className: "source", title: source.name });
}

/** A query's rows as a table, under what the reply says before them. Nothing for one cell or none. */
function rowsOf(result, text) {
  if (!(result?.rows?.length * result?.columns?.length > 1)) return undefined;
  const before = text.endsWith(result.answer) ? text.slice(0, text.length - result.answer.length) : "";
  const rows = result.rows.map((row) => row.map((cell) => `${cell ?? ""}`));
  return [...markdown(before), table([result.columns, ...rows], 1)];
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
    const cutOff = result?.finish === "length" ? " …" : "";
    // Only a model writes Markdown. What a person typed or a program printed is shown as it is.
    const isVerbatim = result && (!result.basis || result.restated || result.basis === "none");
    const verbatim = isVerbatim && [element(result.tests ? "pre" : "p", {}, text)];
    this.#reply.replaceChildren(...(rowsOf(result, text) || verbatim || markdown(text + cutOff)));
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
      ...(result.sources?.length ? result.sources : [result.source]).filter(Boolean).map(sourceLink),
      result.source?.attested_by && Object.assign(quiet(attribution(result.source)), { className: "quiet attested" }),
      verdict ? tag(verdict, "verdict") : this.#verdicts(),
    );
    const call = callForm(result, (...given) => this.#runAgain(...given));
    if (result.caution && result.caution !== this.turn.text) call.push(element("p", { className: "caution" }, result.caution));
    call.push(...(result.notes ?? []).map((note) => element("p", { className: "caution note" }, note)));
    const quotes = (result.sources ?? []).map(({ quote }) => element("blockquote", { className: "quote" }, quote));
    this.#footer.replaceChildren(...quotes, ...call, labels, costs(result, savedMs));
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
    const { question, text, result, follows } = this.turn;
    const deposit = result.basis !== "document" && result.source?.id;
    // An answer with no id is one that the server has not kept.
    const named = result.id ? { id: result.id } : { question, answer: result.restated ? undefined : text, as: deposit || undefined };
    const needsAQuestion = result.id ? result.needs_a_question : follows;
    const confirm = (fields) => this.#judge("confirm", { ...named, ...fields }, "Confirmed by you");
    return element(
      "span",
      { className: "verdicts" },
      !result.verified &&
        result.basis !== "none" &&
        button("Confirm", () => (needsAQuestion ? this.#offer("Confirm", confirm, true) : confirm()), {
          className: "confirm",
          title: "Keep this answer in the library",
        }),
      button(result.basis === "none" ? "Answer it" : "Correct it", () => this.#offerCorrection(needsAQuestion), {
        className: "correct",
        title: "Give the right answer",
      }),
      deposit &&
        button("Reject", () => this.#judge("reject", result.id ? named : { question, as: deposit }, "Rejected by you"), {
          className: "reject curators",
          title: "This source does not answer this question",
        }),
    );
  }

  /** Shows a form in place of the labels. After other turns, it has the question too. */
  #offer(label, save, needsAQuestion, input) {
    const question = element("input", { name: "question", required: true, value: this.turn.question });
    const hint = needsAQuestion ? "Write the question so that it stands alone" : "Question";
    const field = (needsAQuestion || this.turn.follows) && element("label", {}, quiet(hint), question);
    this.#footer.replaceChildren(formCard(label, save, () => this.showEnd(), field, input));
    (needsAQuestion ? question : input).select();
    (needsAQuestion ? question : input).focus();
  }

  #offerCorrection(needsAQuestion) {
    const { text, result } = this.turn;
    const value = result.basis === "none" ? "" : text.trim();
    const input = element("textarea", { name: "answer", rows: 3, required: true, ariaLabel: "The right answer", value });
    const save = async (fields) => {
      const correct = (id) =>
        this.#judge("confirm", { id, question: this.turn.question, ...fields }, "Corrected by you", { text: fields.answer, result: {} });
      // A correction holds even if the server has forgotten the answer that it corrects.
      await correct(result.id).catch((error) => (error.status === 404 ? correct() : Promise.reject(error)));
    };
    this.#offer("Keep this answer", save, needsAQuestion, input);
  }

  async #judge(route, fields, verdict, changes = {}) {
    const { id, status } = await post(route, fields);
    Object.assign(this.turn, status === "proposed" ? { verdict: "Sent for review" } : { verdict, deposit: id, ...changes });
    this.showEnd();
    this.onChange();
    await refreshLibrary();
  }
}
