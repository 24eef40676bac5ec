// Whatever comes from the server reaches the page as text nodes, never as HTML.

const BASES = {
  recalled: "This very question is in the library.",
  rebound: "A verified program ran on the new numbers.",
  adapted: "The model worked from a verified solution.",
  document: "The model answered from a passage.",
  model: "The model answered alone.",
};
const SHORT_REPLY = 24;
const MOST_PASSAGES = 50;

const $ = (id) => document.getElementById(id);

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const number = (value) => Math.round(value).toLocaleString("en");
const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

function size(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(bytes || 1) / 10), units.length - 1);
  return `${+(bytes / 1024 ** power).toFixed(1)} ${units[power]}`;
}

function setTag(node, text, tone = text) {
  Object.assign(node, { textContent: text, className: `tag ${tone}`, hidden: !text });
  return node;
}

/** The children of a <dl>, for those [term, value] pairs that have a value. */
const terms = (pairs) =>
  pairs
    .filter(([, value]) => value)
    .flatMap(([term, value]) => [element("dt", {}, term), element("dd", {}, value)]);

/** A stacked bar and its legend, for {name: tokens}. */
function bar(parts) {
  const track = element("div", { className: "bar" });
  const legend = element("div", { className: "legend" });
  for (const [name, tokens] of Object.entries(parts)) {
    legend.append(element("span", { className: name }, element("b", {}, number(tokens)), ` ${name}`));
    if (tokens > 0) track.appendChild(element("span", { className: name })).style.flexGrow = tokens;
  }
  return [track, legend];
}

// The API

async function call(path, options = {}) {
  const key = sessionStorage.getItem("key");
  const headers = key ? { Authorization: `Bearer ${key}` } : {};
  const response = await fetch(`v1/${path}`, { ...options, headers });
  $("sign-in").hidden = response.status !== 401;
  if (response.ok) return response;
  if (response.status === 401) throw new Error(key ? "That key is not valid." : "");
  throw new Error((await response.json()).error.message);
}

const fetchJson = async (path, options) => (await call(path, options)).json();

async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let pending = "";
  for (let chunk; !(chunk = await reader.read()).done; ) {
    const lines = (pending + chunk.value).split("\n");
    pending = lines.pop();
    for (const line of lines) if (line.startsWith("data: ")) yield JSON.parse(line.slice(6));
  }
}

/** An event handler that shows its failure. */
const guarded = (action) => async (event) => {
  event?.preventDefault();
  $("error").hidden = true;
  try {
    await action();
  } catch (error) {
    const hidden = error.name === "AbortError" || !error.message;
    Object.assign($("error"), { textContent: error.message, hidden });
  }
};

// Asking

