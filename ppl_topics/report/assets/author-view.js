// One author, or one source, in the panel.
const authorRow = (author) =>
  countedRow(
    authors.names[author],
    documentsOf(author).length,
    address({ author: authors.names[author] }),
  );

// These documents in each year, stacked by leading topic.
function timelinePart(name, file, documents) {
  const time = groupings.find((grouping) => grouping.is_time),
    dated = time ? documents.filter((at) => time.codes[at] >= 0) : [];
  if (!dated.length) return null;
  const codes = [...new Set(dated.map((at) => time.codes[at]))],
    first = Math.min(...codes);
  const labels = time.labels.slice(first, Math.max(...codes) + 1),
    order = [...tallyOf(dated).keys()];
  const stacks = labels.map((_, i) =>
    [...tallyOf(dated.filter((at) => time.codes[at] === first + i))].sort(
      ([one], [other]) => order.indexOf(one) - order.indexOf(other),
    ),
  );
  const grouping = { ...time, labels, sizes: stacks.map((stack) => sum(stack.map(([, n]) => n))) };
  const left = documents.length - dated.length;
  const caption =
    `Each document${inSample} counts once, in the colour of its leading topic.` +
    (left ? ` Left out: ${counted(left, "document")} without a date.` : "");
  const figure = () =>
    sheet(
      `${name}: topics by ${time.column}`,
      caption,
      620,
      sizeChart(grouping, 620, stacks, 220),
      legend(order, 620, 2),
    );
  const table = () =>
    stacks.flatMap((stack, i) =>
      stack.map(([topic, count]) => ({
        [groupColumn(time)]: labels[i],
        ...topicCells(topic),
        documents: count,
      })),
    );
  const reading = (i) =>
    stacks[i].length &&
    `${labels[i]}: ` +
      stacks[i].map(([topic, count]) => `${number(count)} in topic ${topic.number}`).join(", ");
  return html(
    "div",
    { "data-list": "timeline" },
    part(`Topics by ${time.column}`, caption, saveButtons(`${file}_topics`, { figure, table })),
    readable(grouping, sizeChart(grouping, 340, stacks), 340, reading),
  );
}

function showOutput(name, file, documents, ...more) {
  fill(
    name,
    backLink(),
    html("h3", { dir: "auto" }, name),
    more,
    timelinePart(name, file, documents),
    whereTheyFall(documents, topics.length, { title: "The leading topics of the documents" }),
    documentsPart(
      counted(documents.length, "document") + inSample,
      "",
      `${file}_documents`,
      documents.sort(byStanding),
      25,
    ),
  );
  light(documents, `the documents of ${name}`);
}

function showAuthor(author) {
  const namesakes = possiblyTheSame(author),
    list = html("ul");
  showOutput(
    authors.names[author],
    "author",
    documentsOf(author),
    namesakes.length > 0 &&
      html(
        "div",
        { "data-list": "namesakes" },
        part(
          "May be the same person",
          "These are counted apart, as the names alone do not decide.",
        ),
        list,
        growing(list, namesakes, authorRow, 3),
      ),
  );
}

const showSource = (source) => showOutput(sources.names[source], "source", documentsIn(source));
