// Connects the page's controls to the modules in page/.

import { dropTurnsFrom, loadConversations, open, send, stop } from "./page/chat.js";
import { $, guarded, showView, tag, terms } from "./page/dom.js";
import { addFiles, listFrom, search, showChanges } from "./page/library.js";
import { refreshReview } from "./page/review.js";
import { refreshStatus } from "./page/status.js";
import { BASES } from "./page/turn.js";

const start = guarded(async () => {
  loadConversations(await refreshStatus());
  await Promise.all([search(), refreshReview()]);
});

$("bases").append(...terms(Object.entries(BASES).map(([name, text]) => [tag(name), text])));
for (const view of $("views").children) {
  view.onclick = guarded(() => showView(view.value) === "review" && refreshReview());
}
document.addEventListener("changed", guarded(refreshReview));
$("who").onclick = () => {
  sessionStorage.clear();
  location.reload();
};
$("sign-in").onsubmit = (event) => {
  sessionStorage.setItem("key", $("key").value.trim());
  started = start(event);
};

$("new").onclick = () => open([]);
// Loading opens the last conversation, which would end a reply that had begun.
$("ask").onsubmit = guarded(() => started.then(send));
$("stop").onclick = stop;
document.onkeydown = (event) => void (event.key === "Escape" && !$("entry").open && stop());
$("question").onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  $("ask").requestSubmit();
};

$("entry").addEventListener("removed", ({ detail: id }) => dropTurnsFrom(id));
$("search").onsubmit = guarded(search);
$("query").oninput = guarded(() => $("query").value || search());
$("more").onclick = guarded(() => listFrom($("entries").children.length));
$("changes").onclick = guarded(showChanges);
$("add").onclick = () => $("files").click();
$("files").onchange = guarded(() => addFiles([...$("files").files]).finally(() => ($("files").value = "")));

const hasFiles = (event) => event.dataTransfer.types.includes("Files");
document.ondragover = (event) => {
  if (!hasFiles(event)) return;
  event.preventDefault();
  document.body.classList.add("dropping");
};
document.ondragleave = () => document.body.classList.remove("dropping");
document.ondrop = (event) => {
  document.body.classList.remove("dropping");
  if (hasFiles(event)) guarded(() => addFiles([...event.dataTransfer.files]))(event);
};

let started = start();
