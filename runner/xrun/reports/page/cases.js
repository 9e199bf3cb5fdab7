// The list of cases. Its filters are kept in the URL, so that a link can select them.

const PAGE = 200;

const wordsOf = (text) => text.toLowerCase().split(/\s+/).filter(Boolean);
const shownText = (each) => `${statusLabel(each)} ${caseTitle(each)} ${each.name} ${each.cell} ${each.message || each.notes}`.toLowerCase();

// What the search also looks through: a case's code path, notes, causes, known reason and backtrace.
const furtherText = (each) => `${each.path && `code path: ${each.path}`}\n${each.notes}\n${each.searchable}`;

function hasStatus(each, status) {
  if (status === "attention") return each.needsAttention;
  return status === "known" ? each.known : each.status === status;
}

function matching(run, { q, cell, row, status, finding }) {
  const words = wordsOf(q);
  const hasWords = (each) => {
    const text = `${shownText(each)}\n${furtherText(each).toLowerCase()}`;
    return words.every((word) => text.includes(word));
  };
  return run.sorted.filter((each) =>
    (!finding || each.finding === Number(finding)) && (!cell || each.cell === cell) && (!row || each.row === row) &&
    (!status || hasStatus(each, status)) && (!words.length || hasWords(each)));
}

// For the words that a case's row does not show, the lines in which the search found them.
function matchedLines(each, words) {
  const lines = furtherText(each).split("\n");
  const unseen = words.filter((word) => !shownText(each).includes(word));
  return [...new Set(unseen.map((word) => lines.find((line) => line.toLowerCase().includes(word))))];
}

function caseRow(run, each, words) {
  return el("tr", {},
    el("td", {}, mark(each)),
    el("td", {}, el("a", { href: caseLink(each) }, run.oneSuite && each.name !== "(all)" ? each.name : caseTitle(each))),
    el("td", {}, each.cell),
    el("td", {}, meter(each.worstOutput)),
    el("td", {}, group(each.bits)),
    el("td", { class: "said" }, each.message || each.notes, matchedLines(each, words).map((line) => el("div", { class: "quiet" }, line))));
}

// The filter for the cases of one card under Findings. It is a check box, so that it can be seen and turned off.
function findingFilter(run, finding) {
  const cases = run.cases.filter((each) => each.finding === Number(finding));
  const distinct = (key) => new Set(cases.map((each) => each[key])).size;
  const extent = `${plural(distinct("name"), "case")} in ${plural(distinct("cell"), "cell")}`;
  return el("label", { class: "check" },
    el("input", { type: "checkbox", name: "finding", value: finding, checked: true }), `Only this finding: ${extent}`);
}

function casesPage(run, query) {
  const body = el("tbody");
  const total = el("p", { class: "quiet", role: "status" });
  const more = el("button", { class: "more", type: "button", click: () => extend(true) });
  let [found, words] = [[], []];

  function extend(focus) {
    const rows = found.slice(body.rows.length, body.rows.length + PAGE).map((each) => caseRow(run, each, words));
    body.append(...rows);
    more.hidden = body.rows.length === found.length;
    more.textContent = `Show more (${count(found.length - body.rows.length)} left)`;
    if (focus) rows[0].querySelector("a").focus();
  }

  function update() {
    const filters = Object.fromEntries(new FormData(form));
    [found, words] = [matching(run, filters), wordsOf(filters.q)];
    total.textContent = found.length
      ? `${count(found.length)} of ${plural(run.cases.length, "case")}, the worst first. Cells with the same letter agree bit for bit on a case.`
      : "No case matches.";
    body.replaceChildren();
    extend(false);
    history.replaceState(history.state, "", link("cases", filters));
  }

  function choice(label, name, values, titles = {}) {
    const options = [...new Set(["", ...values, query.get(name) ?? ""])].map((value) =>
      el("option", { value, selected: value === query.get(name) }, titles[value] ?? (value || "all")));
    return el("label", {}, label, el("select", { name }, options));
  }

  const present = new Set(run.cases.flatMap((each) => (each.known ? [each.status, "known"] : each.status)));
  const form = el("form", { role: "search", input: update, submit: (event) => event.preventDefault() },
    el("label", {}, "Search (press /)", el("input", { type: "search", name: "q", value: query.get("q") ?? "", autocomplete: "off" })),
    choice("Cell", "cell", run.cells),
    choice("Suite or kernel", "row", new Set(run.cases.map((each) => each.row))),
    choice("Status", "status", ["attention", ...STATUSES.filter((status) => present.has(status))], { attention: "findings and errors" }),
    query.get("finding") && findingFilter(run, query.get("finding")));
  update();
  return [
    el("h2", { tabindex: -1 }, "Cases"),
    form,
    total,
    scrolling(el("table", { id: "rows", class: "list" }, head("Status", "Case", "Cell", "Tolerance used", "Bits", "Message"), body)),
    more,
  ];
}
