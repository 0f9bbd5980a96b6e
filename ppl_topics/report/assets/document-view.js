// One document in the panel.

// Whole percentages that add up to 100: the largest remainders are rounded up.
function wholePercents(shares) {
  const whole = shares.map((share) => Math.floor(100 * share + 1e-6));
  const remainder = (i) => 100 * shares[i] - whole[i];
  const order = [...shares.keys()].sort((one, other) => remainder(other) - remainder(one));
  for (const i of order.slice(0, Math.max(0, 100 - sum(whole)))) whole[i]++;
  return whole;
}

function mixturePart(at) {
  if (mainTopic(at) === NO_TOPIC) return part("No topic", "It has no words to go by.");
  const shares = [...thousandths.subarray(depth * at, depth * (at + 1))].map((n) => n / 1000);
  const percents = wholePercents([...shares, Math.max(0, 1 - sum(shares))]),
    rest = percents.pop();
  const rows = percents.map((value, i) => [topics[leading[depth * at + i]], value]);
  const odd = data.disagreements.find((row) => row.document === at);
  return [
    part(
      "Its topics",
      odd &&
        `By its words alone it is ${percent(odd.text_share)} topic ${odd.text_topic}, but topic ` +
          `${odd.link_topic} leads ${ledNeighbours(odd)} documents linked with it. ` +
          "These are its shares in the fit.",
    ),
    topicList(
      rows.filter(([, value], i) => value || !i),
      (value) => `${value}%`,
      { longest: 100 },
    ),
    rest > 0 && html("p", { class: "item pair" }, "All other topics", amount(`${rest}%`)),
  ];
}

function neighboursPart(at, { cites, citedBy, linked }) {
  const [all = []] = linked,
    directed = new Set([...cites, ...citedBy]),
    tally = tallyOf(all);
  // The topics that lead most of them come first, so a list's first rows show what the tally says.
  const weight = (each) => tally.get(mainTopic(each)) ?? 0;
  const list = (title, meaning, documents, total = 0) => {
    const heading = `${title} (${ofAll(documents.length, total)})`;
    documents.sort((one, other) => weight(other) - weight(one) || byStanding(one, other));
    return documentsPart(heading, meaning, fileName(title), documents) || part(heading);
  };
  const of = (network) => linked[networks.indexOf(network)];
  const byKind = (topic) =>
    facts(
      singleNetworks.map((network) => {
        const count = of(network).filter((each) => mainTopic(each) === topic).length;
        return count > 0 && `${number(count)} by ${network.label} links`;
      }),
    );
  return [
    all.length > 1 &&
      whereTheyFall(all, 5, {
        title: `Linked with ${ofAll(all.length, degrees[at])} documents, which are led by`,
        remark: hasKinds && byKind,
      }),
    citedHere && [
      part(
        "",
        "The lists below hold only documents of this collection" +
          `${data.pairs.whole ? "" : ", and of those only a sample"}.`,
      ),
      list(SAY.cites, "", cites),
      list(SAY.citedBy, "", citedBy, citedHere[at]),
    ],
    singleNetworks
      .filter((network) => of(network).some((each) => !directed.has(each)))
      .map((network) =>
        hasKinds
          ? list(headOf(network), `${capitalised(network.meaning)}.`, of(network))
          : list("Linked with", "", of(network), degrees[at]),
      ),
  ];
}

function showDocument(at) {
  const neighbours = neighboursOf(at),
    doi = doiOf(at);
  const web = `https://doi.org/${doi.split("/").map(encodeURIComponent).join("/")}`;
  const signature = (author, i) => [
    i > 0 && "; ",
    html("a", { class: "action", href: address({ author }) }, html("bdi", {}, asSigned(author))),
  ];
  fill(
    nameOf(at),
    backLink(),
    html("h3", { dir: "auto" }, nameOf(at)),
    data.authors && html("p", { class: "byline" }, authorsOf(at).map(signature)),
    note(
      facts(
        describing(at),
        standing(at),
        untitled[at] && titles[at] && "shown by a few of its words, as it has no title",
      ),
    ),
    note(
      doi &&
        html(
          "a",
          { class: "action", href: web, target: "_blank", rel: "noopener" },
          `doi.org/${doi}`,
        ),
      doi && " ",
      doi !== ids[at] && ["id ", html("bdi", {}, ids[at])],
    ),
    mixturePart(at),
    neighboursPart(at, neighbours),
  );
  light(
    [at, ...Object.values(neighbours).flat(2)],
    `“${nameOf(at)}”, which is ringed, and the documents linked with it`,
    at,
  );
}
