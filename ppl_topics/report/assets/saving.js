// Saving tables as CSV, and figures as SVG or PNG. Nothing leaves the reader's computer.
function download(name, blob) {
  const link = html("a", { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}

// Text that a spreadsheet would run gets an apostrophe, as in the command's own tables.
function csvCell(value) {
  if (typeof value !== "string") return value ?? "";
  const isFormula =
    /^(?:[\s\p{Z}\p{C}]*[=+@＝＋－＠-]|[\t\r])/u.test(value) &&
    !/^[+-]?(?:\d+\.?\d*|\.\d+)$/.test(value);
  const text = (isFormula ? "'" : "") + value.replace(/([;\t\r\n])("*[=+@＝＋－＠-])/g, "$1'$2");
  return /[,";\t\r\n]|^[+-]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

// `rows` are objects with the same keys.
function saveTable(name, rows) {
  const table = [Object.keys(rows[0] ?? {}), ...rows.map(Object.values)];
  const text = table.map((row) => `${row.map(csvCell).join(",")}\n`).join("");
  const mark = /[^\0-\x7f]/.test(text) ? "\ufeff" : ""; // or Excel would garble accents
  download(`${name}.csv`, new Blob([mark, text], { type: "text/csv" }));
}

const asXml = (figure) =>
  new XMLSerializer()
    .serializeToString(figure)
    .replace(/[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]/g, " ");
const saveSvg = (name, figure) =>
  download(`${name}.svg`, new Blob([asXml(figure)], { type: "image/svg+xml" }));

async function savePng(name, figure) {
  const image = Object.assign(new Image(), {
    src: `data:image/svg+xml,${encodeURIComponent(asXml(figure))}`,
  });
  await image.decode();
  const scale = Math.min(3, 8000 / Math.max(image.width, image.height));
  const canvas = html("canvas", {
    width: Math.round(scale * image.width),
    height: Math.round(scale * image.height),
  });
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  canvas.toBlob((blob) => download(`${name}.png`, blob));
}

// Buttons for one table or figure. Both are made at the click, so they have the latest names.
function saveButtons(name, { figure, table, lead = "Save as" }) {
  const one = (kind, save) =>
    button(kind, save, {
      "data-save": `${name}.${kind.toLowerCase()}`,
      "aria-label": `Save ${name.replaceAll("_", " ")} as ${kind}`,
    });
  return html(
    "span",
    { class: "save" },
    lead,
    figure && [
      one("SVG", () => saveSvg(name, figure())),
      one("PNG", () => savePng(name, figure())),
    ],
    table && one("CSV", () => saveTable(name, table())),
  );
}

const topicCells = (topic) => ({ topic: topic.number, name: topic.name });

const documentRow = (at) => ({
  id: ids[at],
  title: untitled[at] ? "" : titles[at],
  ...(data.authors && { authors: authorsOf(at).map(asSigned).join("; ") }),
  ...(years && { year: years[at] || "" }),
  ...(data.sources && { source: sourceOf(at) }),
  doi: doiOf(at),
  ...topicCells(mainTopic(at)),
  share: mainShare(at),
  ...((citedAnywhere || citedHere) && { citations: citationsOf(at) }),
});
