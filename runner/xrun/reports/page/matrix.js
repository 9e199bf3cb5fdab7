// The tables that have a column for each cell. They can be wider and taller than the window, so this keeps their
// headings in view, says which cells lie out of view, and moves the focus by arrow keys.

const box = (element) => element.getBoundingClientRect();

class Matrix {
  constructor(table) {
    this.table = table;
    this.scroller = table.parentElement;
    this.frame = this.scroller.parentElement;
    [this.corner, ...this.targets] = table.rows[0].cells;
    this.columns = [...table.rows[1].cells].slice(1);
    this.back = el("button", { type: "button", click: () => this.turn(-1) });
    this.onward = el("button", { type: "button", click: () => this.turn(1) });
    this.range = el("span", { class: "quiet" });
    this.pager = el("div", { class: "pager", hidden: true }, this.back, this.range, this.onward);
    this.frame.prepend(this.pager);
    // The table is one stop for the Tab key, since it can have over a thousand links.
    for (const each of table.querySelectorAll("a")) each.tabIndex = -1;
    this.setTabStop(table.querySelector("td a") ?? table.querySelector("a"));
    this.scroller.addEventListener("scroll", () => this.describeView());
    table.addEventListener("keydown", (event) => this.onKey(event));
    table.addEventListener("focusin", ({ target }) => {
      this.setTabStop(target);
      // Scrolling under a mouse button that is down would lose the click.
      if (target.matches(":focus-visible")) this.reveal(target);
    });
  }

  get overflows() {
    return this.scroller.scrollWidth > this.scroller.clientWidth + 1;
  }

  // The left and right edges of the part in which columns can be seen.
  get edges() {
    return [box(this.corner).right, box(this.scroller).right];
  }

  measure() {
    const names = box(this.corner).width;
    this.frame.style.setProperty("--names", `${names}px`);
    this.frame.style.setProperty("--room", `${this.scroller.clientWidth - names}px`);
  }

  // The columns that are cut off or hidden, on the left and on the right.
  outOfView() {
    const [left, right] = this.edges;
    return [this.columns.filter((each) => box(each).left < left - 2), this.columns.filter((each) => box(each).right > right + 2)];
  }

  describeView() {
    const [before, after] = this.outOfView();
    const label = (button, columns, text) => {
      const failing = columns.filter((each) => each.matches(".failing")).length;
      button.replaceChildren(text, failing ? el("span", { class: "fails" }, `${failing} failing`) : "");
      button.ariaDisabled = String(!columns.length);
    };
    const more = (columns) => (columns.length ? `${columns.length} more` : "no more");
    label(this.back, before, `← ${more(before)} `);
    label(this.onward, after, `${more(after)} → `);
    const first = Math.min(before.length + 1, this.columns.length);
    const last = this.columns.length - after.length;
    this.range.textContent = `${last > first ? `Cells ${first} to ${last}` : `Cell ${first}`} of ${this.columns.length}`;
    this.frame.classList.toggle("more-left", before.length > 0);
    this.frame.classList.toggle("more-right", after.length > 0);
    const leftmost = this.targets.find((each) => box(each).right > this.edges[0] + 16);
    for (const each of this.targets) each.classList.toggle("leftmost", each === leftmost);
  }

  // Scrolls by one screen, so that the first column that was cut off on that side is whole.
  turn(direction) {
    const [[left, right], [before, after]] = [this.edges, this.outOfView()];
    const next = direction > 0 ? after[0] : before.at(-1);
    if (!next) return;
    const distance = direction > 0 ? box(next).left - left : box(next).right - right;
    // A column that is wider than the screen takes more than one turn.
    this.scroller.scrollLeft += distance * direction > 2 ? distance : direction * (right - left);
  }

  // The height of the bars that stay at the top of the window.
  get ceiling() {
    return box(document.querySelector("nav")).height + this.pager.offsetHeight;
  }

  // `position: sticky` cannot do this, since it would stick to the box that scrolls sideways and not to the window.
  placeHeadings() {
    const { top, height } = box(this.table);
    // The headings reach one pixel under the bars, so that rounding leaves no gap for the rows to show through.
    const shift = Math.min(Math.floor(this.ceiling - top) - 1, height - this.table.tHead.offsetHeight);
    this.table.tHead.style.translate = `0 ${Math.max(0, shift)}px`;
  }

  reveal(anchor) {
    const cell = anchor.closest("td, th");
    const beyond = (start, end, from, to) => (start < from ? start - from : Math.max(0, Math.min(end - to, start - from)));
    const { left, right, top, bottom } = box(cell);
    if (cell.cellIndex > 0) this.scroller.scrollLeft += beyond(left, right, ...this.edges);
    const headings = cell.closest("thead") ? 0 : this.table.tHead.offsetHeight;
    scrollBy(0, beyond(top, bottom, this.ceiling + headings, innerHeight));
    this.placeHeadings();
  }

  setTabStop(anchor) {
    if (this.tabStop) this.tabStop.tabIndex = -1;
    this.tabStop = anchor;
    if (anchor) anchor.tabIndex = 0;
  }

  onKey(event) {
    if (event.altKey || event.ctrlKey || event.metaKey || event.shiftKey) return;
    const cell = event.target.closest("td, th");
    const linksOf = (cells) => cells.map((each) => each?.querySelector("a")).filter(Boolean);
    const row = linksOf([...cell.parentElement.cells]);
    const column = linksOf([...this.table.rows].map((each) => each.cells[cell.cellIndex]));
    const step = (links, by) => links[links.indexOf(event.target) + by] ?? event.target;
    const next = {
      ArrowLeft: step(row, -1), ArrowRight: step(row, 1), Home: row[0], End: row.at(-1),
      ArrowUp: step(column, -1), ArrowDown: step(column, 1),
    }[event.key];
    if (!next) return;
    event.preventDefault();
    next.focus({ preventScroll: true });
    this.reveal(next);
  }
}

const matrices = [...document.querySelectorAll(".matrix")].map((table) => new Matrix(table));
let fittedWidth = 0;

// A table that does not fit first gets the window's whole width, then narrower columns, and then a pager.
function fitMatrices() {
  if (document.getElementById("overview").hidden || fittedWidth === innerWidth) return;
  fittedWidth = innerWidth;
  document.body.classList.remove("wide");
  for (const each of matrices) each.table.classList.remove("compact");
  for (const each of matrices) each.measure();
  document.body.classList.toggle("wide", matrices.some((each) => each.overflows));
  for (const each of matrices) {
    each.table.classList.toggle("compact", each.overflows);
    each.measure();
    each.pager.hidden = !each.overflows;
    each.describeView();
    each.placeHeadings();
  }
}

addEventListener("resize", fitMatrices);
addEventListener("scroll", () => matrices.forEach((each) => each.placeHeadings()));
