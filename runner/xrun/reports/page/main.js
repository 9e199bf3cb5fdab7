// Decodes the run's data, and shows the view that the URL names. payload.py writes the tables that are read here.

async function unpack() {
  const text = atob(document.getElementById("data").textContent);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  const data = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
  const output = (number) => {
    const [name, dtype, size, against, tolerance, ulp, abs, rel, used, cosine] = data.outputs[number];
    return { name, dtype, size, against, tolerance: data.tolerances[tolerance], ulp, abs, rel, used, cosine };
  };
  const cases = data.cases.map(([named, cell, state, message, outputs, bits, path, notes, detail]) => {
    const [row, suite, name] = data.names[named];
    const status = data.texts[state];
    const rank = STATUSES.indexOf(status);
    const shares = outputs.map((number) => output(number).used).filter((used) => used !== null);
    return {
      row, suite, name, status, rank, outputs, bits, detail,
      cell: data.cells[cell][0],
      message: data.texts[message],
      path: data.texts[path],
      notes: data.texts[notes],
      used: shares.length ? Math.max(...shares) : null,
      needsAttention: rank <= STATUSES.indexOf("error"),
    };
  });
  const sorted = cases.toSorted((a, b) => a.rank - b.rank || (a.status === "close" ? b.used - a.used : 0));
  return {
    cases,
    sorted,
    attention: sorted.filter((each) => each.needsAttention),
    cells: data.cells.map(([name]) => name),
    emulated: new Set(data.cells.filter(([, emulated]) => emulated).map(([name]) => name)),
    oneSuite: new Set(data.names.map(([, suite]) => suite)).size === 1,
    outputsOf: (each) => each.outputs.map(output),
    shared: (number) => JSON.parse(data.details[number]),
  };
}

const PAGES = new Map([["cases", casesPage], ["case", casePage]]);
const view = document.getElementById("view");
const overview = document.getElementById("overview");
let unpacked;

async function route() {
  const address = location.hash;
  const [, name, query] = address.match(/^#?([^?]*)\??(.*)$/s);
  const page = PAGES.get(name);
  if (!page) {
    const wasHidden = overview.hidden;
    [view.hidden, overview.hidden] = [true, false];
    view.replaceChildren();
    if (wasHidden && name) (document.getElementById(name) ?? document.body).scrollIntoView();
    return;
  }
  const run = await (unpacked ??= unpack());
  if (address !== location.hash) return;
  view.replaceChildren(el("div", {}, page(run, new URLSearchParams(query))));
  [view.hidden, overview.hidden] = [false, true];
  scrollTo(0, 0);
  view.querySelector("h2").focus({ preventScroll: true });
}

addEventListener("hashchange", route);
addEventListener("keydown", async (event) => {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input, select")) return;
  event.preventDefault();
  if (!view.querySelector("input")) {
    history.pushState(null, "", "#cases");
    await route();
  }
  view.querySelector("input")?.focus();
});
route();
