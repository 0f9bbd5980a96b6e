// Saving tables, figures and the reader's choices. Nothing leaves the reader's computer.

// Some browsers keep nothing for a local file. `remember` says whether this one did.
function remember(key, value) {
  try {
    if (value === null) localStorage.removeItem(key);
    else localStorage.setItem(key, JSON.stringify(value));
    return true;
  } catch {
    return false;
  }
}

function recalled(key) {
  try {
    return JSON.parse(localStorage.getItem(key));
  } catch {
    return null;
  }
}

const fileName = (text) => folded(text).replaceAll(" ", "_");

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
  // Without the byte order mark, Excel would garble accents.
  download(`${name}.csv`, new Blob(["\ufeff", text], { type: "text/csv" }));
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
  // Safari on a phone draws nothing on a canvas of over 4096² pixels.
  const scale = Math.min(
    3,
    8000 / Math.max(image.width, image.height),
    4000 / Math.sqrt(image.width * image.height),
  );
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

const topicCells = (topic) => ({ topic: topic === NO_TOPIC ? "" : topic.number, name: topic.name });

const documentCells = (at) => ({
  id: ids[at],
  ...(!data.untitled && { title: untitled[at] ? "" : titles[at] }),
});

const documentRow = (at) => ({
  ...documentCells(at),
  ...(data.authors && { authors: authorsOf(at).map(asSigned).join("; ") }),
  ...(years && { year: years[at] || "" }),
  ...(data.sources && { source: sourceOf(at) }),
  ...(hasDois && { doi: doiOf(at) }),
  ...topicCells(mainTopic(at)),
  share: mainTopic(at) === NO_TOPIC ? "" : mainShare(at),
  ...((citedAnywhere || citedHere) && {
    [data.cites || citedAnywhere ? "citations" : "linked_from"]: citationsOf(at),
  }),
});
