// The fit, unpacked. A document is known by its position in these arrays.
const data = JSON.parse(document.getElementById("data").textContent);

function unpack(text, Type) {
  if (text === null) return null;
  if (Uint8Array.fromBase64) return new Type(Uint8Array.fromBase64(text).buffer);
  const characters = atob(text),
    bytes = new Uint8Array(characters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = characters.charCodeAt(i);
  return new Type(bytes.buffer);
}

// Each document's authors, or its source.
function unpackLists(lists) {
  if (!lists) return { names: [], of: () => [] };
  const starts = unpack(lists.starts, Uint32Array),
    items = unpack(lists.items, Uint32Array);
  return { names: lists.names, of: (at) => [...items.subarray(starts[at], starts[at + 1])] };
}

// The first network is all the links together. The single ones follow if there are several.
const { topics, groupings, networks } = data,
  hasKinds = networks.length > 1,
  singleNetworks = hasKinds ? networks.slice(1) : networks;
const listedTopics = topics.filter((topic) => !topic.is_aside);
const PLACES = 65535; // the map's width, in the units of `places`
const { ids, titles } = data.documents;
const untitled = unpack(data.documents.untitled, Uint8Array);
const places = unpack(data.documents.places, Uint16Array);
const leading = unpack(data.documents.topics, Uint16Array);
const thousandths = unpack(data.documents.shares, Uint16Array);
const degrees = unpack(data.documents.degrees, Uint32Array);
const years = unpack(data.documents.years, Uint16Array);
const citedHere = unpack(data.documents.cited_here, Uint32Array);
const citedAnywhere = unpack(data.documents.cited, Int32Array);
const lines = unpack(data.lines, Uint32Array);
const pairStarts = unpack(data.pairs.starts, Uint32Array);
const pairEntries = unpack(data.pairs.entries, Uint32Array);
const authors = unpackLists(data.authors),
  sources = unpackLists(data.sources);
const depth = leading.length / ids.length;
// A grouping's shares are by run: a group, or neighbouring periods of few documents together.
for (const grouping of groupings) {
  const { labels, sizes } = grouping;
  grouping.codes = unpack(grouping.codes, Int8Array);
  grouping.runs = grouping.runs.map(([first, last]) => ({
    first,
    last,
    name: first === last ? labels[first] : `${labels[first]} to ${labels[last]}`,
    size: sizes.slice(first, last + 1).reduce((a, b) => a + b),
  }));
  grouping.isPooled = grouping.runs.some(({ first, last }) => first < last);
}

for (const network of networks)
  network.byTopics = new Map(
    network.pairs.map((pair) => [`${pair.topic} ${pair.other_topic}`, pair]),
  );

const NO_TOPIC = { number: "–", name: "No topic", colour: data.no_topic, ink: "#000" };
const mainTopic = (at) => topics[leading[depth * at]] ?? NO_TOPIC;
const mainShare = (at) => thousandths[depth * at] / 1000;
const nameOf = (at) => titles[at] || ids[at];
const doiOf = (at) =>
  data.documents.dois?.[at] || (/^10\.\d{4,9}\/\S+$/.test(ids[at]) ? ids[at] : "");
const authorsOf = (at) => authors.of(at).map((author) => authors.names[author]);
// Without the bracket that tells namesakes apart.
const asSigned = (name) => name.replace(/ \((no id|[^()]*\d[^()]*)\)$/, "");
const sourceOf = (at) => sources.names[sources.of(at)[0]];
const documentsWhere = (test) => [...ids.keys()].filter(test);
const documentsIn = (source) => documentsWhere((at) => sources.of(at)[0] === source);
const hasDois = ids.some((_, at) => doiOf(at));
const isSample = ids.length < data.total;

// The database's count if there is one, as in the tables.
const citationsOf = (at) => (citedAnywhere?.[at] >= 0 ? citedAnywhere[at] : (citedHere?.[at] ?? 0));
const byStanding = (one, other) =>
  citationsOf(other) - citationsOf(one) || degrees[other] - degrees[one];

const members = new Map([...topics, NO_TOPIC].map((topic) => [topic, []]));
ids.forEach((_, at) => members.get(mainTopic(at)).push(at));

// Leading topic -> how many of these documents it leads, the commonest first.
function tallyOf(documents) {
  const tally = new Map();
  for (const topic of documents.map(mainTopic)) tally.set(topic, (tally.get(topic) ?? 0) + 1);
  return new Map([...tally].sort((one, other) => other[1] - one[1]));
}

// The low bits of a pair's entry say what joins the two documents, as in content.py.
const CITES = 1,
  CITED_BY = 2,
  LINKED = 4,
  KIND_BITS = 12;
const bitOf = (network) => LINKED << networks.indexOf(network);

// Calls `visit(one, other, kind)` for each two documents that are joined.
function eachPair(visit) {
  for (let one = 0; one < ids.length; one++) {
    for (let i = pairStarts[one]; i < pairStarts[one + 1]; i++)
      visit(one, pairEntries[i] >>> KIND_BITS, pairEntries[i] & (2 ** KIND_BITS - 1));
  }
}

// `linked` has a list for each network.
function neighboursOf(at) {
  const found = { cites: [], citedBy: [], linked: networks.map(() => []) };
  eachPair((one, other, kind) => {
    if (one !== at && other !== at) return;
    const [neighbour, out, back] = one === at ? [other, CITES, CITED_BY] : [one, CITED_BY, CITES];
    if (kind & out) found.cites.push(neighbour);
    if (kind & back) found.citedBy.push(neighbour);
    for (const [i, list] of found.linked.entries()) if (kind & (LINKED << i)) list.push(neighbour);
  });
  return found;
}

function eachPairBetween(first, second, bits, visit) {
  eachPair((one, other, kind) => {
    if ((kind & bits) !== bits) return;
    const a = mainTopic(one),
      b = mainTopic(other);
    if ((a === first && b === second) || (a === second && b === first)) visit(one, other);
  });
}

// Document -> with how many of the other topic's documents this network links it.
function bridges(first, second, network) {
  const found = new Map();
  eachPairBetween(first, second, bitOf(network), (...ends) => {
    for (const at of ends) found.set(at, (found.get(at) ?? 0) + 1);
  });
  return found;
}

function mutualPairs(first, second) {
  let count = 0;
  eachPairBetween(first, second, CITES | CITED_BY, () => count++);
  return count;
}

// Hyperlinks and replies have a direction too, but are not citations.
const SAY = data.cites
  ? {
      cites: "Cites",
      citedBy: "Cited by",
      mostCited: "Most cited",
      sources: "Journals and conferences",
    }
  : {
      cites: "Links to",
      citedBy: "Linked from",
      mostCited: citedAnywhere ? "Most cited" : "Most linked to",
      sources: citedAnywhere || hasDois ? "Journals and conferences" : "Sources",
    };
