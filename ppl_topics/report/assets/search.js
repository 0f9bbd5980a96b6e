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

let index;
function indexed() {
  const names = authors.names.map(folded),
    plainTitles = titles.map(folded);
  const others = (at) => [
    folded(`${ids[at]} ${data.documents.dois?.[at] ?? ""}`),
    years?.[at] || "",
    ...authors.of(at).map((author) => names[author]),
  ];
  return {
    names,
    plainTitles,
    texts: ids.map((_, at) => ` ${plainTitles[at]} ${others(at).join(" ")} `),
  };
}

// "Jeffrey Heer" is "Heer, J." and "Heer, JM", and "J. Heer" is "Heer, Jeffrey".
function isAuthor(name, terms) {
  if (!terms.some((term) => term.length > 1 && name.includes(term))) return false;
  const parts = name.split(" "),
    whole = terms.filter((term) => term.length > 1 && parts.includes(term));
  const initials = parts.filter((part) => part.length < 3 && !whole.includes(part)).join("");
  const fits = (term) => parts.some((part) => part.startsWith(term)) || initials.includes(term[0]);
  const first = terms.find((term) => !whole.includes(term));
  const isMiddleInitial = (term) =>
    term.length === 1 && terms.length > 2 && (term !== first || whole.length > 1);
  return whole.length > 0 && terms.every((term) => fits(term) || isMiddleInitial(term));
}

function search(query) {
  index ??= indexed();
  const doi = doiIn(query),
    phrase = folded(doi ?? query.replace(/\set al\b/i, "")),
    terms = phrase.split(" ").filter(Boolean);
  const starts = terms.map((term) => (UNSPACED.test(term) ? term : ` ${term}`));
  const holdsAll = (text) => starts.every((start) => text.includes(start));
  const people = new Set(
    [...index.names.keys()].filter((author) => isAuthor(index.names[author], terms)),
  );
  const isTheirs = (at) => people.size > 0 && authors.of(at).some((author) => people.has(author));
  const tight = terms.join("");
  const hits = (at) => starts.filter((start) => index.texts[at].includes(start)).length;

  // Each test is tried only if those before it find nothing.
  const tests = !terms.length
    ? [(at) => `${titles[at]} ${ids[at]}`.includes(query)]
    : doi
      ? [
          (at) => folded(doiOf(at)) === phrase,
          (at) => index.texts[at].includes(phrase),
          (at) => doiOf(at) && isAddressOf(doi, doiOf(at)),
        ]
      : [
          (at) => holdsAll(index.texts[at]) || isTheirs(at),
          (at) => index.texts[at].replaceAll(" ", "").includes(tight),
        ];
  let found = [];
  for (const test of tests) if (!found.length) found = documentsWhere(test);
  const isNear = !found.length && !doi && terms.length > 2;
  if (isNear) found = documentsWhere((at) => hits(at) >= 0.6 * terms.length);

  const closeness = (at) =>
    isNear
      ? hits(at)
      : ids[at] === query || index.plainTitles[at] === phrase
        ? 3
        : isTheirs(at) || ` ${index.plainTitles[at]} `.includes(` ${phrase} `)
          ? 2
          : Number(index.texts[at].includes(` ${phrase}`));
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
    authors: [...people],
    topics: topics.filter(
      (topic) => terms.length && holdsAll(` ${folded(wordsOf(topic).join(" "))}`),
    ),
  };
}