function showReply(text) {
  // Every second piece stands between code fences.
  const pieces = text.split(/^```.*$/m).map((piece, i) => [i % 2 ? "pre" : "p", piece.trim()]);
  $("reply").replaceChildren(
    ...pieces.filter(([, piece]) => piece).map(([tag, piece]) => element(tag, {}, piece)),
  );
}

function showProgress(status) {
  setTag($("basis"), status, "");
  setTag($("verified"), "");
  $("meaning").textContent = $("reply").className = "";
  $("guide").hidden = $("provenance").hidden = true;
  $("result").hidden = false;
}

function showAnswer(answer) {
  const { basis, verified, source, usage, logits_sha256: hash } = answer;
  setTag($("basis"), basis);
  setTag($("verified"), verified ? "✓ verified" : "not verified", verified ? "yes" : "");
  $("meaning").textContent = BASES[basis];
  showReply(answer.text + (answer.finish === "length" ? " …" : ""));
  $("reply").className = answer.text.length <= SHORT_REPLY ? "short" : "";

  const { grafted_tokens: grafted, computed_tokens: computed, decoded_tokens: decoded } = usage;
  $("tokens").replaceChildren(...bar({ grafted, computed, decoded }));
  $("facts").replaceChildren(
    ...terms([
      ["Model", !hash && "did not run"],
      ["First token", hash && `${number(answer.timings.first_token_ms)} ms`],
      ["Logits SHA-256", hash && element("code", {}, hash)],
    ]),
  );
  $("source").hidden = !source;
  $("source-name").textContent = [source?.name, source?.location].filter(Boolean).join(", ");
  $("source-text").textContent = source?.text.trim();
  $("why").hidden = answer.explanation.length === 0;
  $("steps").replaceChildren(...answer.explanation.map((step) => element("li", {}, step)));
  $("provenance").hidden = false;
}

async function ask() {
  if ($("submit").disabled) return;
  const controller = new AbortController();
  const setBusy = (busy) => ([$("submit").disabled, $("stop").hidden] = [busy, !busy]);
  const body = JSON.stringify({ question: $("question").value, via: $("via").value, stream: true });
  $("stop").onclick = () => controller.abort();
  setBusy(true);
  showProgress("working…");
  let text = "";
  showReply(text);
  try {
    const response = await call("ask", { method: "POST", body, signal: controller.signal });
    for await (const event of events(response)) {
      if (event.type === "error") throw new Error(event.error.message);
      if (event.type === "answer") showAnswer(event);
      if (event.type === "delta") showReply((text += event.delta));
    }
  } catch (error) {
    showProgress("stopped");
    throw error;
  } finally {
    setBusy(false);
  }
  await showStatus();
}

// The store

async function showStatus() {
  const status = await fetchJson("status");
  const { grafted_tokens: grafted, computed_tokens: computed, knowledge } = status;
  $("model").textContent = status.model;
  $("no-code").hidden = status.allow_code || knowledge.solutions === 0;
  setTag($("exactness"), status.exactness);
  $("saved").textContent = number(grafted);
  $("lifetime").replaceChildren(...bar({ grafted, computed }));
  $("totals").replaceChildren(
    ...terms([
      ["Requests that grafted", `${number(status.hits)} of ${number(status.requests)}`],
      ["Answers with no model", number(knowledge.recalled + knowledge.rebound)],
      ["Spent on learning", count(knowledge.tokens_spent, "token")],
      ["Saved by knowledge", count(knowledge.tokens_saved, "token")],
      ["State on disk", `${size(status.state_bytes)} of ${size(status.budget)}`],
    ]),
  );
  $("counts").textContent = number(knowledge.solutions + knowledge.documents);
}

async function listMore() {
  const { data, has_more } = await fetchJson(`knowledge?offset=${$("entries").children.length}`);
  for (const { id, kind, title } of data) {
    const button = element(
      "button",
      { type: "button", title, onclick: guarded(() => showEntry(id)) },
      element("span", { className: "title" }, title),
      element("span", { className: "quiet" }, kind),
    );
    $("entries").append(element("li", {}, button));
  }
  $("more").hidden = !has_more;
  $("empty").hidden = $("entries").children.length > 0;
}

async function refresh() {
  await showStatus();
  $("entries").replaceChildren();
  await listMore();
}

const listing = (heading, text) => [element("h3", {}, heading), element("pre", {}, text.trim())];

function describeSolution({ question, program, answer, evidence }) {
  const facts = terms([
    ["Answer", answer !== program && answer],
    ["Solved by", evidence.rung === "ready" ? "a ready program" : `${evidence.model} (${evidence.rung})`],
    ["Cost", count(evidence.tokens_spent, "token")],
  ]);
  return [...listing("Question", question), ...listing("Program", program), element("dl", {}, ...facts)];
}

function describeDocument({ passages }) {
  const left = passages.length - MOST_PASSAGES;
  return [
    ...passages.slice(0, MOST_PASSAGES).flatMap(({ location, text }) => listing(location, text)),
    left > 0 ? element("p", { className: "quiet" }, `and ${count(left, "more passage")}`) : "",
  ];
}

async function showEntry(id) {
  const path = `knowledge/${encodeURIComponent(id)}`;
  const entry = await fetchJson(path);
  const isSolution = entry.kind === "solution";
  $("entry-title").textContent = isSolution ? entry.id : entry.title;
  $("entry-body").replaceChildren(...(isSolution ? describeSolution : describeDocument)(entry));
  $("reuse").hidden = !isSolution;
  $("reuse").onclick = () => {
    $("entry").close();
    $("question").value = entry.question;
    $("question").focus();
  };
  $("remove").onclick = guarded(async () => {
    if (!confirm("Remove this entry, with its text and state?")) return;
    $("entry").close();
    await call(path, { method: "DELETE" });
    await refresh();
  });
  $("entry").showModal();
}

async function addFiles() {
  const files = [...$("files").files];
  $("files").value = "";
  const reports = [];
  const report = (...lines) =>
    Object.assign($("added"), { textContent: lines.join("\n"), hidden: false });
  for (const file of files) {
    report(...reports, `${file.name}: adding…`);
    const query = new URLSearchParams({ name: file.name });
    const added = await fetchJson(`add?${query}`, { method: "POST", body: file }).catch(
      (error) => ({ status: "skipped", reason: error.message }),
    );
    reports.push(`${file.name}: ${[added.status, added.reason].filter(Boolean).join("; ")}`);
    report(...reports);
  }
  await refresh();
}

$("bases").append(
  ...terms(Object.entries(BASES).map(([name, text]) => [setTag(element("span"), name), text])),
);
$("ask").onsubmit = guarded(ask);
$("question").onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  $("ask").requestSubmit();
};
$("sign-in").onsubmit = guarded(() => {
  sessionStorage.setItem("key", $("key").value.trim());
  return refresh();
});
$("more").onclick = guarded(listMore);
$("add").onclick = () => $("files").click();
$("files").onchange = guarded(addFiles);
guarded(refresh)();
