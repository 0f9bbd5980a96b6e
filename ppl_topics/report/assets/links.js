// The links between topics, and the documents whose links and text disagree.
const pairTopics = (pair) => [topics[pair.topic], topics[pair.other_topic]];
const pairOf = (network, one, other) => network.byTopics.get(`${one.number} ${other.number}`);
const columnOf = (network) => (network.label ? `${network.label}_links` : "links");
const capitalised = (text) => text.replace(/^./u, (letter) => letter.toUpperCase());
const headOf = (network) =>
  network.label ? capitalised(`${network.label} links`) : hasKinds ? "All links" : "Links";

// The number of links between two topics, or null if the page does not hold it.
const linksBetween = (network, one, other) =>
  pairOf(network, one, other)?.links ?? (network.pairs.length < network.linked_pairs ? null : 0);

const pairCells = (one, other) => ({
  ...topicCells(one),
  other_topic: other.number,
  other_name: other.name,
});

const pairRow = (network, pair) => ({
  ...pairCells(...pairTopics(pair)),
  ...Object.fromEntries(
    networks.map((each) => [columnOf(each), linksBetween(each, ...pairTopics(pair))]),
  ),
  [network.label ? `expected_${columnOf(network)}` : "expected"]: pair.expected,
  ...("forward" in pair && {
    [`${fileName(SAY.cites)}_other`]: pair.forward,
    [`${fileName(SAY.citedBy)}_other`]: pair.backward,
  }),
});

function showPairs(network) {
  const { pairs } = network,
    file = `topic_${fileName(columnOf(network))}`;
  if (!pairs.length)
    return refill(byId("pairs"), note(`No ${linkNoun(network)} joins two different topics.`));
  const columns = [...networks.filter((each) => each !== network), network];
  const cells = (pair) => [
    ...pairTopics(pair).map(topicLink),
    ...columns.map((each) => {
      const count = linksBetween(each, ...pairTopics(pair));
      return each === network ? html("b", {}, number(count)) : count === null ? "–" : number(count);
    }),
    pair.expected < 1 ? "<1" : number(pair.expected),
    html(
      "a",
      { class: "action", href: pairAddress(...pairTopics(pair), network) },
      "Open documents",
    ),
  ];
  const heads = [...columns.map(headOf), "By chance", "Bridges"].map((head) => `${head}#`);
  refill(
    byId("pairs"),
    hasKinds && note(`The order and “By chance” go by ${linkNoun(network, 2)}.`),
    pairs.length < network.linked_pairs &&
      note(`These are the first ${number(pairs.length)} of ${number(network.linked_pairs)} pairs.`),
    saveButtons(file, { table: () => pairs.map((pair) => pairRow(network, pair)) }),
    rowsTable(["Topic", "Other topic", ...heads], pairs, cells, 10),
  );
}

function showMatrix(network) {
  const counts = network.matrix,
    rows = data.in_matrix.map((k) => topics[k]),
    top = network.pairs[0]?.links ?? 1;
  const cell = (i, j) => ({
    text: counts[i][j] ? number(counts[i][j]) : "",
    heat: i === j ? null : (counts[i][j] / top) ** 0.7,
    href: i === j ? address({ topic: rows[i].number }) : pairAddress(rows[i], rows[j], network),
  });
  const grid = { rows, columns: rows, across: "Other topic", cell };
  const which =
    rows.length < listedTopics.length ? `of the ${rows.length} largest topics` : "topics";
  const caption =
    `The number of ${linkNoun(network, 2)} between each two ${which}; a stronger blue means ` +
    "more. Grey cells are the links inside a topic. A document counts for its leading topic.";
  const table = () =>
    rows.flatMap((one, i) =>
      rows.map((other, j) => ({ ...pairCells(one, other), [columnOf(network)]: counts[i][j] })),
    );
  refill(
    byId("matrix"),
    note(caption, html("span", { class: "screen" }, " A cell opens the documents behind it.")),
    saveButtons(network.label ? `${fileName(network.label)}_link_matrix` : "link_matrix", {
      figure: () => gridFigure(`${headOf(network)} between topics`, caption, grid),
      table,
    }),
    gridView("matrix", grid, { portrait: 18, landscape: 26 }),
  );
}

function showLinks(network) {
  showPairs(network);
  showMatrix(network);
  for (const [i, each] of byId("kinds").querySelectorAll("button").entries())
    each.setAttribute("aria-pressed", networks[i] === network);
}

function startLinks() {
  if (hasKinds)
    refill(
      byId("kinds"),
      "Count and rank by",
      networks.map((network) => button(headOf(network), () => showLinks(network))),
    );
  showLinks(networks[0]);
}

function directionsBetween(one, other) {
  const { forward, backward } = pairOf(networks[0], one, other) ?? {},
    verb = SAY.cites.toLowerCase();
  if (!forward && !backward) return "";
  const mutual = mutualPairs(one, other);
  return (
    ` The first ${verb} the second ${counted(forward, "time")}, and the second the first ` +
    `${counted(backward, "time")}.` +
    (mutual ? ` In ${counted(mutual, "pair")} of documents, each ${verb} the other.` : "")
  );
}

function showPair(one, other, network) {
  const found = bridges(one, other, network),
    pair = pairOf(network, one, other);
  const documents = [...found.keys()].sort(
    (a, b) => found.get(b) - found.get(a) || byStanding(a, b),
  );
  const across = (at) =>
    `linked with ${number(found.get(at))} of topic ${(mainTopic(at) === one ? other : one).number}`;
  const choice = (each) =>
    html(
      "a",
      { class: "choice", href: pairAddress(one, other, each), "aria-current": each === network },
      headOf(each),
    );
  fill(
    `Topics ${one.number} and ${other.number}`,
    backLink(),
    html("h3", {}, topicLink(one)),
    html("h3", {}, topicLink(other)),
    hasKinds && html("p", { class: "choices" }, networks.map(choice)),
    note(
      pair
        ? `They are joined by ${countedLinks(pair.links, network)}, ` +
            `where chance would give ${pair.expected < 1 ? "under one" : number(pair.expected)}.`
        : !documents.length && `No ${linkNoun(network)} joins them.`,
      directionsBetween(one, other),
    ),
    documentsPart(
      `Documents that bridge them (${number(documents.length)})`,
      `Those with the most ${linkNoun(network, 2)} to the other topic come first` +
        `${data.pairs.whole ? "" : ", as counted in a sample"}.`,
      `bridges_${one.number}_${other.number}`,
      documents,
      25,
      across,
    ),
  );
  const which = `whose ${linkNoun(network, 2)} bridge topics ${one.number} and ${other.number}`;
  light(documents, `the documents ${which}`);
}

const ledNeighbours = (row) => `${number(row.link_share * row.links)} of ${number(row.links)}`;

function showDisagreements() {
  const side = (topic, text) =>
    html("div", { class: "pair" }, topicLink(topics[topic]), amount(text));
  const table = () =>
    data.disagreements.map(({ document: at, links, ...row }) => ({
      ...documentCells(at),
      ...row,
      linked_documents: links,
      text_name: topics[row.text_topic].name,
      link_name: topics[row.link_topic].name,
    }));
  refill(
    byId("disagreeing"),
    saveButtons("disagreements", { table }),
    rowsTable(
      ["Document", "Its words alone say", "Its linked documents say"],
      data.disagreements,
      (row) => [
        documentLink(row.document),
        side(row.text_topic, percent(row.text_share)),
        side(row.link_topic, ledNeighbours(row)),
      ],
      10,
    ),
  );
}
