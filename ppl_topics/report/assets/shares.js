// The topics' shares by year and by other columns.
const CHART_WIDTH = 300;
const INTERVALS =
  "A dot is the topic's mean share of those documents. " +
  "Its pale column is the 95% interval, where the share " +
  "would probably lie among many more such documents. " +
  "An arrow means that the interval goes on above the chart.";

const inline = (part, width, name) =>
  svg(
    "svg",
    {
      class: "chart",
      viewBox: `0 0 ${width} ${part.height}`,
      "font-family": FONT,
      role: "img",
      "aria-label": name,
    },
    part.node,
  );
const points = (change) => `${change < 0 ? "−" : "+"}${Math.abs(100 * change).toFixed(2)}`;
const trendMark = ({ trend }) =>
  trend &&
  trend.trend !== "no clear trend" &&
  html("span", { class: "trend" }, trend.trend === "rising" ? "↑ rising" : "↓ falling");

// A chart whose values are read by pointing, by touch or with the arrow keys.
function readable(grouping, chart, width, reading) {
  const picture = inline(chart, width, `Chart by ${grouping.column}`),
    readout = html("p", { class: "note readout", "aria-live": "polite" });
  const n = grouping.labels.length,
    cursor = rule(0, chart.y(1), 0, chart.y(0));
  let at = n - 1;
  const read = (i) => {
    at = Math.max(0, Math.min(n - 1, i));
    const value = grouping.sizes[at] ? reading(at) : "no documents";
    readout.textContent = `${grouping.labels[at]}: ${value}`;
    filled(
      cursor,
      { transform: `translate(${chart.x((at + 0.5) / n)})`, opacity: 0.45, class: "cursor" },
      [],
    );
  };
  picture.onpointerdown = picture.onpointermove = ({ clientX }) => {
    const box = picture.getBoundingClientRect(),
      x = ((clientX - box.left) * width) / box.width;
    read(Math.floor((n * (x - chart.x(0))) / (chart.x(1) - chart.x(0))));
  };
  picture.onkeydown = ({ key }) => read(at + (key === "ArrowRight") - (key === "ArrowLeft"));
  read(at);
  return [filled(picture, { tabindex: 0 }, [cursor]), readout];
}

function trendView(grouping, topic, width, top) {
  const value = (name, i) => percent(grouping[name][topic.number][i], 1);
  return readable(
    grouping,
    trendChart(grouping, topic, width, top),
    width,
    (i) =>
      `${value("mean", i)} (${value("lower", i)} to ${value("upper", i)}); ` +
      `${counted(grouping.sizes[i], "document")}`,
  );
}

function trendFigure(grouping, chosenTopics, top) {
  const across = Math.min(chosenTopics.length, chosenTopics.length > 12 ? 4 : 3),
    width = across > 1 ? 280 : 520;
  const rows = inRuns(chosenTopics, across).map((run) =>
    stacked(
      [
        beside(
          run.map((topic) => topicKey(topic, width)),
          width + 20,
        ),
        beside(
          run.map((topic) => trendChart(grouping, topic, width, top)),
          width + 20,
        ),
      ],
      2,
    ),
  );
  const scales = across > 1 && !top ? " Each chart has its own scale." : "";
  return sheet(
    `Share of a document, by ${grouping.column}`,
    INTERVALS + scales,
    across * (width + 20) - 20,
    stacked(rows, 16),
  );
}

const shareRows = (grouping, chosenTopics) =>
  chosenTopics.flatMap((topic) =>
    grouping.labels
      .map((group, i) => ({
        ...topicCells(topic),
        [grouping.is_time && /^\d{4}$/.test(group) ? "year" : "group"]: group,
        share: grouping.mean[topic.number][i],
        ...(grouping.ordered && {
          lower: grouping.lower[topic.number][i],
          upper: grouping.upper[topic.number][i],
        }),
        documents_in_group: grouping.sizes[i],
      }))
      .filter((row) => row.documents_in_group),
  );

function showShares(grouping, sameScale = false) {
  const { column, labels, sizes, ordered, mean } = grouping,
    place = byId(`by-${groupings.indexOf(grouping)}`);
  const left = data.total - sizes.reduce((a, b) => a + b, 0),
    name = grouping.is_time ? "trends" : `shares_by_${folded(column).replaceAll(" ", "_")}`;
  const leftOut =
    left > 0 &&
    ` Left out: ${counted(left, "document")} with a missing${ordered ? "" : " or rarer"} value.`;
  const table = () => shareRows(grouping, topics);
  if (!ordered) {
    const top = largest(mean.map(largest)) || 1,
      columns = labels.map((text, j) => `${text} (${number(sizes[j])})`);
    const cell = (i, j) => ({
      text: mean[i][j] < 0.005 ? "<1%" : percent(mean[i][j]),
      heat: mean[i][j] / top,
    });
    const grid = { rows: topics, columns, cell };
    const caption =
      "Each column divides its documents among the topics, so it adds up to 100%. " +
      "The number of documents is in brackets.";
    const figure = () => gridFigure(`Share of a document, by ${column}`, caption, grid);
    return refill(
      place,
      note(caption, leftOut),
      saveButtons(name, { figure, table }),
      gridView(place, grid, 6),
    );
  }
  const top = sameScale ? scaleFor(grouping, topics) : undefined;
  const card = (heading, chart) => html("div", { class: "card" }, html("h3", {}, heading), chart);
  const toggle = button(
    "One scale for all",
    () => showShares(grouping, !sameScale).querySelector(".toggle").focus(),
    { "aria-pressed": sameScale, class: "toggle" },
  );
  return refill(
    place,
    note(
      INTERVALS,
      sameScale ? " All charts have one scale." : " Each chart has its own scale.",
      leftOut,
      html("span", { class: "screen" }, " Point at a chart or touch it to read its values."),
    ),
    filled(saveButtons(name, { figure: () => trendFigure(grouping, topics, top), table }), {}, [
      toggle,
    ]),
    html(
      "div",
      { class: "multiples" },
      topics.map((topic) =>
        card(
          [topicLink(topic), grouping.is_time && trendMark(topic)],
          trendView(grouping, topic, CHART_WIDTH, top),
        ),
      ),
      card(
        "Number of documents",
        readable(grouping, sizeChart(grouping, CHART_WIDTH), CHART_WIDTH, (i) =>
          counted(sizes[i], "document"),
        ),
      ),
    ),
  );
}

function showSlopes() {
  const order = [...topics].sort(
    (one, other) => other.trend.change_per_year - one.trend.change_per_year,
  );
  refill(
    byId("slopes"),
    saveButtons("rising_and_falling", {
      table: () => order.map((topic) => ({ ...topicCells(topic), ...topic.trend })),
    }),
    rowsTable(["Topic", "Trend", "Points a year#", "95% interval#"], order, (topic) => [
      topicLink(topic),
      trendMark(topic) || topic.trend.trend,
      points(topic.trend.change_per_year),
      `${points(topic.trend.change_lower)} to ${points(topic.trend.change_upper)}`,
    ]),
  );
}
