// Grids of shaded cells, as figures and as tables.
//
// A grid is { rows: topics, columns: topics or labels, across: the columns' title,
// cell(i, j): { text, heat from 0 to 1 } }.
const heatColour = (heat) =>
  heat === null ? "rgba(128,128,128,.16)" : `rgba(47,118,210,${(0.8 * heat).toFixed(2)})`;

function gridFigure(title, caption, { rows, columns, across, cell }) {
  const isMatrix = Boolean(columns[0].colour),
    left = 250;
  const step = isMatrix
    ? 12 +
      largest([18, ...rows.flatMap((_, i) => rows.map((_, j) => textWidth(cell(i, j).text, 11)))])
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
    stacked([
      { node: axisTitle(left + (columns.length * step) / 2, 11, across), height: 18 },
      {
        node: svg("g", {}, label(0, heads.height - 6, "Topic", 11), moved(left, 0, heads.node)),
        height: heads.height + 2,
      },
      ...body,
    ]),
  );
}

// `part` lists the columns to show.
function gridTable({ rows, columns, cell }, part = [...columns.keys()]) {
  const head = (column) =>
    column.colour
      ? html("a", { href: address({ topic: column.number }) }, chip(column))
      : html("bdi", {}, column);
  const shaded = ({ text, heat, href }) =>
    html(
      "td",
      text ? { style: `background:${heatColour(heat)}` } : {},
      text && href ? html("a", { href }, text) : text,
    );
  return html(
    "div",
    { class: "boxed scroll", tabindex: 0 },
    html(
      "table",
      { class: columns[0].colour ? "heat matrix" : "heat" },
      html(
        "thead",
        {},
        html(
          "tr",
          {},
          html("th", { scope: "col" }, "Topic"),
          part.map((j) => html("th", { scope: "col" }, head(columns[j]))),
        ),
      ),
      html(
        "tbody",
        {},
        rows.map((topic, i) =>
          html(
            "tr",
            {},
            html("th", { scope: "row" }, topicLink(topic)),
            part.map((j) => shaded(cell(i, j))),
          ),
        ),
      ),
    ),
  );
}

// Paper cannot scroll, so a wide table is printed in parts. `room` is the number of columns that fit
// each way round, since the reader turns the paper after the page has been prepared.
const forPrint = new Map();
function gridView(name, grid, room) {
  const parts = html("div", { class: "paper" }),
    all = [...grid.columns.keys()];
  const inParts = ([orientation, most]) =>
    html(
      "div",
      { class: orientation },
      inRuns(all, Math.ceil(all.length / Math.ceil(all.length / most))).map((run) =>
        gridTable(grid, run),
      ),
    );
  forPrint.set(name, () => refill(parts, Object.entries(room).map(inParts)));
  return [
    html(
      "div",
      { class: "screen" },
      html("p", { class: "note narrow-only" }, "The table slides sideways."),
      gridTable(grid),
    ),
    parts,
  ];
}
