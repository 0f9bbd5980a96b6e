// The panel beside the map: all the topics, one topic, one document, or what a search found.
const panel = byId("panel"), searchBox = byId("search");

const heading = (text) => html("h4", {}, text);
const note = (...parts) => html("p", { class: "note" }, parts.filter(Boolean).join(" · "));

function back() {
  return html("a", { class: "action", href: "#all" }, searchBox.value.trim() ? "← Search results" : "← All topics");
}

function fill(announcement, ...parts) {
  const hadFocus = panel.contains(document.activeElement);
  panel.replaceChildren();
  filled(panel, {}, parts).scrollTop = 0;
  if (hadFocus) panel.focus({ preventScroll: true });
  byId("status").textContent = announcement;
}

function showAll() {
  const rows = topics.map((topic) => [topic, topic.share]).sort((one, other) => other[1] - one[1]);
  const further = (topic) => topic.distinctive.map(([word]) => word).filter((word) => !topic.name.includes(word));
  fill("All topics", heading("Topics, by mean share of a document"),
    topicList(rows, (share) => percent(share, 1), { remark: (topic) => further(topic).slice(0, 6).join(", ") }));
  light(null);
}

function wordBars(topic, title, meaning, words, digits) {
  const longest = largest(words.map(([, value]) => value));
  return html("div", {}, html("h4", { title: meaning }, title), html("ul", {}, words.map(([word, value]) =>
    html("li", { class: "bar pair", title: `${word}: ${percent(value, digits)} ${meaning}` },
      paint(topic, value / longest), html("bdi", {}, word), amount(percent(value, digits))))));
}

function showTopic(topic) {
  const overTime = groupings.find((grouping) => grouping.ordered);
  const own = [...members[topic.number]].sort(byDegree);
  fill(`Topic ${topic.number}`, back(), html("h3", {}, topicName(topic)),
    note(`${percent(topic.share, 1)} of the mean document`, `largest in ${counted(topic.documents, "document")}`),
    html("div", { class: "words" },
      wordBars(topic, "Probable words", "of the topic's words", topic.probable, 1),
      wordBars(topic, "Distinctive words", "of the word's uses are in this topic", topic.distinctive, 0)),
    overTime && [heading(`Share by ${overTime.column}`), trend(overTime, topic, 380)],
    heading("Top documents"),
    html("ul", {}, topic.best.map((at, i) => documentItem(at, `${percent(topic.best_shares[i])} this topic`))),
    topic.linked.length > 0 && [
      heading(`Links to other topics (${percent(topic.inside)} stay inside)`),
      topicList(topic.linked.map(([other, share]) => [topics[other], share]), (share) => percent(share, 1))],
    own.length > 0 && [heading(links.length ? "Its documents, most linked first" : "Its documents"), documentList(own, 10)]);
  light(own);
}

function showDocument(at) {
  const neighbours = neighboursOf(at).sort(byDegree), isDoi = /^10\.\d{4,9}\/\S+$/.test(ids[at]);
  const mixture = Array.from({ length: depth }, (_, i) => [topics[leading[depth * at + i]], shares[depth * at + i] / 100]);
  const address = () => `https://doi.org/${ids[at].split("/").map(encodeURIComponent).join("/")}`;
  const part = neighbours.length < degrees[at] ? `${number(neighbours.length)} of its ` : "";
  fill(nameOf(at), back(), html("h3", { dir: "auto" }, nameOf(at)),
    html("p", { class: "note" }, isDoi
      ? html("a", { class: "action", href: address(), target: "_blank", rel: "noopener" }, ids[at])
      : ["id ", html("bdi", {}, ids[at])]),
    note(...groupsOf(at), untitled[at] && titles[at] && "shown by its key words, as it has no title"),
    heading("Largest topics"), topicList(mixture.filter(([, share], i) => share || !i), percent, { longest: 1 }),
    degrees[at] > 0 && [heading(part + counted(degrees[at], "linked document")), documentList(neighbours)]);
  light([at, ...neighbours], at);
}

function showSearch(query) {
  const found = search(query), tally = new Map();
  for (const at of found.documents) tally.set(mainTopic(at), (tally.get(mainTopic(at)) ?? 0) + 1);
  const summary = `${counted(found.documents.length, "document")} found` + (ids.length < data.total ? " in the sample" : "");
  fill(summary,
    found.topics.length > 0 && [
      heading(`In the top words of ${counted(found.topics.length, "topic")}`),
      html("ul", {}, found.topics.map((topic) => html("li", { class: "item" }, topicLink(topic))))],
    found.documents.length > 5 && [
      heading("Where the documents fall"),
      topicList([...tally].sort((one, other) => other[1] - one[1]).slice(0, 3), number)],
    heading(summary), documentList(found.documents));
  light(found.documents);
}
