// Charts with axes, and grids of shaded cells.
function roundedUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value || 1));
  return unit * [1, 2, 3, 4, 5, 6, 8, 10].find((step) => step * unit >= value * 0.9999);
}

// Rules at the given [height from 0 to 1, text], and texts along the bottom.
function axes(width, height, rules, ticks) {
  const left =
    8 + largest(["100%", ...rules.map(([, text]) => text)].map((text) => textWidth(text, 11)));
  const x = (share) => left + share * (width - left - 4),
    y = (share) => height - 18 - share * (height - 28);
  const within = (at, text) => Math.min(at, width - textWidth(text, 11) / 2);
  const node = svg(
    "g",
    {},
    rules.map(([share, text]) => [
      rule(x(0), y(share), x(1), y(share)),
      label(left - 5, y(share) + 4, text, 11, { "text-anchor": "end" }),
    ]),
    ticks.map(([share, text]) => [
      rule(x(share), y(0), x(share), y(0) + 4),
      label(Math.max(textWidth(text, 11) / 2, within(x(share), text)), height - 3, text, 11, {
        "text-anchor": "middle",
      }),
    ]),
  );
  return { node, height, x, y };
}

function groupAxes({ labels }, width, height, top, written) {
  const room = (width - 60) / (largest(labels.map((text) => textWidth(text, 11))) + 18);
  const every = [1, 2, 5, 10, 20, 40].find((step) => labels.length / step <= room) ?? labels.length;
  const first = /^\d{4}$/.test(labels[0]) ? (every - (labels[0] % every)) % every : 0;
  const ticks = labels
    .map((text, i) => [(i + 0.5) / labels.length, text])
    .filter((_, i) => i % every === first);
  return axes(
    width,
    height,
    [0, 0.5, 1].map((share) => [share, written(share * top)]),
    ticks,
  );
}

// The top of a scale. It holds every share, but not the wide interval of a year of few documents
// among years of many.
function scaleFor(grouping, shown) {
  const many = largest(grouping.sizes) >= 20 ? 20 : 1;
  const tops = shown.map(({ number }) =>
    largest([
      ...grouping.mean[number],
      ...grouping.upper[number].filter((_, i) => grouping.sizes[i] >= many),
    ]),
  );
  return Math.min(1, roundedUp(largest(tops)));
}

// A dot for each group's share, in a pale column that is its interval.
function trendChart(grouping, topic, width, top = scaleFor(grouping, [topic])) {
  const chart = groupAxes(grouping, width, 130, top, (share) => `${+(100 * share).toFixed(2)}%`),
    { x, y } = chart;
  const [mean, lower, upper] = ["mean", "lower", "upper"].map(
    (name) => grouping[name][topic.number],
  );
  const n = mean.length,
    step = x(1 / n) - x(0),
    wide = Math.min(0.9 * step, 22),
    fill = topic.colour;
  const middle = (i) => x((i + 0.5) / n),
    known = [...mean.keys()].filter((i) => grouping.sizes[i]);
  const path = known.map(
    (i) => `${grouping.sizes[i - 1] ? "L" : "M"}${middle(i)} ${y(mean[i] / top)}`,
  );
  filled(chart.node, {}, [
    known.map((i) => {
      const high = y(Math.min(1, upper[i] / top));
      return [
        svg("rect", {
          x: middle(i) - wide / 2,
          y: high,
          width: wide,
          height: y(lower[i] / top) - high,
          fill,
          opacity: 0.25,
        }),
        upper[i] > top * 1.0001 &&
          svg("path", { d: `M${middle(i) - 3} ${y(1) - 1}h6l-3 -5z`, fill, opacity: 0.6 }),
      ];
    }),
    svg("path", { d: path.join(""), fill: "none", stroke: fill, "stroke-width": 1.5 }),
    known.map((i) =>
      svg("circle", { cx: middle(i), cy: y(mean[i] / top), r: Math.min(3, 1 + step / 8), fill }),
    ),
  ]);
  return chart;
}

function sizeChart(grouping, width) {
  const top = 2 * Math.ceil(roundedUp(largest(grouping.sizes)) / 2),
    n = grouping.sizes.length;
  const chart = groupAxes(grouping, width, 130, top, number),
    { x, y } = chart,
    step = x(1 / n) - x(0);
  filled(
    chart.node,
    {},
    grouping.sizes.map((size, i) =>
      svg("rect", {
        x: x(i / n) + 0.05 * step,
        width: 0.9 * step,
        y: y(size / top),
        height: y(0) - y(size / top),
        fill: data.no_topic,
      }),
    ),
  );
  return chart;
}

function historyChart(width) {
  const values = data.history.map(([, value]) => value),
    last = data.history.at(-1)[0];
  const low = Math.min(...values),
    range = Math.max(...values) - low || 1;
  const chart = axes(
    width,
    200,
    [0, 0.5, 1].map((share) => [share, number(low + share * range)]),
    [
      [0, "start"],
      [1, `step ${number(last)}`],
    ],
  );
  const points = data.history.map(
    ([step, value]) => `${chart.x(step / last)},${chart.y((value - low) / range)}`,
  );
  chart.node.append(
    svg("polyline", {
      points: points.join(" "),
      fill: "none",
      stroke: "#3d7fd6",
      "stroke-width": 2,
    }),
  );
  return chart;
}

// A grid is { rows: topics, columns: topics or labels, cell(i, j): { text, heat from 0 to 1 } }.
const heatColour = (heat) =>
  heat === null ? "rgba(128,128,128,.16)" : `rgba(47,118,210,${(0.8 * heat).toFixed(2)})`;

function gridFigure(title, caption, { rows, columns, cell }) {
  const isMatrix = Boolean(columns[0].colour),
    left = 250;
  const step = isMatrix
    ? 12 + largest(rows.map((_, i) => textWidth(cell(i, i).text, 11)).concat(18))
    : 84;
  const heads = beside(
    columns.map((column) =>
      isMatrix
        ? { node: moved((step - chipWidth(column)) / 2, 0, chipShape(column)), height: 22 }
        : paragraph(column, step - 8, 11, {
            transform: `translate(${step / 2})`,
            "text-anchor": "middle",
          }),
    ),
    step,
  );
  const body = rows.map((topic, i) => {
    const key = topicKey(topic, left - 8),
      height = key.height + 6;
    const cells = columns.map((_, j) => {
      const { text, heat } = cell(i, j),
        x = left + j * step;
      return (
        text && [
          svg("rect", { x, width: step - 1, height: height - 1, fill: heatColour(heat) }),
          label(x + step / 2, height / 2 + 4, text, 11, { "text-anchor": "middle" }),
        ]
      );
    });
    return { node: svg("g", {}, moved(0, 3, key.node), cells), height };
  });
  const width = Math.max(480, left + columns.length * step);
  return sheet(
    title,
    caption,
    width,
    stacked([{ node: moved(left, 0, heads.node), height: heads.height + 2 }, ...body]),
  );
}
