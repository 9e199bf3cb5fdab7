// The page of one case.

const againstName = (against) => (against === "expect" ? "expected" : against || "-");
const section = (title, ...content) => el("section", {}, el("h3", {}, title), content);

function divergenceOf(parting) {
  const title = parting.matters ? "First difference that matters: " : "First difference: ";
  return el("p", {}, el("b", {}, title), el("code", {}, parting.source), ", in ", el("code", {}, parting.function), `: ${parting.subject} is `,
    el("code", {}, parting.got), " here, and ", el("code", {}, parting.reference), ` ${parting.against}`);
}

// Some lines of the project's source. The line of the divergence has both values beneath it.
function sourceLines(excerpt, found) {
  const width = String(excerpt.first + excerpt.lines.length).length;
  const parting = found.divergence;
  const lines = excerpt.lines.map((text, index) => {
    const place = `${excerpt.file}:${excerpt.first + index}`;
    const line = `${String(excerpt.first + index).padStart(width)}  ${text}`;
    const values = place === parting?.source && `${" ".repeat(width)}  ^ ${parting.got} here, ${parting.reference} ${parting.against}\n`;
    return [place === found.source || values ? el("mark", {}, line) : line, "\n", values && el("b", {}, values)];
  });
  return [el("p", { class: "quiet legend" }, el("code", {}, excerpt.file)), el("pre", { class: "source", tabindex: 0 }, lines)];
}

function causeOf(detail) {
  const found = detail.explanation;
  const clues = detail.suspected.map(([label, evidence]) => el("p", {}, el("b", {}, `${sentence(label)}: `), evidence));
  if (!found) {
    const advice = el("p", { class: "quiet" }, "A pattern is only a suspicion. ", el("code", {}, "xrun explain"), " tests it by experiment.");
    return clues.length > 0 && section("Cause", clues, advice);
  }
  const label = (each) => (each.cause === "unknown" ? "cause unknown" : `${each.confidence} ${each.cause}`);
  const place = (each) => each.source && el("p", {}, "In ", el("code", {}, each.source), each.function && [", in ", el("code", {}, each.function)]);
  const trials = (found.trials ?? []).map((each) => [
    each.experiment,
    el(each.outcome === "confirmed" ? "b" : "span", { class: "tight" }, each.outcome.replace("-", " ")),
    each.detail,
  ]);
  return section("Cause",
    el("p", {}, el("b", {}, `${sentence(label(found))}: `), found.evidence),
    place(found),
    found.divergence && divergenceOf(found.divergence),
    (found.excerpts ?? []).map((excerpt) => sourceLines(excerpt, found)),
    (found.also ?? []).map((each) => [el("p", {}, el("b", {}, `Also ${label(each)}: `), each.evidence), place(each)]),
    clues,
    trials.length > 0 && el("details", {},
      el("summary", {}, `What was tried (${plural(trials.length, "experiment")})`),
      table(["Experiment", "Outcome", "Detail"], trials)));
}

function metricsOf(output) {
  const stated = output.tolerance ?? {};
  const text = output.dtype === "text";
  const at = (name) => {
    const index = output.where?.[name];
    return index?.length ? el("span", { class: "number" }, text ? `line ${index[0]}` : `[${index.join(", ")}]`) : "";
  };
  const allowed = (name, prefix = "") => (name in stated ? [prefix, figure(stated[name])] : el("span", { class: "quiet" }, "not stated"));
  const rows = [
    ["Largest absolute error", figure(output.absolute), allowed("atol", stated.atol_per_element ? "per element, up to " : ""), at("max_abs")],
    ["Largest relative error", figure(output.relative), allowed("rtol"), at("max_rel")],
    (!text || "ulp" in stated) && ["Largest distance in ULP", el("span", { class: "number" }, output.ulp ?? "-"), allowed("ulp"), at("max_ulp")],
    output.size > 1 && output.cosine !== null && ["Cosine similarity", figure(output.cosine), allowed("cosine", "at least "), ""],
    output.used > 0 && ["Tolerance used", meter(output), "", ""],
  ];
  const title = output.left_out && `Not counting ${output.left_out}`;
  return output.absolute > 0 && table([title, "Found", "Tolerance", "At"], rows.filter(Boolean));
}

function failingOutput(output) {
  const against = againstName(output.against);
  const shape = output.shape ?? [];
  const kind = output.dtype === "text" || !output.dtype ? "" : `${output.dtype}${shape.length ? `[${shape.join(", ")}]` : ""}, `;
  const saved = [["got", output.got], [against, output.reference]].filter(([, array]) => array);
  return section(["Output ", el("code", {}, output.name), el("span", { class: "quiet" }, ` ${kind}against ${against}`)],
    el("p", {}, sentence(output.problem), ". ", output.advice && `${sentence(output.advice)}.`),
    metricsOf(output),
    el("div", { class: "figures" },
      output.size > 1 && output.heat_map && heatMap(output.heat_map, shape),
      output.size > 1 && output.histogram?.some(Boolean) && histogram(output.histogram)),
    output.worst.length > 0 && (output.dtype === "text" ? textDifferences : worstElements)(output, against),
    saved.length > 0 && el("p", { class: "quiet legend" }, "In the run folder: ",
      saved.map(([label, array], at) => [at > 0 && ", ", `${label} `, el("code", {}, array.file)])));
}

