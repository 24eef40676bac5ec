// The server's routes. A reply, from either of the two that give one, has the fields of /v1/ask.

import { $ } from "./dom.js";

const MOST_TOKENS = 1024;

export async function call(path, options = {}) {
  const key = sessionStorage.getItem("key");
  const headers = key ? { Authorization: `Bearer ${key}` } : {};
  const response = await fetch(`v1/${path}`, { ...options, headers });
  $("sign-in").hidden = response.status !== 401;
  if (response.ok) return response;
  if (response.status === 401) throw new Error(key ? "That key is not valid." : "");
  throw Object.assign(new Error((await response.json()).error.message), { status: response.status });
}

const posting = (body, signal) => ({ method: "POST", body: JSON.stringify(body), signal });
export const fetchJson = async (path, options) => (await call(path, options)).json();
export const post = (path, body) => fetchJson(path, posting(body));

/** Starts each call of `refresh` once the last has ended, so that no late reply replaces a newer one. */
export function inTurn(refresh) {
  let last = Promise.resolve();
  return () => (last = last.then(refresh, refresh));
}

async function* events(path, body, signal) {
  const response = await call(path, posting({ ...body, stream: true }, signal));
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let pending = "";
  for (let chunk; !(chunk = await reader.read()).done; ) {
    const lines = (pending + chunk.value).split("\n");
    pending = lines.pop();
    for (const line of lines.filter((line) => line.startsWith("data: {"))) {
      const event = JSON.parse(line.slice(6));
      if (event.error) throw new Error(event.error.message);
      yield event;
    }
  }
}

async function* fromLibrary(question, history, via, signal) {
  const body = { question, history, max_tokens: MOST_TOKENS, ...(via === "known" ? { only_known: true } : { via }) };
  for await (const { type, delta, tokens, ...result } of events("ask", body, signal)) {
    if (type === "delta") yield { text: delta };
    if (type === "answer") yield { result };
  }
}

async function* fromModel(question, history, signal) {
  const messages = [...history, { role: "user", content: question }];
  const body = { messages, stream_options: { include_usage: true } };
  const result = { basis: "model", isPlainChat: true };
  for await (const { choices, usage, timings, logits_sha256 } of events("chat/completions", body, signal)) {
    const { delta, finish_reason: finish } = choices[0] ?? {};
    yield { text: delta?.content, reasoning: delta?.reasoning_content };
    if (finish) Object.assign(result, { finish, timings, logits_sha256 });
    if (!usage) continue;
    result.usage = {
      grafted_tokens: usage.prompt_tokens_details.cached_tokens,
      computed_tokens: usage.computed_tokens,
      decoded_tokens: usage.completion_tokens,
    };
    yield { result };
  }
}

/** Yields more `text` or `reasoning`, and at last the `result`. */
export const reply = (question, history, via, signal) =>
  via === "alone" ? fromModel(question, history, signal) : fromLibrary(question, history, via, signal);
