// The sections below the map: the topics, the links and the checks.
const pairTopics = (pair) => [topics[pair.topic], topics[pair.other_topic]];
const pairRow = ({ topic, other_topic, ...counts }) => ({
  ...topicCells(topics[topic]),
  other_topic,
  other_name: topics[other_topic].name,
  ...counts,
});

function showLinks() {
  const pairs = data.topic_pairs,
    { counts } = data.matrix,
    rows = data.matrix.topics.map((k) => topics[k]);
  refill(
    byId("pairs"),
    !pairs.length
      ? html("p", {}, "No link joins two different topics.")
      : [
          saveButtons("topic_links", { table: () => pairs.map(pairRow) }),
          rowsTable(
            ["Topic", "Other topic", "Links#", "By chance#", "Bridges#"],
            pairs,
            (pair) => [
              ...pairTopics(pair).map(topicLink),
              html("b", {}, number(pair.links)),
              pair.expected < 1 ? "<1" : number(pair.expected),
              html(
                "a",
                { class: "action", href: pairAddress(...pairTopics(pair)) },
                "Open documents",
              ),
            ],
            10,
          ),
        ],
  );
  const top = pairs[0]?.links ?? 1;
  const cell = (i, j) => ({
    text: counts[i][j] ? number(counts[i][j]) : "",
    heat: i === j ? null : (counts[i][j] / top) ** 0.7,
    href: i === j ? address({ topic: rows[i].number }) : pairAddress(rows[i], rows[j]),
  });
  const grid = { rows, columns: rows, cell };
  const caption =
    "The number of links between each two topics; darker cells have more. " +
    "Grey cells are the links inside a topic. " +
    "A document counts for its leading topic.";
  const table = () =>
    rows.flatMap((one, i) =>
      rows.map((other, j) =>
        pairRow({ topic: one.number, other_topic: other.number, links: counts[i][j] }),
      ),
    );
  refill(
    byId("matrix"),
    note(caption, html("span", { class: "screen" }, " A cell opens the documents behind it.")),
    saveButtons("link_matrix", {
      figure: () => gridFigure("Links between topics", caption, grid),
      table,
    }),
    gridView("matrix", grid, 15),
  );
}

function showDisagreements() {
  const side = (topic, share) =>
    html("div", { class: "pair" }, topicLink(topics[topic]), amount(percent(share)));
  const table = () =>
    data.disagreements.map(({ document, ...row }) => ({
      id: ids[document],
      title: titles[document],
      ...row,
      text_name: topics[row.text_topic].name,
      link_name: topics[row.link_topic].name,
    }));
  refill(
    byId("disagreeing"),
    saveButtons("disagreements", { table }),
    rowsTable(
      ["Document", "Its words say", "Its links say", "Links#"],
      data.disagreements,
      (row) => [
        documentLink(row.document),
        side(row.text_topic, row.text_share),
        side(row.link_topic, row.link_share),
        number(row.links),
      ],
      10,
    ),
  );
}

const topicRows = () =>
  topics.map((topic) => ({
    ...topicCells(topic),
    share: topic.share,
    documents: topic.documents,
    top_words: topic.words
      .slice(0, 10)
      .map(([word]) => word)
      .join(", "),
    coherence: topic.coherence,
    ...(data.matrix && { links_inside: topic.inside }),
    ...topic.trend,
    caution: topic.mark,
  }));

const byShare = [...topics].sort((one, other) => other.share - one.share);
const sharesFigure = () =>
  sheet(
    "Topics",
    "Each topic's mean share of a document.",
    720,
    bars(
      byShare.map((topic) => [topicKey(topic, 320), topic.share, topic.colour]),
      330,
      720,
      (share) => percent(share, 1),
    ),
  );

function showChecks() {
  const heads = [
    "Topic",
    "Check",
    "Leads in#",
    "Coherence#",
    ...(data.matrix ? ["Links inside#"] : []),
  ];
  refill(
    byId("checks"),
    saveButtons("topic_checks", { table: topicRows }),
    rowsTable(heads, topics, (topic) =>
      [
        topicLink(topic),
        weakness(topic) || "passed",
        number(topic.documents),
        topic.coherence?.toFixed(2) ?? "–",
        topic.inside === null ? "–" : percent(topic.inside),
      ].slice(0, heads.length),
    ),
  );
  if (!byId("history")) return;
  const width = Math.min(560, innerWidth - 54),
    title = "Objective by step";
  const figure = () => sheet(title, byId("history-meaning").textContent, 560, historyChart(560));
  const table = () => data.history.map(([step, objective]) => ({ step, objective }));
  refill(
    byId("history"),
    inline(historyChart(width), width, title),
    saveButtons("objective", { figure, table }),
  );
}

function showSections() {
  byId("topic-buttons").prepend(
    saveButtons("topics", { figure: sharesFigure, table: topicRows, lead: "Save the shares as" }),
  );
  for (const grouping of groupings) showShares(grouping);
  if (byId("slopes")) showSlopes();
  if (data.matrix) showLinks();
  if (byId("disagreeing")) showDisagreements();
  showChecks();
  forPrint.set("map", () => refill(byId("printed-map"), mapFigure()));
}
