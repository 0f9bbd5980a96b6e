// The topics' shares by year and by other columns.
const CHART_WIDTH = 300;

// `top` is the scale that the charts share, if they do.
function trendCaption(grouping, shownTopics, top) {
  const hasArrow = (topic) =>
    isCutOff(largest(grouping.upper[topic.number]), top ?? scaleFor(grouping, [topic]));
  const scales = top ? " All charts have one scale." : " Each chart has its own scale.";
  return (
    "A dot is the topic's mean share of those documents. Its pale column is the 95% interval, " +
    "where the share would probably lie among many more such documents." +
    (grouping.isPooled
      ? ` A wide column pools periods, so that each has ${data.few_documents} documents if it can.`
      : "") +
    (shownTopics.some(hasArrow)
      ? " An arrow means that the interval goes on above the chart."
      : "") +
    (shownTopics.length > 1 ? scales : "") +
    leftOutOf(grouping)
  );
}

function leftOutOf({ sizes, ordered, column }) {
  const left = data.total - sum(sizes);
  return left
    ? ` Left out: ${counted(left, "document")} whose ${column} is ${ordered ? "missing or out of range" : "missing or rare"}.`
    : "";
}

const groupColumn = ({ is_time, labels }) =>
  !is_time ? "group" : labels.every((text) => /^\d{4}$/.test(text)) ? "year" : "period";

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

// In percentage points, with as many digits as show which side of 0 it is on.
function points(change) {
  const size = Math.abs(100 * change),
    digits = clamped(-Math.floor(Math.log10(size || 1)), 2, 7);
  return `${change < 0 ? "−" : "+"}${size.toFixed(digits)}`;
}

const ARROWS = { rising: "↑", falling: "↓", "rose, then fell": "↑↓", "fell, then rose": "↓↑" };
// A turn may be followed by the overall direction, as in "rose, then fell; falling overall".
function trendMark({ trend: { trend } }) {
  const arrow = ARROWS[trend.split(";")[0]];
  return arrow ? html("span", { class: "trend" }, `${arrow} ${trend}`) : trend;
}

// A trend never stands without the warning that its topic is weak.
const trendNote = (topic, gloss) => [topic.trend && trendMark(topic), gloss, " ", weakness(topic)];

// Where no topic's slope is beyond chance, even an interval that misses 0 makes no trend.
const missesZeroByChance = ({ trend, change_lower, change_upper }) =>
  trend === "no clear trend" && change_lower * change_upper > 0;

// A chart whose values are read by pointing, by touch or with the arrow keys. `reading(group)` is
// blank for a group without documents.
function readable(grouping, chart, width, reading) {
  const picture = inline(chart, width, `Chart by ${grouping.column}`),
    readout = html("p", { class: "note readout", "aria-live": "polite" });
  const n = grouping.labels.length,
    cursor = rule(0, chart.y(1), 0, chart.y(0));
  let at = n - 1;
  const read = (i) => {
    at = clamped(i, 0, n - 1);
    readout.textContent = reading(at) || `${grouping.labels[at]}: no documents`;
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
  const reading = (group) => {
    const i = grouping.runs.findIndex(({ first, last }) => first <= group && group <= last),
      run = grouping.runs[i];
    return (
      run?.size &&
      `${run.name}: ${value("mean", i)} (${value("lower", i)} to ${value("upper", i)}); ` +
        counted(run.size, "document")
    );
  };
  return readable(grouping, trendChart(grouping, topic, width, top), width, reading);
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
  return sheet(
    `Share of a document, by ${grouping.column}`,
    trendCaption(grouping, chosenTopics, top),
    across * (width + 20) - 20,
    stacked(rows, 16),
  );
}

function runCells(grouping, { first, last }) {
  const column = groupColumn(grouping),
    { labels } = grouping;
  return grouping.isPooled
    ? { [`first_${column}`]: labels[first], [`last_${column}`]: labels[last] }
    : { [column]: labels[first] };
}

const shareRows = (grouping, chosenTopics) =>
  chosenTopics.flatMap((topic) =>
    grouping.runs
      .map((run, i) => ({
        ...topicCells(topic),
        ...runCells(grouping, run),
        share: grouping.mean[topic.number][i],
        ...(grouping.ordered && {
          lower: grouping.lower[topic.number][i],
          upper: grouping.upper[topic.number][i],
        }),
        documents_in_group: run.size,
      }))
      .filter((row) => row.documents_in_group),
  );

function showShares(grouping, sameScale = false) {
  const { column, labels, sizes, ordered, mean } = grouping,
    place = byId(`by-${groupings.indexOf(grouping)}`);
  const name = grouping.is_time ? "trends" : `shares_by_${fileName(column)}`;
  const table = () => shareRows(grouping, listedTopics);
  if (!ordered) {
    const top = largest(mean.map(largest)) || 1,
      columns = labels.map((text, j) => `${text} (${number(sizes[j])})`);
    const cell = (i, j) => {
      const share = mean[listedTopics[i].number][j];
      return { text: share < 0.005 ? "<1%" : percent(share), heat: share / top };
    };
    const grid = { rows: listedTopics, columns, across: column, cell };
    const caption =
      "Each column divides its documents among the topics, so it adds up to 100% but for " +
      (listedTopics.length < topics.length ? "the topics set aside and " : "") +
      `rounding. The number of documents is in brackets.${leftOutOf(grouping)}`;
    const figure = () => gridFigure(`Share of a document, by ${column}`, caption, grid);
    return refill(
      place,
      note(caption),
      saveButtons(name, { figure, table }),
      gridView(place, grid, { portrait: 6, landscape: 10 }),
    );
  }
  const top = sameScale ? scaleFor(grouping, listedTopics) : undefined;
  const card = (heading, remark, chart) =>
    html("div", { class: "card" }, html("h3", {}, heading), note(remark), chart);
  const toggle = button(
    "One scale for all",
    () => showShares(grouping, !sameScale).querySelector(".toggle").focus(),
    { "aria-pressed": sameScale, class: "toggle" },
  );
  return refill(
    place,
    note(
      trendCaption(grouping, listedTopics, top),
      html("span", { class: "screen" }, " Point at a chart or touch it to read its values."),
    ),
    filled(
      saveButtons(name, { figure: () => trendFigure(grouping, listedTopics, top), table }),
      {},
      [toggle],
    ),
    html(
      "div",
      { class: "multiples" },
      listedTopics.map((topic) =>
        card(
          topicLink(topic),
          grouping.is_time ? trendNote(topic) : weakness(topic),
          trendView(grouping, topic, CHART_WIDTH, top),
        ),
      ),
      card(
        "Number of documents",
        null,
        readable(
          grouping,
          sizeChart(grouping, CHART_WIDTH),
          CHART_WIDTH,
          (i) => sizes[i] && `${labels[i]}: ${counted(sizes[i], "document")}`,
        ),
      ),
    ),
  );
}

function showSlopes() {
  const order = [...listedTopics].sort(
    (one, other) => other.trend.change_per_year - one.trend.change_per_year,
  );
  refill(
    byId("slopes"),
    saveButtons("rising_and_falling", {
      table: () =>
        order.map((topic) => ({ ...topicCells(topic), ...topic.trend, caution: topic.mark })),
    }),
    rowsTable(["Topic", "Trend", "Points a year#", "95% interval#"], order, (topic) => [
      topicLink(topic),
      trendNote(topic, missesZeroByChance(topic.trend) && " (the interval may miss 0 by chance)"),
      points(topic.trend.change_per_year),
      `${points(topic.trend.change_lower)} to ${points(topic.trend.change_upper)}`,
    ]),
  );
}
