// One topic in the panel.
// Rows of [name, documents].
function namesPart(title, kind, topic, rows) {
  const table = () =>
    rows.map(([name, documents]) => ({ ...topicCells(topic), [kind]: name, documents }));
  const row = ([name, count]) => countedRow(name, count, address({ [kind]: name }));
  return (
    rows.length > 0 &&
    html(
      "div",
      { "data-list": `${kind}s` },
      part(title, "", saveButtons(`topic_${topic.number}_${kind}s`, { table })),
      html("ul", {}, rows.map(row)),
    )
  );
}

function wordsPart(topic) {
  const lists = [
    [
      "Top words",
      "Frequent here, and more so than elsewhere. Each has this share of the topic's words.",
      topic.words,
      1,
      "Share of the topic's words",
    ],
    [
      "Distinctive words",
      "Seldom used elsewhere. The topic has this share of each word's uses.",
      topic.distinctive,
      0,
      "Share of the word's uses",
    ],
  ];
  const column = ([title, meaning, words, digits]) =>
    html(
      "div",
      {},
      html("h5", {}, title),
      note(meaning),
      html(
        "ul",
        {},
        words.map(([word, value]) =>
          html(
            "li",
            { class: "bar pair" },
            paint(topic, value / largest(words.map(([, each]) => each))),
            html("bdi", {}, word),
            amount(percent(value, digits)),
          ),
        ),
      ),
    );
  const drawn = ([title, , words, digits, axis]) =>
    stacked(
      [
        paragraph(title, 300, 13, { "font-weight": 700 }),
        bars(
          words.map(([word, value]) => [paragraph(word, 120, 12), value, topic.colour]),
          125,
          310,
          (value) => percent(value, digits),
          axis,
        ),
      ],
      6,
    );
  const caption = lists.map(([title, meaning]) => `${title}: ${meaning}`).join(" ");
  const figure = () =>
    sheet(`Topic ${topic.number}: ${topic.name}`, caption, 640, beside(lists.map(drawn), 330));
  const table = () =>
    lists.flatMap(([list, , words]) =>
      words.map(([word, share]) => ({ ...topicCells(topic), list, word, share })),
    );
  return [
    part("Words", "", saveButtons(`topic_${topic.number}_words`, { figure, table })),
    html("div", { class: "words" }, lists.map(column)),
  ];
}

function linksPart(topic, network) {
  const rows = network.pairs
    .filter((pair) => pairTopics(pair).includes(topic))
    .slice(0, 5)
    .map((pair) => [pairTopics(pair).find((each) => each !== topic), pair.links]);
  return (
    rows.length > 0 && [
      part(
        `${headOf(network)} to other topics`,
        `${percent(network.inside[topic.number])} of its ${linkNoun(network, 2)} stay inside it. ` +
          "Each row opens the documents behind its links.",
      ),
      topicList(rows, (count) => counted(count, "link"), {
        target: (other) => pairAddress(topic, other, network),
      }),
    ]
  );
}

function showTopic(topic) {
  const overTime = groupings.find((grouping) => grouping.ordered),
    file = `topic_${topic.number}`;
  const own = [...members.get(topic)].sort(byStanding);
  const counts = citedAnywhere
    ? "By the database's own count of citations."
    : "Counted among these documents only.";
  fill(
    `Topic ${topic.number}`,
    backLink(),
    html("h3", {}, topicName(topic), renameButton(topic)),
    note(
      `It takes ${percent(topic.share, 1)} of the average document, ` +
        `and is the leading topic of ${counted(topic.documents, "document")}. `,
      topic.trend && ["Over time: ", trendMark(topic)],
      " ",
      (topic.mark || topic.is_aside) && html("a", { href: "#diagnostics" }, weakness(topic)),
    ),
    wordsPart(topic),
    documentsPart(
      SAY.mostCited,
      `Of the documents that it leads. ${counts}`,
      `${file}_${fileName(SAY.mostCited)}`,
      topic.cited,
      5,
    ),
    documentsPart(
      "Typical documents",
      "They hold much of the topic, and use its own words.",
      `${file}_typical`,
      topic.typical,
      5,
      (at) => `${percent(mainShare(at))} this topic`,
    ),
    overTime && [
      part(
        `Share by ${overTime.column}`,
        "Dots are mean shares, and pale columns their 95% intervals.",
        saveButtons(`${file}_trend`, {
          figure: () => trendFigure(overTime, [topic]),
          table: () => shareRows(overTime, [topic]),
        }),
      ),
      trendView(overTime, topic, 340),
    ],
    namesPart("Authors with the most documents here", "author", topic, topic.authors),
    namesPart(SAY.sources, "source", topic, topic.sources),
    singleNetworks.map((network) => linksPart(topic, network)),
    documentsPart(
      `All that it leads${inSample} (${number(own.length)})`,
      "",
      `${file}_documents`,
      own,
    ),
  );
  light(own, `the documents that topic ${topic.number} leads`);
}
