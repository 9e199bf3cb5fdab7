// The pictures of one output: its worst elements bit by bit, its ULP histogram and its heat map.

const MANTISSA_BITS = {
  float8_e4m3fn: 3, float8_e5m2: 2, bfloat16: 7, float16: 10, float32: 23, float64: 52, complex64: 23, complex128: 52,
};

const binary = (hex) => [...hex].map((digit) => parseInt(digit, 16).toString(2).padStart(4, "0")).join("");

function bitFields(dtype, width) {
  const mantissa = MANTISSA_BITS[dtype];
  if (!mantissa) return Array.from({ length: width / 8 }, (_, byte) => ["byte", 8 * byte, 8 * byte + 8]);
  return [["sign", 0, 1], ["exponent", 1, width - mantissa], ["mantissa", width - mantissa, width]];
}

// A complex number has a line for each of its parts.
function bits(dtype, hex = "", otherHex = "") {
  return hex.split(" ").filter(Boolean).map((part, number) => {
    const own = binary(part);
    const other = binary(otherHex.split(" ")[number] || part);
    const digits = [...own].map((digit, at) => (digit === other[at] ? digit : el("b", {}, digit)));
    const fields = bitFields(dtype, own.length);
    return el("div", { class: "bits" }, fields.map(([name, from, to]) => el("span", { class: name }, digits.slice(from, to))));
  });
}

function worstElements(output, against) {
  const key = MANTISSA_BITS[output.dtype]
    ? el("span", { class: "bits" }, ["sign", "exponent", "mantissa"].map((name) => el("span", { class: name }, name)))
    : "Bits";
  const side = (label, value, own, other) => [
    el("td", { class: "quiet tight" }, label),
    el("td", { class: "number" }, value),
    el("td", { class: "number" }, own),
    el("td", {}, bits(output.dtype, own, other)),
  ];
  const bodies = output.worst.map((each) => {
    const both = (text) => el("th", { class: "number", rowspan: 2, scope: "rowgroup" }, text);
    return el("tbody", {},
      el("tr", {}, both(`[${each.index.join(", ")}]`), both(each.ulp ?? "-"), side("got", each.got, each.got_bits, each.reference_bits)),
      el("tr", {}, side(against, each.reference, each.reference_bits, each.got_bits)));
  });
  return [
    el("h4", {}, "Worst elements ", el("span", { class: "quiet" }, "(bits that differ are underlined)")),
    scrolling(el("table", { class: "list elements" }, head("Index", "ULP", "", "Value", "Hex", key), bodies)),
  ];
}

function textDifferences(output, against) {
  const number = (text) => el("span", { class: "number" }, text);
  const rows = output.worst.map((each) => [each.index.join(":"), number(each.got), number(each.reference)]);
  const width = Math.max(3, against.length);
  const marked = (line, other) => {
    const words = (other ?? "").split(/([\s=,]+)/);
    return (line ?? "(no such line)").split(/([\s=,]+)/).map((word, at) => (word === words[at] ? word : el("mark", {}, word)));
  };
  const lines = output.lines.map(([at, got, expected], index) => [
    index > 0 && "\n",
    el("span", { class: "quiet" }, `line ${at}\n${"got".padEnd(width)}  `), marked(got, expected), "\n",
    el("span", { class: "quiet" }, `${against.padEnd(width)}  `), marked(expected, got), "\n",
  ]);
  return [el("h4", {}, "First differences"), lines.length ? el("pre", { class: "lines" }, lines) : table(["Line:column", "Got", against], rows)];
}

const superscript = (number) => [...String(number)].map((digit) => "⁰¹²³⁴⁵⁶⁷⁸⁹"[digit]).join("");

function histogram(counts) {
  const label = (bin) => {
    if (bin < 2) return String(bin);
    return bin < 11 ? `${2 ** (bin - 1)} to ${count(2 ** bin - 1)}` : `2${superscript(bin - 1)} to 2${superscript(bin)}`;
  };
  const most = Math.max(...counts);
  const rows = counts.map((pairs, bin) => pairs > 0 && el("tr", {},
    el("td", { class: "quiet" }, label(bin)),
    el("td", {}, count(pairs)),
    el("td", {}, el("div", { style: `width: ${(100 * pairs) / most}%` }))));
  return el("figure", { class: "histogram" },
    el("h4", {}, "Distance in ULP"),
    el("table", {}, el("tbody", {}, rows)),
    el("figcaption", {}, "Elements by their distance from the reference, NaN and infinity aside."));
}

const span = (from, to) => (to - from > 1 ? `${count(from)} to ${count(to - 1)}` : count(from));

function heatMap(map, shape) {
  const rows = map.counts.length;
  const columns = map.counts[0].length;
  const [left, top, flat] = [map.height > 1 ? 48 : 2, 18, map.height === 1];
  const width = Math.min(flat ? 440 : 380, columns * 28);
  const height = Math.min(260, rows * (flat ? 28 : 20));
  const [across, down] = [width / map.width, height / map.height];
  const hot = { rows: [], columns: [] };
  const tiles = map.counts.map((row, r) => row.map((wrong, c) => {
    if (!wrong) return null;
    const [y, x] = [r * map.tile_height, c * map.tile_width];
    const [bottom, right] = [Math.min(y + map.tile_height, map.height), Math.min(x + map.tile_width, map.width)];
    const size = (bottom - y) * (right - x);
    hot.rows.push(y, bottom);
    hot.columns.push(x, right);
    // The last tile may be very thin, yet it is often the one that matters, so tiles have a minimum size.
    const [w, h] = [Math.max(3, (right - x) * across), Math.max(3, (bottom - y) * down)];
    const place = { x: left + Math.min(x * across, width - w), y: top + Math.min(y * down, height - h), width: w, height: h };
    const where = flat ? `elements ${span(x, right)}` : `rows ${span(y, bottom)}, columns ${span(x, right)}`;
    return svg("rect", { class: "hot", ...place, opacity: 0.45 + (0.55 * wrong) / size },
      svg("title", {}, `${where}: ${count(wrong)} of ${count(size)} differ`));
  }));
  const range = (edges) => span(Math.min(...edges), Math.max(...edges));
  const extent = flat ? `elements ${range(hot.columns)}` : `rows ${range(hot.rows)} and columns ${range(hot.columns)}`;
  const text = (x, y, anchor, value) => svg("text", { x, y, "text-anchor": anchor }, count(value));
  const [outer, tall] = [left + width + 2, top + height + 2];
  return el("figure", { class: "heat" },
    el("h4", {}, "Where the errors lie"),
    svg("svg", { width: outer, height: tall, viewBox: `0 0 ${outer} ${tall}`, role: "img", "aria-label": `Errors within ${extent}` },
      svg("rect", { class: "ground", x: left, y: top, width, height }),
      tiles,
      text(left, top - 5, "start", 0),
      map.width > 1 && text(left + width, top - 5, "end", map.width - 1),
      !flat && [text(left - 5, top + 10, "end", 0), text(left - 5, top + height, "end", map.height - 1)]),
    el("figcaption", {},
      `All lie within ${extent}.`,
      map.tile_height * map.tile_width > 1 && ` A tile is ${flat ? "" : `${map.tile_height} × `}${map.tile_width} elements; the fainter, the fewer errors.`,
      shape.length > 2 && ` The leading axes of ${shape.join(" × ")} are stacked as rows.`));
}
