// Search. Case, accents and punctuation make no difference.
const PLAIN_LETTERS = { ø: "o", ł: "l", đ: "d", ı: "i", ß: "ss", æ: "ae", œ: "oe" };
const UNSPACED = /[\p{Script=Han}\p{Script=Hiragana}\p{Script=Katakana}\p{Script=Thai}]/u;

function folded(text) {
  const lower = /^[ -~]*$/.test(text)
    ? text.toLowerCase()
    : text
        .normalize("NFKD")
        .toLowerCase()
        .replace(/[\u0300-\u036f]/g, "")
        .replace(/[øłđıßæœ]/g, (letter) => PLAIN_LETTERS[letter]);
  return lower.replace(/[^\p{L}\p{N}\p{M}]+/gu, " ").trim();
}

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text; // a bare percent sign
  }
}

// The DOI in a query such as "https://doi.org/10.1000/x" or "doi: 10.1000/x.".
const doiIn = (query) => decoded(query).match(/10\.\d{4,9}\/\S+/)?.[0];

// A publisher's address goes on after the DOI, as in "10.1000/x/full" or "10.1000/x?via=y".
const isAddressOf = (address, doi) =>
  address.toLowerCase().startsWith(doi.toLowerCase()) &&
  /^([/?#&]|\.pdf)/.test(address.slice(doi.length));

function documentWithId(id) {
  const at = ids.indexOf(id),
    doi = doiIn(id)?.toLowerCase();
  return at >= 0 || !doi ? at : ids.findIndex((_, each) => doiOf(each).toLowerCase() === doi);
}

// English plurals and their singulars. A wrong guess is seldom a word, and so finds nothing.
const ENDINGS = [
  ["s", ""],
  ["es", ""],
  ["ies", "y"],
  ["ices", "ex"],
  ["ices", "ix"],
  ["ses", "sis"],
  ["ves", "f"],
  ["a", "um"],
  ["a", "on"],
  ["i", "us"],
  ["men", "man"],
  ["ren", ""],
];

// What stands for a term in a folded text: the start of a word, or its plural or singular whole.
function formsOf(term) {
  const others = ENDINGS.flatMap(([plural, singular]) => [
    [plural, singular],
    [singular, plural],
  ])
    .filter(([from]) => from && term.endsWith(from) && term.length > from.length + 2)
    .map(([from, to]) => ` ${term.slice(0, -from.length)}${to} `);
  return [UNSPACED.test(term) ? term : ` ${term}`, ...others];
}

const index = {};
function buildIndex() {
  index.authors = authors.names.map((name) => folded(asSigned(name)));
  index.surnames = namesOfAuthors().map(({ surname }) => withoutUmlauts(surname));
  index.sources = sources.names.map((name) => ` ${folded(name.replaceAll("&", " and "))} `);
  index.titles = titles.map(folded);
  const others = (at) => [
    folded(`${ids[at]} ${data.documents.dois?.[at] ?? ""}`),
    years?.[at] || "",
    ...authors.of(at).map((author) => index.authors[author]),
  ];
  index.texts = ids.map((_, at) => ` ${index.titles[at]} ${others(at).join(" ")} `);
}

function search(query) {
  if (!index.texts) buildIndex();
  const doi = doiIn(query),
    typed = query.replace(/,?\set al\b\.?/i, ""),
    phrase = folded(doi ?? typed),
    terms = phrase.split(" ").filter(Boolean),
    forms = terms.map(formsOf);
  const hits = (text) => forms.filter((each) => each.some((form) => text.includes(form))).length;
  const holdsAll = (text) =>
    terms.length > 0 && forms.every((each) => each.some((form) => text.includes(form)));
  const people = terms.length && !doi ? authorsMatching(typed) : new Map();
  const authorFit = (at) => (people.size ? largest(authors.of(at).map((a) => people.get(a))) : 0);

  // A journal's words are in all its papers, so they count only for its whole name or as a last resort.
  const wholeName = ` ${folded(query.replaceAll("&", " and "))} `,
    sourceText = (at) => index.sources[sources.of(at)[0]] ?? "";
  const journals = [...index.sources.keys()]
    .filter((source) => holdsAll(index.sources[source]))
    .sort((one, other) => index.sources[one].length - index.sources[other].length);

  // Each test is tried only if those before it find nothing.
  const tight = terms.join("");
  const tests = !terms.length
    ? [(at) => `${titles[at]} ${ids[at]}`.includes(query)]
    : doi
      ? [
          (at) => folded(doiOf(at)) === phrase,
          (at) => index.texts[at].includes(phrase),
          (at) => doiOf(at) && isAddressOf(doi, doiOf(at)),
        ]
      : [
          (at) => holdsAll(index.texts[at]) || authorFit(at) || sourceText(at) === wholeName,
          (at) => holdsAll(index.texts[at] + sourceText(at)),
          (at) => index.texts[at].replaceAll(" ", "").includes(tight),
        ];
  let found = [];
  for (const test of tests) if (!found.length) found = documentsWhere(test);
  const isNear = !found.length && !doi && terms.length > 2;
  if (isNear) found = documentsWhere((at) => hits(index.texts[at]) >= 0.6 * terms.length);

  // The very title comes first, then the authors who fit best, then the words as they were typed.
  const closeness = (at) => {
    if (isNear) return hits(index.texts[at]);
    if (ids[at] === query || index.titles[at] === phrase) return Number.MAX_VALUE;
    const inTitle = ` ${index.titles[at]} `.includes(` ${phrase} `);
    return Math.max(authorFit(at), inTitle ? 2 : Number(index.texts[at].includes(` ${phrase}`)));
  };
  const ranks = new Map(found.map((at) => [at, closeness(at)]));
  const wordsOf = (topic) => [
    topic.name,
    ...[...topic.words, ...topic.distinctive].map(([word]) => word),
  ];
  return {
    isNear,
    documents: found.sort(
      (one, other) => ranks.get(other) - ranks.get(one) || byStanding(one, other),
    ),
    authors: [...people.keys()],
    sources: journals,
    topics: topics.filter((topic) => holdsAll(` ${folded(wordsOf(topic).join(" "))} `)),
  };
}
