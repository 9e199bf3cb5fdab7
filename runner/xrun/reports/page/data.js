// Decodes the run's data. payload.py writes the tables that are read here.

const NO_OUTPUT = { used: null, fails: false };

// An output that fails without a share of its tolerance, as by a NaN, is worse than any that has one.
const severity = (output) => output.used ?? (output.fails ? Infinity : -1);

async function unpack() {
  const text = atob(document.getElementById("data").textContent);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  const data = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
  const allOutputs = data.outputs.map(([name, dtype, size, against, tolerance, ulp, absolute, relative, used, cosine, fails, left_out]) =>
    ({ name, dtype, size, against, tolerance: data.tolerances[tolerance], ulp, absolute, relative, used, cosine, fails, left_out }));
  const cases = data.cases.map(([named, cell, state, known, message, numbers, bits, path, notes, searchable, finding, detail]) => {
    const [row, suite, name] = data.names[named];
    const status = data.texts[state];
    const rank = STATUSES.indexOf(known ? "known" : status);
    const outputs = numbers.map((number) => allOutputs[number]);
    return {
      row, suite, name, status, rank, outputs, bits, finding, detail,
      known: Boolean(known),
      cell: data.cells[cell][0],
      message: data.texts[message],
      path: data.texts[path],
      notes: data.texts[notes],
      searchable: data.texts[searchable],
      worstOutput: outputs.reduce((worst, each) => (severity(each) > severity(worst) ? each : worst), NO_OUTPUT),
      needsAttention: rank <= STATUSES.indexOf("error"),
    };
  });
  const sorted = cases.toSorted((a, b) => a.rank - b.rank || (a.status === "close" ? b.worstOutput.used - a.worstOutput.used : 0));
  return {
    cases,
    sorted,
    attention: sorted.filter((each) => each.needsAttention),
    cells: data.cells.map(([name]) => name),
    emulated: new Set(data.cells.filter(([, emulated]) => emulated).map(([name]) => name)),
    oneSuite: new Set(data.names.map(([, suite]) => suite)).size === 1,
    shared: (number) => JSON.parse(data.details[number]),
  };
}
