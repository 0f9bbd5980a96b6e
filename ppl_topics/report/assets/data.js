// The fit, unpacked. A document is known by its position in these arrays.
const data = JSON.parse(document.getElementById("data").textContent);

function unpack(text, Type) {
  const characters = atob(text), bytes = new Uint8Array(characters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = characters.charCodeAt(i);
  return new Type(bytes.buffer);
}

const { topics, groupings } = data;
const { ids, titles } = data.documents;
const untitled = unpack(data.documents.untitled, Uint8Array);
const places = unpack(data.documents.places, Uint16Array);
const leading = unpack(data.documents.topics, Uint16Array);
const shares = unpack(data.documents.shares, Uint8Array);
const degrees = unpack(data.documents.degrees, Uint32Array);
const links = unpack(data.links, Uint32Array);
const depth = leading.length / ids.length;
for (const grouping of groupings) grouping.codes = unpack(grouping.codes, Int8Array);

const mainTopic = (at) => topics[leading[depth * at]];
const nameOf = (at) => titles[at] || ids[at];
const groupsOf = (at) => groupings.map((g) => g.labels[g.codes[at]]).filter(Boolean);
const byDegree = (one, other) => degrees[other] - degrees[one];
const documentsWhere = (test) => [...ids.keys()].filter(test);

function neighboursOf(at) {
  const found = [];
  for (let i = 0; i < links.length; i++) if (links[i] === at) found.push(links[i ^ 1]);
  return found;
}

// Search ignores case and accents.
const folded = (text) => text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").toLowerCase();
let searchable;

function search(query) {
  const terms = folded(query).split(/\s+/).filter(Boolean);
  const holdsAll = (text) => terms.every((term) => text.includes(term));
  searchable ??= ids.map((id, at) => folded(`${titles[at]} ${id}`));
  const exact = (at) => ids[at] === query;
  const wordsOf = (topic) => [...topic.probable, ...topic.distinctive].map(([word]) => word);
  return {
    documents: documentsWhere((at) => holdsAll(searchable[at]))
      .sort((one, other) => exact(other) - exact(one) || byDegree(one, other)),
    topics: topics.filter((topic) => holdsAll(folded(wordsOf(topic).join(" ")))),
  };
}
