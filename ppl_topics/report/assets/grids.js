// A grid as a table on the page.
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

// Paper cannot scroll, so a wide table is printed in parts.
const forPrint = new Map();
function gridView(name, grid, columnsOnPaper) {
  const parts = html("div", { class: "paper" }),
    { length } = grid.columns;
  const runs = inRuns(
    [...grid.columns.keys()],
    Math.ceil(length / Math.ceil(length / columnsOnPaper)),
  );
  forPrint.set(name, () =>
    refill(
      parts,
      runs.map((part) => gridTable(grid, part)),
    ),
  );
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
