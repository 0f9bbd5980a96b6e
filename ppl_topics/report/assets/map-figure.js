// What the map on the screen shares with the one that is saved or printed.
const MARGIN = 26;
const extent = [0, 1].map((axis) =>
  ids.reduce((most, _, at) => Math.max(most, places[2 * at + axis]), 1),
);
const bySize = [...members.keys()].sort(
  (one, other) => members.get(other).length - members.get(one).length,
);
const meanDegree = sum(degrees) / ids.length;
const lineAlpha = Math.min(0.4, 4.5 / Math.sqrt(data.drawn || 1));

const view = { zoom: 1, x: extent[0] / 2, y: extent[1] / 2 };
// The documents that are shown brightly, which those are in words, and the one that is open.
const highlight = { lit: null, meaning: "", chosen: null };

const wholeScale = (width, height) =>
  Math.min((width - 2 * MARGIN) / extent[0], (height - 2 * MARGIN) / extent[1]);

// Where the view puts things in a box of this size.
function projection(width, height, scale = view.zoom * wholeScale(width, height)) {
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
  const { lit } = highlight;
  const radius = (at) => (lit?.size < 300 && lit.has(at) ? Math.max(3.5, size(at)) : size(at));
  const holds = (x, y) => x >= 0 && y >= 0 && x <= width && y <= height;
  return { width, height, scale, across, down, X, Y, radius, holds };
}

// Calls `draw(colour, opacity, documents)` for each topic's dots, the dimmed ones first.
function eachLayer({ X, Y, holds }, draw) {
  const { lit } = highlight;
  for (const isLit of lit ? [false, true] : [true]) {
    for (const topic of bySize) {
      const shown = members
        .get(topic)
        .filter((at) => (lit?.has(at) ?? true) === isLit && holds(X(at), Y(at)));
      draw(topic.colour, isLit ? 0.88 : 0.13, shown);
    }
  }
}

const inView = ({ X, Y, holds }, documents) => documents.filter((at) => holds(X(at), Y(at)));

function mapCaption(visible) {
  const { lit, meaning } = highlight;
  return [
    visible < ids.length &&
      `This is only a part of the map, enlarged ${view.zoom.toFixed(1)} times.`,
    byId("map-meaning").textContent.replace(/\s+/g, " ").trim(),
    lit && `The bright dots are ${meaning}.`,
  ]
    .filter(Boolean)
    .join(" ");
}

// A zoomed map holds the part that the screen shows.
function mapFigure(onScreen, mostHeight = 720) {
  const width = 900,
    shape = view.zoom > 1 ? onScreen.height / onScreen.width : extent[1] / extent[0],
    height = Math.round(clamped(width * shape, 420, mostHeight));
  const scale = onScreen.scale * Math.min(width / onScreen.width, height / onScreen.height);
  const frame = projection(width, height, view.zoom > 1 ? scale : undefined),
    { X, Y, radius } = frame,
    { lit, chosen } = highlight;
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
      svg("circle", {
        cx: X(chosen),
        cy: Y(chosen),
        r: radius(chosen) + 3,
        fill: "none",
        stroke: PAPER_INK,
        "stroke-width": 2,
      }),
    );
  const boxes = chosen === null ? placedLabels(frame, (topic) => topic.name, 40) : [];
  const visible = inView(frame, [...ids.keys()]),
    isPart = visible.length < ids.length;
  const picture = svg(
    "svg",
    { width, height },
    layers,
    boxes.map((box) => labelShape(box, "#fff")),
    isPart && svg("rect", { width, height, fill: "none", stroke: PAPER_INK, opacity: 0.4 }),
  );
  // A topic that is drawn but has no room for its name on the map gets a legend.
  const named = new Set(boxes.filter((box) => box.rows.length).map((box) => box.topic)),
    drawn = tallyOf(visible),
    keyed = [...topics, NO_TOPIC].filter((topic) => drawn.has(topic));
  const keys = keyed.every((topic) => named.has(topic)) ? [] : [legend(keyed, width, 3)];
  const all = counted(ids.length, "document"),
    title = isPart ? `Part of the map: ${number(visible.length)} of ${all}` : `Map of ${all}`;
  return sheet(title, mapCaption(visible.length), width, { node: picture, height }, ...keys);
}
