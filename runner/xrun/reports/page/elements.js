// Building blocks. Text only ever enters the page as text nodes, so nothing that a program printed can be markup.

const UNSAFE = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\u2028\u2029\ud800-\udfff\ufffe\uffff]/gu;
const FINDINGS = ["differs", "crashed", "failed", "timeout", "unbuilt"];
const STATUSES = [...FINDINGS, "error", "known", "close", "identical", "passed", "reference", "skipped"];

function visible(text) {
  return String(text).replace(UNSAFE, (found) => {
    const code = found.charCodeAt(0).toString(16);
    return code.length > 2 ? `\\u${code}` : `\\x${code.padStart(2, "0")}`;
  });
}

function populate(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value !== false) node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) {
    if (child || child === 0) node.append(child instanceof Node ? child : visible(child));
  }
  return node;
}

const el = (tag, attributes = {}, ...children) => populate(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  populate(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const scrolling = (...children) => el("div", { class: "scroll" }, children);
const count = (number) => number.toLocaleString("en");
const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
const letter = (number) => String.fromCharCode(65 + (number % 26)) + (number >= 26 ? Math.floor(number / 26) : "");
const group = (number) => number >= 0 && el("b", { class: `group group-${letter(number)}` }, letter(number));

function head(...titles) {
  return el("thead", {}, el("tr", {}, titles.map((title) => el("th", { scope: "col" }, title))));
}

function table(titles, rows) {
  const body = rows.map((row) => el("tr", {}, row.map((content) => el("td", {}, content))));
  return scrolling(el("table", { class: "list" }, head(...titles), el("tbody", {}, body)));
}

// Values arrive rounded, each to enough digits to tell it from its bound. Rounding them again would undo that.
function figure(value) {
  if (value === null || value === undefined) return "-";
  const size = Math.abs(value);
  return el("span", { class: "number" }, size && (size < 1e-3 || size >= 1e6) ? value.toExponential() : String(value));
}

// The share of its tolerance that an output uses. One that fails in a way that the share does not measure has none.
function meter({ used, fails, left_out: leftOut }) {
  if (used > 1) return el("span", { class: "fails tight" }, figure(used), " times");
  if (fails) return el("span", { class: "fails tight" }, leftOut || "fails");
  if (used === null) return "";
  let text = `${Math.round(100 * used)}%`;
  if (used > 0 && used < 0.01) text = "<1%";
  if (used > 0.99 && used < 1) text = ">99%";
  return el("span", { class: "meter", style: `--used: ${100 * used}%` }, text);
}

function tone(status) {
  if (FINDINGS.includes(status)) return "bad";
  return { error: "warn", close: "good", identical: "good", passed: "good" }[status] ?? "quiet";
}

const statusLabel = (each) => (each.known ? `known (${each.status})` : each.status);
const markClass = (each) => (each.known ? "mark warn known" : `mark ${tone(each.status)} ${each.status}`);
const mark = (each) => el("span", { class: markClass(each) }, statusLabel(each));

function link(view, filters) {
  const query = new URLSearchParams(Object.entries(filters).filter(([, value]) => value));
  return `#${view}?${query.toString().replaceAll("%2F", "/")}`;
}

const caseLink = (each) => link("case", { cell: each.cell, suite: each.suite, case: each.name });
const caseTitle = (each) => (each.name === "(all)" ? each.suite : `${each.suite}: ${each.name}`);