function outputTable(outputs) {
  const rows = outputs.map((each) => [
    el("code", {}, each.name),
    each.dtype === "text" ? "text" : `${count(each.size)} × ${each.dtype}`,
    againstName(each.against),
    each.against ? each.tolerance : "-",
    meter(each),
    each.dtype === "text" || each.ulp === null ? "-" : el("span", { class: "number" }, count(each.ulp)),
    figure(each.absolute),
    figure(each.relative),
    figure(each.cosine),
  ]);
  return table(["Output", "Holds", "Against", "Tolerance", "Used", "ULP", "Absolute", "Relative", "Cosine"], rows);
}

function buildLog(text, file) {
  const lines = (text ?? "This file is missing from the run folder.").split("\n");
  const shown = lines.map((line) => [/\berror\b.*:|undefined reference/i.test(line) ? el("mark", {}, line) : line, "\n"]);
  return section(["Build log ", el("code", { class: "quiet" }, file)], el("pre", { class: "log", tabindex: 0 }, shown));
}

function backtrace(frames) {
  const rows = frames.map((frame, depth) => [
    `#${depth}`,
    el("code", {}, frame.function),
    el("code", {}, [frame.file, frame.line].filter(Boolean).join(":")),
  ]);
  return section("Backtrace", table(["", "Function", "Place"], rows));
}

// Only the first crash of each kind is run under the debugger. `traced` names that one.
function missingBacktrace(traced) {
  const pointer = traced && [
    el("a", { href: caseLink(traced) }, `${caseTitle(traced)} in ${traced.cell}`),
    " ended in the same way, and has one. ",
  ];
  return section("Backtrace",
    el("p", {}, "None was taken for this case. ", pointer, "Running it again, as below, takes one where GDB can follow the program."));
}

function detailOf(run, each) {
  const detail = run.shared(each.detail);
  const facts = [
    ["Known", detail.known],
    ["Assertion", detail.assertion],
    ["FileCheck", detail.check && `${detail.check}; the numbers alone are ${detail.numbers || "not compared"}`],
  ];
  const assertionOnly = detail.assertion && detail.message.endsWith(detail.assertion);
  return [
    el("p", { class: "said" }, assertionOnly ? detail.signal : detail.message),
    facts.map(([label, text]) => text && el("p", {}, el("b", {}, `${label}: `), el("span", { class: label === "Assertion" && "said" }, text))),
    (detail.notes ?? []).map((note) => el("p", {}, sentence(note))),
    causeOf(detail),
    detail.outputs.map((number) => failingOutput(run.shared(number))),
    detail.backtrace ? backtrace(detail.backtrace) : each.status === "crashed" && missingBacktrace(detail.traced),
    detail.printed && section("What it printed", el("pre", { class: "printed", tabindex: 0 }, detail.printed)),
    detail.log && buildLog(run.shared(detail.log_text), detail.log),
    each.outputs.length > detail.outputs.length && section("All outputs", outputTable(each.outputs)),
    each.status !== "error" && reproduce(detail.repro),
  ];
}

function summaryOf(run, each) {
  return [
    el("p", { class: "said" }, each.message),
    each.notes.split("\n").map((note) => el("p", {}, sentence(note))),
    each.outputs.length > 0 && section("Outputs", outputTable(each.outputs)),
    each.rank <= STATUSES.indexOf("known") &&
      el("p", { class: "caveat" }, "This run has too many findings for one page. This one's details are in results.json."),
  ];
}

function casePage(run, query) {
  const same = run.cases.filter((each) => each.name.toWellFormed() === query.get("case") && each.suite === query.get("suite"));
  const each = same.find((other) => other.cell === query.get("cell"));
  if (!each) return [el("h2", { tabindex: -1 }, "This run has no such case"), el("a", { href: "#cases" }, "All cases")];
  const at = run.attention.indexOf(each);
  const step = (label, other) => at >= 0 && other && el("a", { href: caseLink(other) }, label);
  const sibling = (other) => el("a",
    { href: caseLink(other), class: markClass(other), "aria-current": other === each && "page" },
    other.cell, el("small", {}, statusLabel(other), other.bits >= 0 && `, bits ${letter(other.bits)}`));
  return [
    el("div", { class: "steps" },
      el("a", { href: link("cases", { cell: each.cell, row: each.row }) }, `Cases of ${each.row} in ${each.cell}`),
      step("← Previous finding", run.attention[at - 1]),
      step("Next finding →", run.attention[at + 1])),
    el("h2", { tabindex: -1 }, mark(each), " ", caseTitle(each)),
    el("p", { class: "quiet" }, `in ${each.cell}`, run.emulated.has(each.cell) && " (emulated)", each.path && `, by the code path ${each.path}`),
    each.detail >= 0 ? detailOf(run, each) : summaryOf(run, each),
    same.length > 1 && section("In every cell",
      el("div", { class: "siblings" }, same.map(sibling)),
      same.some((other) => other.bits >= 0) && el("p", { class: "quiet legend" }, "Cells with the same letter agree bit for bit.")),
  ];
}
