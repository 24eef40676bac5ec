// The conversations: their list, the one on screen, and sending a message.

import { fetchJson, reply } from "./api.js";
import { $, button, element, showView } from "./dom.js";
import { refreshLibrary } from "./library.js";
import { TurnView } from "./turn.js";

/** Fewer tokens than this say more of a request's overhead than of the model's speed. */
const TOKENS_TO_TIME = 16;

let storage = null;
let saved = { conversations: [], msPerToken: {} };
let model = "";
let promptsWipedMs = 0;
let turns = [];
let running = null;

function save() {
  try {
    storage?.setItem("chats", JSON.stringify(saved));
  } catch {
    throw new Error("The browser has no room for more conversations. Delete some.");
  } finally {
    showList();
  }
}

/** Drops the turns that `isGone` picks from every conversation. */
function dropTurns(isGone) {
  for (const conversation of saved.conversations) {
    conversation.splice(0, Infinity, ...conversation.filter((turn) => !isGone(turn)));
  }
  saved.conversations = saved.conversations.filter((conversation) => conversation.length > 0);
  save();
}

/** What an entry answered goes with the entry. */
export function dropTurnsFrom(id) {
  dropTurns((turn) => [turn.result?.source?.id, turn.deposit].includes(id));
  showTurns();
}

/**
 * A server that keeps no prompt gets no copy here, and one with keys none beyond this tab. Each turn
 * notes when the store's prompts were last wiped, and goes once they have been wiped again.
 */
export function loadConversations(status) {
  model = status.model;
  storage = !status.use_cache ? null : sessionStorage.getItem("key") ? sessionStorage : localStorage;
  saved = JSON.parse(storage?.getItem("chats") ?? "null") ?? saved;
  promptsWipedMs = status.prompts_wiped_ms;
  dropTurns((turn) => (turn.promptsWipedMs ?? 0) < promptsWipedMs);
  open(saved.conversations[0] ?? []);
}

function showList() {
  const item = (conversation) => {
    const title = element("span", { className: "title" }, conversation[0].question);
    const remove = () => {
      saved.conversations = saved.conversations.filter((other) => other !== conversation);
      if (conversation === turns) open([]);
      save();
    };
    return element(
      "li",
      {},
      button(title, () => open(conversation), { ariaCurrent: conversation === turns }),
      button("×", remove, { className: "delete", ariaLabel: `Delete "${title.textContent}"` }),
    );
  };
  $("conversations").replaceChildren(...saved.conversations.map(item));
}

function showTurns() {
  const views = turns.map((turn) => new TurnView(turn, save));
  for (const view of views) view.showEnd();
  $("turns").replaceChildren(...views.map((view) => view.node));
  $("guide").hidden = turns.length > 0;
}

export function open(conversation) {
  stop();
  turns = conversation;
  showTurns();
  showList();
  showView("chat");
  $("scroller").scrollTop = $("scroller").scrollHeight;
  $("question").focus();
}

export const stop = () => running?.abort();

/** What the grafted tokens would have taken, at the best rate at which this model has computed. */
function timeSaved({ usage, timings }) {
  if (usage.computed_tokens >= TOKENS_TO_TIME) {
    const rate = timings.prefill_ms / usage.computed_tokens;
    saved.msPerToken[model] = Math.min(saved.msPerToken[model] ?? rate, rate);
  }
  return usage.grafted_tokens * (saved.msPerToken[model] ?? 0);
}

/** Makes a change, and follows it unless the reader has scrolled up. */
function keepingInView(change) {
  const box = $("scroller");
  const atEnd = box.scrollHeight - box.scrollTop - box.clientHeight < 80;
  change();
  if (atEnd) box.scrollTop = box.scrollHeight;
}

function setRunning(controller) {
  running = controller;
  $("stop").hidden = !controller;
  $("submit").hidden = !!controller;
  $("turns").ariaBusy = !!controller;
}

export async function send() {
  const question = $("question").value.trim();
  if (running || !question) return;
  const history = turns
    .filter((turn) => turn.text)
    .flatMap((turn) => [
      { role: "user", content: turn.question },
      { role: "assistant", content: turn.text },
    ]);
  const turn = { question, text: "", reasoning: "", promptsWipedMs, follows: history.length > 0 };
  const view = new TurnView(turn, save);
  turns.push(turn);
  saved.conversations = [turns, ...saved.conversations.filter((other) => other !== turns)];
  showList();
  $("question").value = "";
  $("guide").hidden = true;
  $("turns").append(view.node);
  $("scroller").scrollTop = $("scroller").scrollHeight;
  setRunning(new AbortController());
  const { signal } = running;
  const via = $("via").value;
  try {
    turn.promptsWipedMs = promptsWipedMs = (await fetchJson("status", { signal })).prompts_wiped_ms;
    for await (const { text, reasoning, result } of reply(question, history, via, signal)) {
      turn.text += text ?? "";
      turn.reasoning += reasoning ?? "";
      if (result) Object.assign(turn, { result, savedMs: timeSaved(result) });
      keepingInView(() => view.showText());
    }
  } catch (error) {
    if (error.name !== "AbortError") turn.failure = error.message || "The server needs a key.";
  }
  setRunning(null);
  keepingInView(() => view.showEnd());
  $("question").focus();
  save();
  await refreshLibrary();
}
