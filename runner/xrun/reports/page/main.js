// Shows the view that the URL names, and puts a view back as it was left when Back or Forward returns to it.

const PAGES = new Map([["cases", casesPage], ["case", casePage]]);
const MOST_VISITS = 50;
const view = document.getElementById("view");
const overview = document.getElementById("overview");
// By the id in a history entry's state: the view's elements, its scroll positions and its focus.
const visits = new Map();
let shownVisit = null;
let unpacked;

function leave(focus = document.activeElement) {
  if (shownVisit === null) return;
  const scrollers = [...(view.hidden ? overview : view).querySelectorAll(".scroll")];
  visits.delete(shownVisit);
  visits.set(shownVisit, { content: view.firstChild, top: scrollY, lefts: scrollers.map((each) => [each, each.scrollLeft]), focus });
  if (visits.size > MOST_VISITS) visits.delete(visits.keys().next().value);
  shownVisit = null;
}

// Without content, the first page is shown.
function display(content) {
  view.replaceChildren(...(content ? [content] : []));
  [view.hidden, overview.hidden] = [!content, Boolean(content)];
  fitMatrices();
}

function restore({ content, top, lefts, focus }) {
  display(content);
  focus?.focus({ preventScroll: true });
  for (const [scroller, left] of lefts) scroller.scrollLeft = left;
  scrollTo(0, top);
}

function startAt(target) {
  target.tabIndex = -1;
  target.focus({ preventScroll: true });
}

async function route() {
  if (!history.state) history.replaceState({ visit: Math.random() }, "");
  const { visit } = history.state;
  const [, name, query] = location.hash.match(/^#?([^?]*)\??(.*)$/s);
  const page = PAGES.get(name);
  if (visits.has(visit)) {
    restore(visits.get(visit));
  } else if (page) {
    const run = await (unpacked ??= unpack());
    if (visit !== history.state?.visit) return;
    display(el("div", {}, page(run, new URLSearchParams(query))));
    scrollTo(0, 0);
    startAt(view.querySelector("h2"));
  } else {
    display(null);
    if (name) {
      const target = document.getElementById(name) ?? document.body;
      target.scrollIntoView();
      startAt(target);
    }
  }
  shownVisit = visit;
  history.scrollRestoration = "manual";
}

function go(address, focus) {
  leave(focus);
  history[address === location.hash ? "replaceState" : "pushState"](null, "", address);
  return route();
}

// Links are followed here and not by the browser, which would scroll before the place could be remembered.
addEventListener("click", (event) => {
  const anchor = event.target.closest("a[href^='#']");
  if (!anchor || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  go(anchor.hash, anchor);
});
addEventListener("popstate", () => {
  leave();
  route();
});
// The visits do not survive a reload, so there the browser restores the scroll position.
addEventListener("pagehide", () => (history.scrollRestoration = "auto"));
addEventListener("keydown", async (event) => {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input, select")) return;
  event.preventDefault();
  const search = () => view.querySelector("input[type=search]");
  if (!search()) await go("#cases");
  search()?.focus();
});
route();
