// The charts: prevalence, the links between topics and the objective.

const FEW = 5;

function roundedUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value || 1));
  return unit * [1, 1.5, 2, 3, 4, 5, 6, 8, 10].find((step) => step * unit >= value * 0.9999);
}

// Rules at the given [height from 0 to 1, text], and texts along the bottom.
function frame({ width, height, left, rules, ticks, label }) {
  const x = (share) => left + share * (width - left - 4), y = (share) => height - 17 - share * (height - 25);
  const anchors = ticks.length > 2 ? ["start", "middle", "end"] : ["start", "end"];
  const chart = svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label },
    rules.map(([share, text]) => [
      svg("line", { class: "rule", x1: x(0), x2: x(1), y1: y(share), y2: y(share) }),
      svg("text", { x: left - 5, y: y(share) + 3.5, "text-anchor": "end" }, text)]),
    ticks.map(([share, text], i) =>
      svg("text", { x: x(share), y: height - 3, "text-anchor": anchors[i] }, text)));
  return { chart, x, y };
}

// A column for each group. Groups of few documents are paler, as their means are less certain.
function columnChart(grouping, values, colour, top, written, width = 290) {
  const { labels, sizes } = grouping, n = labels.length, middle = n >> 1;
  const ticks = [[0, labels[0]], [(middle + 0.5) / n, labels[middle]], [1, labels[n - 1]]];
  const { chart, x, y } = frame({
    width, height: 112, left: 40, label: `Chart by ${grouping.column}`,
    rules: [0, 0.5, 1].map((share) => [share, written(share * top)]),
    ticks: n > 4 && labels[middle].length < 10 ? ticks : [ticks[0], ticks[2]],
  });
  const step = x(1 / n) - x(0);
  values.forEach((value, i) => sizes[i] && chart.append(
    svg("rect", {
      x: x(i / n) + 0.08 * step, width: 0.84 * step, y: y(Math.min(1, value / top)),
      height: y(0) - y(Math.min(1, value / top)), fill: colour, opacity: sizes[i] < FEW ? 0.4 : 0.95,
    }),
    svg("rect", { class: "spot", x: x(i / n), width: step, y: y(1), height: y(0) - y(1) },
      svg("title", {}, `${labels[i]}: ${written(value)} (${counted(sizes[i], "document")})`))));
  return chart;
}

const shortPercent = (share) => `${+(100 * share).toFixed(1)}%`;

// The top of a scale. One document in a year should not flatten every other year.
function scaleFor(grouping, rows) {
  const steady = rows.flatMap((row) => row.filter((_, i) => grouping.sizes[i] >= FEW));
  return Math.min(1, roundedUp(largest(steady.length ? steady : rows.flat())));
}

function trend(grouping, topic, width) {
  const values = grouping.shares[topic.number];
  return columnChart(grouping, values, topic.colour, scaleFor(grouping, [values]), shortPercent, width);
}

// A row for each topic. Where `own(row, column)`, a cell is left out of the colour scale.
function heatTable(rowTopics, heads, names, rows, own = () => false) {
  const top = largest(rows.map((row, i) => largest(row.filter((_, j) => !own(i, j))))) || 1;
  const cell = (share, i, j) => {
    const element = html("td", {}, share >= 0.005 && Math.round(100 * share));
    if (!share) return element;
    element.title = `${rowTopics[i].name} · ${names[j]}: ${percent(share, 1)}`;
    if (own(i, j)) element.className = "own";
    else element.style.background = `rgb(var(--heat) / ${(0.8 * (share / top) ** 0.7).toFixed(2)})`;
    return element;
  };
  return html("div", { class: "scroll", tabindex: 0 },
    html("table", { class: heads.length > 20 ? "heat dense" : "heat" },
      html("thead", {}, html("tr", {}, html("th", { scope: "col" }, html("span", { class: "unseen" }, "Topic")),
        heads.map((head, j) => html("th", { scope: "col", title: names[j] }, head)))),
      html("tbody", {}, rows.map((row, i) => html("tr", {},
        html("th", { scope: "row" }, topicLink(rowTopics[i])), row.map((share, j) => cell(share, i, j)))))));
}

function showPrevalence(grouping) {
  const { column, labels, sizes, ordered } = grouping;
  const left = data.total - sizes.reduce((a, b) => a + b, 0);
  const card = (heading, chart) => html("div", { class: "card" }, html("h3", {}, heading), chart);
  const heads = labels.map((label, i) => [html("bdi", {}, label), html("small", {}, number(sizes[i]))]);
  byId("prevalence-chart").replaceChildren(ordered
    ? html("div", { class: "multiples" },
      topics.map((topic) => card(topicLink(topic), trend(grouping, topic))),
      card("Number of documents", columnChart(grouping, sizes, "#8b95a1", 2 * Math.ceil(roundedUp(largest(sizes)) / 2), number)))
    : heatTable(topics, heads, labels, grouping.shares));
  byId("prevalence-note").textContent = `Each topic's mean share of a document by ${column}` +
    (ordered ? `. Each chart has its own scale; a pale column stands on fewer than ${FEW} documents.`
      : ", in percent. Under each name is its number of documents.") +
    (left ? ` ${counted(left, "document")} with a missing${ordered ? "" : " or rarer"} value ${left === 1 ? "is" : "are"} left out.` : "");
  [...byId("columns").children].forEach((button, i) =>
    button.setAttribute("aria-pressed", groupings[i] === grouping));
}

function historyChart(history, width) {
  const values = history.map(([, value]) => value), last = history.at(-1)[0];
  const low = Math.min(...values), range = Math.max(...values) - low || 1;
  const { chart, x, y } = frame({
    width, height: 230, left: 14 + 6 * number(low).length, label: "The objective at each step",
    rules: [0, 0.5, 1].map((share) => [share, number(low + share * range)]),
    ticks: [[0, "start"], [1, `step ${number(last)}`]],
  });
  const points = history.map(([step, value]) => `${x(step / last)},${y((value - low) / range)}`);
  chart.append(svg("polyline", { points: points.join(" "), fill: "none", stroke: "var(--accent)", "stroke-width": 2 }));
  return chart;
}

function showCharts() {
  if (groupings.length) {
    byId("columns").append(...groupings.map((grouping) => Object.assign(
      html("button", { type: "button" }, "By ", html("bdi", {}, grouping.column)),
      { onclick: () => showPrevalence(grouping) })));
    showPrevalence(groupings[0]);
  }
  if (data.matrix) {
    const shown = data.matrix.topics.map((k) => topics[k]);
    byId("matrix").append(
      heatTable(shown, shown.map(chip), shown.map((t) => t.name), data.matrix.shares, (i, j) => i === j));
  }
  byId("history")?.append(historyChart(data.history, Math.min(560, innerWidth - 50)));
}
