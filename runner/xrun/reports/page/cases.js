// The list of cases. Its filters are kept in the URL, so that a link can select them.

const PAGE = 200;

function matching(run, { q = "", cell, row, status }) {
  const words = q.toLowerCase().split(/\s+/).filter(Boolean);
  const wanted = (each) => !status || (status === "attention" ? each.needsAttention : each.status === status);
  const hasWords = (each) => {
    const text = `${each.suite} ${each.name} ${each.cell} ${each.message}`.toLowerCase();
    return words.every((word) => text.includes(word));
  };
  return run.sorted.filter((each) =>
    (!cell || each.cell === cell) && (!row || each.row === row) && wanted(each) && (!words.length || hasWords(each)));
}

function caseRow(run, each) {
  return el("tr", {},
    el("td", {}, mark(each.status)),
    el("td", {}, el("a", { href: caseLink(each) }, run.oneSuite && each.name !== "(all)" ? each.name : caseTitle(each))),
    el("td", { class: "tight" }, each.cell),
    el("td", {}, meter(each.used)),
    el("td", {}, group(each.bits)),
    el("td", { class: "said" }, each.message));
}

function casesPage(run, query) {
  const body = el("tbody");
  const total = el("p", { class: "quiet", role: "status" });
  const more = el("button", { class: "more", type: "button", click: () => extend(true) });
  let found = [];

  function extend(focus) {
    const rows = found.slice(body.rows.length, body.rows.length + PAGE).map((each) => caseRow(run, each));
    body.append(...rows);
    more.hidden = body.rows.length === found.length;
    more.textContent = `Show more (${count(found.length - body.rows.length)} left)`;
    if (focus) rows[0].querySelector("a").focus();
  }

  function update() {
    const filters = Object.fromEntries(new FormData(form));
    found = matching(run, filters);
    total.textContent = found.length
      ? `${count(found.length)} of ${plural(run.cases.length, "case")}, the worst first. Cells with the same letter agree bit for bit on a case.`
      : "No case matches.";
    body.replaceChildren();
    extend(false);
    history.replaceState(null, "", link("cases", filters));
  }

  function choice(label, name, values, titles = {}) {
    const options = [...new Set(["", ...values, query.get(name) ?? ""])].map((value) =>
      el("option", { value, selected: value === query.get(name) }, titles[value] ?? (value || "all")));
    return el("label", {}, label, el("select", { name }, options));
  }

  const present = new Set(run.cases.map((each) => each.status));
  const form = el("form", { role: "search", input: update, submit: (event) => event.preventDefault() },
    el("label", {}, "Search (press /)", el("input", { type: "search", name: "q", value: query.get("q") ?? "", autocomplete: "off" })),
    choice("Cell", "cell", run.cells),
    choice("Suite or kernel", "row", new Set(run.cases.map((each) => each.row))),
    choice("Status", "status", ["attention", ...STATUSES.filter((status) => present.has(status))], { attention: "findings and errors" }));
  update();
  return [
    el("h2", { tabindex: -1 }, "Cases"),
    form,
    total,
    scrolling(el("table", { id: "rows", class: "list" }, head("Status", "Case", "Cell", "Tolerance used", "Bits", "Message"), body)),
    more,
  ];
}
