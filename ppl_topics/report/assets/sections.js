// The sections below the map: the topics and the checks.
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
    reproducibility: topic.reproducibility,
    ...Object.fromEntries(
      networks.map((each) => [`${columnOf(each)}_inside`, each.inside[topic.number]]),
    ),
    ...topic.trend,
    caution: topic.mark,
    ...(listedTopics.length < topics.length && { set_aside: topic.is_aside }),
  }));

const byShare = [...listedTopics].sort((one, other) => other.share - one.share);
const sharesFigure = () =>
  sheet(
    "Topics",
    `How much of the average document each topic takes, over ${counted(data.total, "document")}.`,
    720,
    bars(
      byShare.map((topic) => [topicKey(topic, 320), topic.share, topic.colour]),
      330,
      720,
      (share) => percent(share, 1),
      "Mean share of a document",
    ),
  );

// Two rare words may never meet by mere chance. Coherence counts that as -1, and the check does not.
function checkOf(topic) {
  if (topic.mark || topic.is_aside) return weakness(topic);
  if (topics.length === 1) return "not checked";
  if (!(topic.coherence < 0)) return "passed";
  return [
    "unclear",
    note(
      "Some of its top words seldom or never meet, which pulls coherence below 0. " +
        "Given how rare they are, that is not enough to mark it weak.",
    ),
  ];
}

function showChecks() {
  const heads = ["Leads in", "Coherence", "Reproducibility"];
  heads.push(...networks.map((each) => `${headOf(each)} inside`));
  const inside = (share) => (share === null ? "–" : percent(share));
  refill(
    byId("checks"),
    saveButtons("topic_checks", { table: topicRows }),
    rowsTable(["Topic", "Check", ...heads.map((head) => `${head}#`)], topics, (topic) => [
      topicLink(topic),
      checkOf(topic),
      number(topic.documents),
      topic.coherence?.toFixed(2) ?? "–",
      topic.reproducibility?.toFixed(2) ?? "–",
      ...networks.map((each) => inside(each.inside[topic.number])),
    ]),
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
  if (networks.length) startLinks();
  if (byId("disagreeing")) showDisagreements();
  showChecks();
}
