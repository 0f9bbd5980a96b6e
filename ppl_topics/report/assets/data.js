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

const { topics, groupings } = data;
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
for (const grouping of groupings) grouping.codes = unpack(grouping.codes, Int8Array);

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
const isSample = ids.length < data.total;

// The database's count if there is one, as in the tables.
const citationsOf = (at) => (citedAnywhere?.[at] >= 0 ? citedAnywhere[at] : (citedHere?.[at] ?? 0));
const byStanding = (one, other) =>
  citationsOf(other) - citationsOf(one) || degrees[other] - degrees[one];

const members = new Map([...topics, NO_TOPIC].map((topic) => [topic, []]));
ids.forEach((_, at) => members.get(mainTopic(at)).push(at));

// Calls `visit(one, other, kind)` for each two documents that are joined, with these bits set.
const LINKED = 1,
  CITES = 2,
  CITED_BY = 4;
function eachPair(visit) {
  for (let one = 0; one < ids.length; one++) {
    for (let i = pairStarts[one]; i < pairStarts[one + 1]; i++)
      visit(one, pairEntries[i] >>> 3, pairEntries[i] & 7);
  }
}

function neighboursOf(at) {
  const found = { cites: [], citedBy: [], others: [] };
  eachPair((one, other, kind) => {
    if (one !== at && other !== at) return;
    const [neighbour, out, back] = one === at ? [other, CITES, CITED_BY] : [one, CITED_BY, CITES];
    if (kind & out) found.cites.push(neighbour);
    if (kind & back) found.citedBy.push(neighbour);
    if (kind === LINKED) found.others.push(neighbour);
  });
  return found;
}

// Document -> how many of the links between two topics it has.
function bridges(first, second) {
  const found = new Map();
  eachPair((one, other, kind) => {
    const a = mainTopic(one),
      b = mainTopic(other);
    if (!(kind & LINKED) || !((a === first && b === second) || (a === second && b === first)))
      return;
    for (const at of [one, other]) found.set(at, (found.get(at) ?? 0) + 1);
  });
  return found;
}

// Hyperlinks and replies have a direction too, but are not citations.
const SAY = data.cites
  ? { cites: "Cites", citedBy: "Cited by", mostCited: "Most cited" }
  : {
      cites: "Links to",
      citedBy: "Linked from",
      mostCited: citedAnywhere ? "Most cited" : "Most linked to",
    };
