// Finding authors by name. A name is { surname, given }, in folded words.
let parsedNames;
function namesOfAuthors() {
  parsedNames ??= (data.authors?.keys ?? []).map((key) => {
    const [surname, ...given] = key.split(" ").map(folded);
    return { surname, given };
  });
  return parsedNames;
}

let documentsByAuthor;
function documentsOf(author) {
  if (!documentsByAuthor) {
    documentsByAuthor = authors.names.map(() => []);
    for (const at of ids.keys())
      for (const each of authors.of(at)) documentsByAuthor[each].push(at);
  }
  return [...new Set(documentsByAuthor[author])];
}

const byOutput = (one, other) => documentsOf(other).length - documentsOf(one).length;

// Databases write "Gröller" as "Groller" or as "Groeller".
const withoutUmlauts = (surname) => surname.replace(/([aou])e/g, "$1");

// How well two lists of given names agree: 0 if they cannot be one person's, and more for each
// name or initial that they share. "Jeff" may be "Jeffrey" or "J.", and a middle name may be missing.
function agreement(one, other) {
  if (!one.length || !other.length) return 0;
  if (one.join("") === other.join("")) return 10;
  let score = 0;
  for (const [i, name] of one.slice(0, other.length).entries()) {
    if (!name.startsWith(other[i]) && !other[i].startsWith(name)) return 0;
    score += name.length === 1 || other[i].length === 1 ? 1 : name === other[i] ? 3 : 2;
  }
  return score;
}

// The ways to divide a query into a surname and given names. "Thomas Ertl" is hardly a Mr Thomas,
// so the surname comes first only before a comma or initials, or as a last resort.
function readings(query) {
  const terms = folded(query).split(" "),
    beforeComma = query.includes(",") ? folded(query.split(",")[0]).split(" ").length : 0;
  const found = [{ surname: terms.join(""), given: [], isLikely: true }];
  for (let cut = 1; cut < terms.length; cut++) {
    const [start, end] = [terms.slice(0, cut), terms.slice(cut)];
    const areInitials = end.every((term) => term.length === 1);
    found.push(
      { surname: end.join(""), given: start, isLikely: !beforeComma },
      { surname: start.join(""), given: end, isLikely: cut === beforeComma || areInitials },
    );
  }
  // "JJ" may be two initials.
  const runTogether = found.filter(({ given }) => given.length === 1 && given[0].length === 2);
  return [...found, ...runTogether.map((each) => ({ ...each, given: [...each.given[0]] }))];
}

// Author -> how well they fit the query, the best first. A fit is the given names' `agreement`, plus
// this if the query was read in a likely order.
const LIKELY = 100;
function authorsMatching(query) {
  const ways = readings(query),
    terms = folded(query).split(" "),
    found = [];
  const surnames = new Set(ways.map((way) => withoutUmlauts(way.surname)));
  namesOfAuthors().forEach(({ surname, given }, author) => {
    const isPossible =
      surnames.has(index.surnames[author]) ||
      terms.some((term) => term.length > 1 && index.authors[author].includes(term));
    if (!isPossible) return;
    const written = index.authors[author].split(" ");
    let fit = 0;
    for (const way of ways) {
      // "Wijk" finds "van Wijk".
      const isPart = surname.endsWith(way.surname) && written.includes(way.surname);
      if (!isPart && index.surnames[author] !== withoutUmlauts(way.surname)) continue;
      // Some people go by their middle name.
      const score = !way.given.length
        ? 1
        : agreement(way.given, given) || agreement(way.given, given.slice(1)) / 20;
      const exactness = surname === way.surname ? 1 : 0.3;
      if (score) fit = Math.max(fit, (way.isLikely ? LIKELY : 0) + score * exactness);
    }
    // A given name alone, or a name that is still being typed.
    const isBegun = (term) => written.some((word) => word.startsWith(term));
    if (!fit && terms.some((term) => term.length > 1 && written.includes(term)))
      fit = terms.every(isBegun) ? 0.01 : 0;
    if (fit && terms.length > 1 && written.join(" ") === terms.join(" ")) fit = 2 * LIKELY;
    if (fit) found.push([author, fit]);
  });
  // Beside a likely fit, one in the other order needs a whole given name, and not just an initial.
  const least = terms.length > 1 && found.some(([, fit]) => fit >= LIKELY) ? 3 : 0;
  return new Map(
    found
      .filter(([, fit]) => fit >= least)
      .sort(([one, fit], [other, otherFit]) => otherFit - fit || byOutput(one, other)),
  );
}

// Other authors whose names could be this one's. Two who share a document are two people.
function possiblyTheSame(author) {
  const names = namesOfAuthors(),
    { surname, given } = names[author],
    plain = withoutUmlauts(surname);
  const coauthors = new Set(documentsOf(author).flatMap(authors.of));
  const couldBe = (other) =>
    (withoutUmlauts(other.surname) === plain &&
      (agreement(given, other.given) ||
        agreement(given.slice(1), other.given) ||
        agreement(given, other.given.slice(1)) ||
        !(given.length || other.given.length))) ||
    (other.surname === given.join("") && surname === other.given.join(""));
  return [...names.keys()]
    .filter((each) => each !== author && !coauthors.has(each) && couldBe(names[each]))
    .sort(byOutput);
}
