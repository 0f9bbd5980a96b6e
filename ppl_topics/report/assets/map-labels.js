// The topics' labels on the map. A box is { topic, x, y, width, height, rows of its name }.
const MOST_LABELS = 150,
  LABEL_HEIGHT = 20,
  LABEL_ROW = 14;

// Of an automatic name, the first terms. A user's own name is never cut.
function shortName({ name, automatic }) {
  if (name !== automatic) return name;
  const [first, second] = name.split(", ");
  const isShared = topics.filter((topic) => topic.name.split(", ")[0] === first).length > 1;
  return second && (isShared || first.length + second.length < 18) ? `${first}, ${second}` : first;
}

function labelBox(topic, name = "", room = 130) {
  const rows = name ? wrapped(name, room, 12, 700).map((row) => row.trimEnd()) : [];
  const text = largest(rows.map((row) => textWidth(row, 12, 700) + 9));
  const height = LABEL_HEIGHT + LABEL_ROW * Math.max(0, rows.length - 1);
  return { topic, rows, width: chipWidth(topic) + 2 + text, height };
}

const overlap = (one, other) =>
  one.x < other.x + other.width + 2 &&
  other.x < one.x + one.width + 2 &&
  one.y < other.y + other.height + 2 &&
  other.y < one.y + one.height + 2;

// Offsets of a label from the middle of its cluster, the nearest first.
const OFFSETS = [0, 8, -8, 16, -16, 24, -24, 36, -36, 48, -48]
  .flatMap((dy) => [0, 15, -15, 30, -30, 50, -50, 75, -75].map((dx) => [dx, dy]))
  .sort(([a, b], [c, d]) => Math.hypot(a / 2, b) - Math.hypot(c / 2, d));

// Up to about a hundred of each topic's documents.
const samples = new Map(
  [...members].map(([topic, all]) => [
    topic,
    all.filter((_, i) => i % Math.ceil(all.length / 100) === 0),
  ]),
);

// The point of a box that is nearest to its cluster's middle, and how far that is.
function nearestEdge({ x, y, width, height, centre }) {
  const edge = [clamped(centre[0], x, x + width), clamped(centre[1], y, y + height)];
  return { edge, gap: Math.hypot(edge[0] - centre[0], edge[1] - centre[1]) };
}

// Every topic gets its number if there is room, and then the larger ones get their names too.
// `nameFor(topic, labels)` may be blank. No label lies further than `reach` from its cluster.
function placedLabels({ width, height, across, down, X, Y, holds }, nameFor, reach) {
  const boxes = [];
  // If it can, a label stands beside a small or tight cluster, which it would hide.
  const hidesCluster = ({ topic, x, y, width: wide, height: high }) => {
    const dots = samples.get(topic),
      under = (at) => X(at) > x && X(at) < x + wide && Y(at) > y && Y(at) < y + high;
    return dots.filter(under).length > 0.4 * dots.length;
  };
  const place = (box, centre, own) => {
    let hiding = null;
    for (const [dx, dy] of OFFSETS) {
      const x = clamped(centre[0] + dx - box.width / 2, 2, width - box.width - 2),
        y = clamped(centre[1] + dy - box.height / 2, 2, height - box.height - 2);
      const spot = { ...box, x, y, centre },
        { gap } = nearestEdge(spot);
      if (gap > reach || boxes.some((each) => each !== own && overlap(each, spot))) continue;
      if (!hidesCluster(spot)) return spot;
      hiding ??= spot;
    }
    return hiding;
  };
  for (const topic of bySize.filter((each) => each.centre).slice(0, MOST_LABELS)) {
    const centre = [across(PLACES * topic.centre[0]), down(PLACES * topic.centre[1])];
    const spot = holds(...centre) && place(labelBox(topic), centre);
    if (spot) boxes.push(spot);
  }
  for (const box of boxes) {
    const name = nameFor(box.topic, boxes.length);
    for (const room of name ? [130, 190, 95] : []) {
      const named = labelBox(box.topic, name, room);
      const spot = named.height < height / 4 && place(named, box.centre, box);
      if (!spot) continue;
      Object.assign(box, spot);
      break;
    }
  }
  return boxes;
}

// A label that had to leave its cluster's middle points to it.
function labelShape(box, paper) {
  const { topic, x, y, width, height, rows, centre } = box,
    { edge, gap } = nearestEdge(box);
  const outline = { stroke: topic.colour, "stroke-opacity": 0.6 };
  return svg(
    "g",
    { "data-label": topic.number },
    gap > 4 && svg("path", { d: `M${edge}L${centre}`, stroke: "currentColor", opacity: 0.7 }),
    moved(
      x,
      y,
      svg("rect", { width, height, rx: 6, fill: paper, "fill-opacity": 0.8, ...outline }),
      moved(1, 1, chipShape(topic)),
      rows.map((row, i) =>
        label(chipWidth(topic) + 5, 14 + i * LABEL_ROW, `${row} `, 12, { "font-weight": 700 }),
      ),
    ),
  );
}
