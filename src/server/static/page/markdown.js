// The Markdown that models write, as elements. HTML in it stays text, and an image is only a link,
// so that a reply can neither run code nor make the browser fetch anything.

import { element, table } from "./dom.js";

const DEEPEST = 8;
const ITEM = /^ {0,3}(?:[-*+]|(\d{1,9})[.)]) +/;
const FENCE = /^ *(`{3,}(?=[^`]*$)|~{3,})/;
const HEADING = /^(#{1,6}) +(.*)/;
const QUOTE = /^ {0,3}> ?/;
const RULE = /^ {0,3}([-*_])(?: *\1){2,} *$/;
const UNDER_HEADINGS = /^(?=.*\|)(?=.*-)[ |:-]+$/;
// A lone star counts only around words, since a model's 2*3*4 is arithmetic.
const SPAN = new RegExp(
  [
    /\\(?<escaped>[*_`[\]\\|#])/,
    /(?<ticks>`{1,3})(?<code>.{1,999}?)\k<ticks>/,
    /(?<![\w)])\*\*(?<strong>\S(?:.{0,999}?\S)??)\*\*/,
    /(?<![\w*)])(?<mark>[*_])(?<em>[^\s*_](?:[^*_\n]{0,999}?[^\s*_])??)\k<mark>(?!\w)/,
    /!?\[(?<label>[^\]\n]{0,300})\]\((?<href>https?:\/\/[^\s)]+)\)/,
  ]
    .map((part) => part.source)
    .join("|"),
  "g",
);

function inline(text) {
  const nodes = [];
  let done = 0;
  for (const { 0: whole, index, groups } of text.matchAll(SPAN)) {
    const { escaped, code, strong, em, label, href } = groups;
    nodes.push(
      text.slice(done, index),
      escaped ??
        (code && element("code", {}, code)) ??
        (strong && element("strong", {}, ...inline(strong))) ??
        (em && element("em", {}, ...inline(em))) ??
        element("a", { href, title: href, target: "_blank", rel: "noreferrer" }, label || href),
    );
    done = index + whole.length;
  }
  return [...nodes, text.slice(done)];
}

/** Removes the first lines for which `belongs` holds, and returns them. */
function take(lines, belongs) {
  const end = lines.findIndex((line, i) => !belongs(line, i));
  return lines.splice(0, end < 0 ? lines.length : end);
}

function codeBlock(lines) {
  const [opening, fence] = lines.shift().match(FENCE);
  const indent = new RegExp(`^ {0,${opening.length - fence.length}}`);
  const code = take(lines, (line) => !line.trim().startsWith(fence));
  lines.shift();
  return element("pre", { tabIndex: 0 }, code.map((line) => line.replace(indent, "")).join("\n"));
}

function list(lines, depth) {
  const start = lines[0].match(ITEM)[1];
  const node = start ? element("ol", { start }) : element("ul");
  for (let item; (item = lines[0]?.match(ITEM)) && !item[1] === !start; ) {
    const first = lines.shift().slice(item[0].length);
    const indent = new RegExp(`^ {1,${item[0].length}}`);
    const rest = take(lines, (line) => !line.trim() || line.startsWith("  "));
    const content = [first, ...rest.map((line) => line.replace(indent, ""))];
    node.append(element("li", {}, ...blocks(content, depth + 1)));
  }
  return node;
}

function pipeTable(lines) {
  const rows = take(lines, (line) => line.includes("|")).toSpliced(1, 1);
  const cells = (row) => row.trim().replace(/^\||\|$/g, "").split(/(?<!\\)\|/);
  return table(rows.map((row) => cells(row).map((cell) => inline(cell.trim()))), 1);
}

function block(lines, depth) {
  const startsTable = (i) => lines[i].includes("|") && UNDER_HEADINGS.test(lines[i + 1] ?? "");
  if (FENCE.test(lines[0])) return codeBlock(lines);
  if (HEADING.test(lines[0])) return element("h3", {}, ...inline(lines.shift().match(HEADING)[2]));
  if (RULE.test(lines[0])) return lines.shift(), element("hr");
  if (startsTable(0)) return pipeTable(lines);
  if (depth < DEEPEST && ITEM.test(lines[0])) return list(lines, depth);
  if (depth < DEEPEST && QUOTE.test(lines[0])) {
    const quoted = take(lines, (line) => QUOTE.test(line)).map((line) => line.replace(QUOTE, ""));
    return element("blockquote", {}, ...blocks(quoted, depth + 1));
  }
  const interrupts = (line, i) => startsTable(i) || [FENCE, HEADING, ITEM, QUOTE].some((s) => s.test(line));
  const paragraph = take(lines, (line, i) => i === 0 || (line.trim() && !interrupts(line, i)));
  return element("p", {}, ...inline(paragraph.join("\n")));
}

function blocks(lines, depth) {
  const nodes = [];
  while ((take(lines, (line) => !line.trim()), lines.length > 0)) nodes.push(block(lines, depth));
  return nodes;
}

export const markdown = (text) => blocks(text.split("\n"), 0);
