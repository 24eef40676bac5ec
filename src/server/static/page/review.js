// What waits for a curator: unanswered and guessed questions, proposals and conflicts.

import { fetchJson, inTurn, post } from "./api.js";
import { $, attribution, button, count, element, formCard, quiet, tag } from "./dom.js";
import { refreshLibrary, showEntry } from "./library.js";

const MOST_OFFERED = 20;

/** Sends a decision, says what it changed, and shows the list as it is then. */
async function decide(route, body) {
  const { effect } = await post(route, body);
  Object.assign($("decided"), { textContent: effect, hidden: false });
  await refreshLibrary();
}

const questionField = ({ question, needs_a_question: leans }) =>
  element("label", {}, quiet(leans ? "Write the question so that it stands alone" : "Question"),
    element("input", { name: "question", required: true, value: question }));

function answerForm(item, close) {
  const kinds = { answer: "A text, or a SELECT", program: "A Python program" };
  const hints = {
    answer: "It is told as you type it.",
    program: "Name the question's values, and print the answer:\nweight = 12\nprint(4.9 + 0.5 * weight)",
  };
  const text = element("textarea", { name: "text", required: true, ariaLabel: "The answer", placeholder: hints.answer });
  const kind = element("select", { name: "kind", ariaLabel: "Kind of answer" },
    ...Object.entries(kinds).map(([value, label]) => element("option", { value }, label)));
  kind.onchange = () => Object.assign(text, { placeholder: hints[kind.value], className: kind.value });
  const save = ({ question }) => decide("confirm", { id: item.id, question, [kind.value]: text.value });
  return formCard("Keep this answer", save, close, questionField(item), kind, text);
}

async function depositForm(item, close) {
  const { results } = await post("search", { query: item.question, k: MOST_OFFERED });
  const offered = results.filter((found) => found.attested_by);
  const list = element("datalist", { id: `deposits-${item.id}` },
    ...offered.map(({ id, text }) => element("option", { value: id }, text.split("\n")[0])));
  const input = element("input", { name: "as", required: true, value: offered[0]?.id ?? "" });
  input.setAttribute("list", list.id);
  const its = quiet();
  const describe = () => (its.textContent = offered.find(({ id }) => id === input.value)?.text.split("\n")[0] ?? "");
  (input.oninput = describe)();
  const save = ({ question, as }) => decide("confirm", { id: item.id, question, as });
  const field = element("label", {}, quiet("is another wording of the deposit"), input, its);
  return formCard("Use this deposit", save, close, questionField(item), field, list);
}

function actions(item, footer) {
  const close = () => footer.replaceChildren(actions(item, footer));
  const open = (form) => {
    footer.replaceChildren(form);
    form.querySelector(item.needs_a_question ? "input" : "textarea, [name=as]").focus();
  };
  const confirm = item.needs_a_question
    ? () => open(formCard("Confirm", (fields) => decide("confirm", { id: item.id, ...fields }), close, questionField(item)))
    : () => decide("confirm", { id: item.id });
  const solve = async () => {
    footer.replaceChildren(quiet("The model is writing a proposal…"));
    await post("review", { solve: true, id: item.id }).finally(close);
    await refreshReview();
  };
  const isAMiss = ["unanswered", "guessed"].includes(item.why);
  return element("div", { className: "row actions" },
    item.answer && button("Confirm", confirm, { className: "confirm", title: "Keep the answer above" }),
    button("Answer", () => open(answerForm(item, close)), { className: "answer" }),
    button("Use a deposit", async () => open(await depositForm(item, close)), { className: "point" }),
    isAMiss && !item.needs_a_question && button("Solve", solve, { className: "solve", title: "Have the model propose an answer" }),
    button("Dismiss", () => decide("reject", { id: item.id }), { className: "dismiss" }));
}

function card(item) {
  const footer = element("footer");
  footer.append(actions(item, footer));
  const relation = item.why === "conflict" ? "In " : "Nearest: ";
  return element("li", { className: "card", id: `item-${item.id}`, shows: JSON.stringify(item) },
    element("div", { className: "row" },
      tag(item.why, `why ${item.why}`),
      quiet(`asked ${count(item.asked, "time")}`),
      item.attested_by && quiet(`by ${attribution(item)}`),
      item.entry && button(relation + item.entry, () => showEntry(item.entry), { className: "source" })),
    element("h3", {}, item.question),
    item.like.length > 0 && element("p", { className: "quiet like" }, `Also asked as: ${item.like.join("  ·  ")}`),
    item.code?.trim() !== item.answer?.trim() && item.code && element("pre", {}, item.code.trim()),
    item.answer && element("p", { className: "given" }, item.answer),
    item.note && element("p", { className: "quiet note" }, item.note),
    footer);
}

/** The card that is there already, if it is up to date or being filled in. */
function cardToKeep(item) {
  const shown = $(`item-${item.id}`);
  return (shown?.shows === JSON.stringify(item) || shown?.querySelector("form")) && shown;
}

export const refreshReview = inTurn(async () => {
  if (document.body.dataset.role !== "curate") return;
  const { data } = await fetchJson("review");
  const focused = document.activeElement;
  $("waiting").replaceChildren(...data.map((item) => cardToKeep(item) || card(item)));
  focused.focus({ preventScroll: true }); // A card loses the focus even if it is put back.
  $("none-waiting").hidden = data.length > 0;
  $("waiting-count").textContent = data.length || "";
});
