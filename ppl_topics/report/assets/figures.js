// Figures as SVG that needs no style sheet, so the same drawing serves the page, a file and print.
const FONT = 'Helvetica, Arial, "Liberation Sans", sans-serif',
  PAPER_INK = "#1c2128";
const ruler = document.createElement("canvas").getContext("2d");

function textWidth(text, size, weight = 400) {
  ruler.font = `${weight} ${size}px ${FONT}`;
  return ruler.measureText(text).width;
}

function wrapped(text, width, size, weight) {
  const pieces = text
    .split(/(?<= )/)
    .flatMap((word) => (textWidth(word, size, weight) > width ? [...word] : word));
  const rows = [""];
  for (const piece of pieces) {
    if (rows.at(-1) && textWidth((rows.at(-1) + piece).trimEnd(), size, weight) > width)
      rows.push("");
    rows[rows.length - 1] += piece;
  }
  return rows;
}

const label = (x, y, text, size = 12, more = {}) =>
  svg("text", { x, y, "font-size": size, fill: "currentColor", ...more }, text);
const moved = (x, y, ...parts) => svg("g", { transform: `translate(${x} ${y})` }, parts);
const rule = (x1, y1, x2, y2) =>
  svg("line", { x1, y1, x2, y2, stroke: "currentColor", opacity: 0.16 });

// The parts of a figure are { node, height }, drawn from the origin.
function paragraph(text, width, size, more = {}) {
  const rows = wrapped(text, width, size, more["font-weight"]),
    step = 1.3 * size;
  return {
    node: svg(
      "g",
      {},
      rows.map((row, i) => label(0, size + i * step, row, size, more)),
    ),
    height: rows.length * step,
  };
}

function stacked(parts, gap = 0) {
  let top = 0;
  const nodes = parts.map(({ node, height }) =>
    moved(0, (top += height + gap) - height - gap, node),
  );
  return { node: svg("g", {}, nodes), height: Math.max(0, top - gap) };
}

function beside(parts, step) {
  return {
    node: svg(
      "g",
      {},
      parts.map(({ node }, i) => moved(i * step, 0, node)),
    ),
    height: largest(parts.map(({ height }) => height)),
  };
}

const inRuns = (items, size) =>
  Array.from({ length: Math.ceil(items.length / size) }, (_, i) =>
    items.slice(i * size, i * size + size),
  );

const chipWidth = (topic) => Math.max(20, 7 * String(topic.number).length + 6);
const chipShape = (topic) => [
  svg("rect", { width: chipWidth(topic), height: 18, rx: 5, fill: topic.colour }),
  label(chipWidth(topic) / 2, 13, String(topic.number), 11, {
    fill: topic.ink,
    "text-anchor": "middle",
    "font-weight": 700,
  }),
];

function topicKey(topic, width) {
  const name = paragraph(topic.name, width - chipWidth(topic) - 10, 12);
  return {
    node: svg("g", {}, chipShape(topic), moved(chipWidth(topic) + 6, 1, name.node)),
    height: Math.max(18, name.height + 2),
  };
}

function legend(shownTopics, width, columns) {
  const keys = shownTopics.map((topic) => topicKey(topic, width / columns - 10));
  return beside(
    inRuns(keys, Math.ceil(keys.length / columns) || 1).map((column) => stacked(column, 4)),
    width / columns,
  );
}

// An axis's title, centred on this point.
const axisTitle = (x, y, text, angle = 0) =>
  label(0, 0, text, 11, {
    "text-anchor": "middle",
    transform: `translate(${x} ${y}) rotate(${angle})`,
  });

// A whole figure, on white, with its title above and its caption below.
function sheet(title, caption, width, ...parts) {
  const all = stacked(
    [
      paragraph(title, width, 16, { "font-weight": 700 }),
      ...parts,
      paragraph(caption, width, 11, { opacity: 0.75 }),
    ],
    12,
  );
  const size = { width: Math.ceil(width + 32), height: Math.ceil(all.height + 32) };
  return svg(
    "svg",
    {
      ...size,
      viewBox: `0 0 ${size.width} ${size.height}`,
      "font-family": FONT,
      color: PAPER_INK,
      role: "img",
      "aria-label": title,
    },
    svg("rect", { ...size, fill: "#fff" }),
    moved(16, 16, all.node),
  );
}

// Rows of [a part that names it, value, colour].
function bars(rows, left, width, written, title) {
  const longest = largest(rows.map(([, value]) => value)) || 1;
  const drawn = rows.map(([name, value, fill]) => {
    const length = ((width - left - 50) * value) / longest;
    const node = svg(
      "g",
      {},
      name.node,
      svg("rect", { x: left, y: 2, width: length, height: 14, fill }),
      label(left + length + 5, 13, written(value), 11),
    );
    return { node, height: name.height };
  });
  return stacked([...drawn, { node: label(left, 13, title, 11), height: 16 }], 5);
}
