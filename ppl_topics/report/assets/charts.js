// Charts with axes.
function roundedUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value || 1));
  return unit * [1, 2, 3, 4, 5, 6, 8, 10].find((step) => step * unit >= value * 0.9999);
}

// Rules at the given [height from 0 to 1, text], texts along the bottom, and the axes' titles.
function axes(width, height, rules, ticks, [across, up]) {
  const left =
    22 + largest(["100%", ...rules.map(([, text]) => text)].map((text) => textWidth(text, 11)));
  const x = (share) => left + share * (width - left - 4),
    y = (share) => height - 33 - share * (height - 43);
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
      label(Math.max(textWidth(text, 11) / 2, within(x(share), text)), y(0) + 15, text, 11, {
        "text-anchor": "middle",
      }),
    ]),
    axisTitle(x(0.5), height - 3, across),
    axisTitle(10, y(0.5), up, -90),
  );
  return { node, height, x, y };
}

function groupAxes({ labels, column }, width, height, top, written, title) {
  const room = (width - 74) / (largest(labels.map((text) => textWidth(text, 11))) + 18);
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
    [column, title],
  );
}

// The top of a scale. It holds every share, but not the wide interval of a year of few documents
// among years of many.
function scaleFor(grouping, shown) {
  const many = grouping.runs.some(({ size }) => size >= 20) ? 20 : 1;
  const tops = shown.map(({ number }) =>
    largest([
      ...grouping.mean[number],
      ...grouping.upper[number].filter((_, i) => grouping.runs[i].size >= many),
    ]),
  );
  return Math.min(1, roundedUp(largest(tops)));
}

const isCutOff = (upper, top) => upper > top * 1.0001;

// A dot for each run's share, in a pale column that is its interval.
function trendChart(grouping, topic, width, top = scaleFor(grouping, [topic])) {
  const chart = groupAxes(
      grouping,
      width,
      148,
      top,
      (share) => `${+(100 * share).toFixed(2)}%`,
      "Mean share",
    ),
    { x, y } = chart;
  const [mean, lower, upper] = ["mean", "lower", "upper"].map(
    (name) => grouping[name][topic.number],
  );
  const { runs } = grouping,
    n = grouping.labels.length,
    step = x(1 / n) - x(0),
    fill = topic.colour;
  const middle = (i) => x((runs[i].first + runs[i].last + 1) / 2 / n),
    known = [...runs.keys()].filter((i) => runs[i].size);
  const follows = (i) => runs[i - 1]?.size && runs[i - 1].last + 1 === runs[i].first;
  const path = known.map((i) => `${follows(i) ? "L" : "M"}${middle(i)} ${y(mean[i] / top)}`);
  filled(chart.node, {}, [
    known.map((i) => {
      const high = y(Math.min(1, upper[i] / top)),
        wide = Math.min(0.9 * step, 22) + (runs[i].last - runs[i].first) * step;
      return [
        svg("rect", {
          x: middle(i) - wide / 2,
          y: high,
          width: wide,
          height: y(lower[i] / top) - high,
          fill,
          opacity: 0.25,
        }),
        isCutOff(upper[i], top) &&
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

// A column for each group. Its stack is rows of [topic, documents], from the bottom up.
function sizeChart(
  grouping,
  width,
  stacks = grouping.sizes.map((n) => [[NO_TOPIC, n]]),
  height = 148,
) {
  const top = 2 * Math.ceil(roundedUp(largest(grouping.sizes)) / 2),
    n = stacks.length;
  const chart = groupAxes(grouping, width, height, top, number, "Documents"),
    { x, y } = chart,
    wide = Math.min(0.9 * (x(1 / n) - x(0)), 36);
  for (const [i, stack] of stacks.entries()) {
    let reached = 0;
    for (const [topic, size] of stack) {
      reached += size;
      chart.node.append(
        svg("rect", {
          x: x((i + 0.5) / n) - wide / 2,
          width: wide,
          y: y(reached / top),
          height: y(0) - y(size / top),
          fill: topic.colour,
        }),
      );
    }
  }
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
      [0, "0"],
      [1, number(last)],
    ],
    ["Step", "Objective"],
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
