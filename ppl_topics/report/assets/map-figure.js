// What the map on the screen shares with the one that is saved or printed.
const MARGIN = 26,
  MOST_LABELS = 150,
  LABEL_HEIGHT = 20;
const extent = [0, 1].map((axis) =>
  ids.reduce((most, _, at) => Math.max(most, places[2 * at + axis]), 1),
);
const bySize = [...members.keys()].sort(
  (one, other) => members.get(other).length - members.get(one).length,
);
const meanDegree = degrees.reduce((a, b) => a + b, 0) / ids.length;
const lineAlpha = Math.min(0.4, 4.5 / Math.sqrt(data.drawn || 1));

const view = { zoom: 1, x: extent[0] / 2, y: extent[1] / 2 };
let lit = null,
  chosen = null; // the documents that are shown brightly, and the one that is open

// Where the view puts things in a box of this size.
function projection(width, height) {
  const scale =
    view.zoom * Math.min((width - 2 * MARGIN) / extent[0], (height - 2 * MARGIN) / extent[1]);
  const across = (x) => width / 2 + (x - view.x) * scale,
    down = (y) => height / 2 + (y - view.y) * scale;
  const X = (at) => across(places[2 * at]),
    Y = (at) => down(places[2 * at + 1]);
  const base = Math.min(
    6,
    Math.max(0.6, 0.17 * Math.sqrt((width * height * view.zoom) / ids.length)),
  );
  const size = (at) =>
    meanDegree ? base * Math.min(3, 0.6 + 0.45 * Math.sqrt(degrees[at] / meanDegree)) : base;
  const radius = (at) => (lit?.size < 300 && lit.has(at) ? Math.max(3.5, size(at)) : size(at));
  const holds = (x, y) => x >= 0 && y >= 0 && x <= width && y <= height;
  return { width, height, scale, across, down, X, Y, radius, holds };
}

// Calls `draw(colour, opacity, documents)` for each topic's dots, the dimmed ones first.
function eachLayer({ X, Y, holds }, draw) {
  for (const isLit of lit ? [false, true] : [true]) {
    for (const topic of bySize) {
      const shown = members
        .get(topic)
        .filter((at) => (lit?.has(at) ?? true) === isLit && holds(X(at), Y(at)));
      draw(topic.colour, isLit ? 0.88 : 0.13, shown);
    }
  }
}

// An automatic name's first terms, or the start of the user's own.
function shortName({ name, automatic }) {
  const [first, second] = name.split(", ");
  const isShared = topics.filter((topic) => topic.name.split(", ")[0] === first).length > 1;
  const text =
    name !== automatic
      ? name
      : second && (isShared || first.length + second.length < 18)
        ? `${first}, ${second}`
        : first;
  return [...text].length > 32 ? `${[...text].slice(0, 31).join("")}…` : text;
}

// Every topic gets its number if there is room, and then the larger ones get their names too.
function mapLabels({ width, height, across, down, holds }, paper) {
  const shining = lit && new Set([...lit].map(mainTopic)),
    boxes = [];
  const isFree = (own, x, y, wide) =>
    boxes.every(
      (box) =>
        box === own ||
        Math.abs(box.y - y) > LABEL_HEIGHT ||
        box.x > x + wide + 1 ||
        box.x + box.wide < x - 1,
    );
  for (const topic of chosen === null
    ? bySize.filter((each) => each.centre).slice(0, MOST_LABELS)
    : []) {
    const wide = chipWidth(topic) + 2,
      middle = across(65535 * topic.centre[0]),
      level = down(65535 * topic.centre[1]);
    // A label must not hide a topic of a few dots.
    const shifts = topic.documents > 15 ? [0, -11, 11, -22, 22] : [-16, 16, -27, 27];
    const y = shifts
      .map((shift) => level + shift)
      .find((each) => holds(middle, each) && isFree(null, middle - wide / 2, each, wide));
    if (y !== undefined)
      boxes.push({ topic, x: middle - wide / 2, y, wide, faint: shining?.has(topic) === false });
  }
  const isRoomy = boxes.length * 14000 < width * height || shining?.size === 1;
  for (const box of boxes.filter(({ faint }) => isRoomy && !faint)) {
    const name = shortName(box.topic),
      wide = box.wide + textWidth(name, 12, 700) + 9;
    const starts = [0.5, 0, 1].map((part) =>
      Math.max(2, Math.min(width - wide - 2, box.x - part * (wide - box.wide))),
    );
    const spots = [0, 8, -8, 16, -16].flatMap((shift) =>
      starts.map((x) => ({ x, y: box.y + shift })),
    );
    const spot = spots.find(({ x, y }) => isFree(box, x, y, wide));
    if (spot) Object.assign(box, { name, wide, ...spot });
  }
  return boxes.map(({ topic, name, x, y, wide, faint }) =>
    filled(
      moved(
        x,
        y - LABEL_HEIGHT / 2,
        svg("rect", {
          width: wide,
          height: LABEL_HEIGHT,
          rx: 6,
          fill: paper,
          "fill-opacity": 0.86,
          stroke: topic.colour,
          "stroke-opacity": 0.6,
        }),
        moved(1, 1, chipShape(topic)),
        name && label(chipWidth(topic) + 5, 14, name, 12, { "font-weight": 700 }),
      ),
      { opacity: faint ? 0.45 : 1, "data-label": topic.number },
      [],
    ),
  );
}

function mapFigure() {
  const width = 900,
    height = Math.round(Math.max(420, Math.min(720, (width * extent[1]) / extent[0])));
  const frame = projection(width, height),
    { X, Y, radius } = frame;
  const point = (at) => `${X(at).toFixed(1)} ${Y(at).toFixed(1)}`;
  const strokes = (parts, more) =>
    svg("path", { d: parts.join(""), fill: "none", stroke: PAPER_INK, ...more });
  const segments = Array.from(
    { length: data.drawn },
    (_, i) => `M${point(lines[2 * i])}L${point(lines[2 * i + 1])}`,
  );
  // Lines in one path do not darken where they cross, so they go in many.
  const layers = inRuns(segments, 300).map((run) =>
    strokes(run, { "stroke-width": 0.6, "stroke-opacity": lineAlpha }),
  );
  eachLayer(frame, (stroke, opacity, documents) => {
    const dots = new Map();
    for (const at of documents) {
      const size = Math.round(4 * radius(at)) / 2;
      (dots.get(size) ?? dots.set(size, []).get(size)).push(`M${point(at)}h.01`);
    }
    for (const [size, parts] of dots)
      layers.push(
        strokes(parts, {
          stroke,
          "stroke-opacity": opacity,
          "stroke-width": size,
          "stroke-linecap": "round",
        }),
      );
  });
  if (chosen !== null)
    layers.push(
      strokes(
        [...lit].map((at) => `M${point(chosen)}L${point(at)}`),
        { "stroke-opacity": 0.4 },
      ),
    );
  const picture = { node: svg("svg", { width, height }, layers, mapLabels(frame, "#fff")), height };
  const keys = topics.map((topic) => topicKey(topic, width / 3 - 10));
  const legend = beside(
    inRuns(keys, Math.ceil(keys.length / 3)).map((column) => stacked(column, 4)),
    width / 3,
  );
  const caption =
    byId("map-meaning").textContent.replace(/\s+/g, " ").trim() +
    (lit ? " The documents that were chosen are bright." : "");
  return sheet(`Map of ${counted(ids.length, "document")}`, caption, width, picture, legend);
}
