"""Reading and tokenising, as a ratio to CountVectorizer alone; and how resolving references scales.

The abstracts are generated: 150 words each, drawn by Zipf's law, with stop words among them.
The real ones are those of `vis`, repeated.

The last rows time a large Web of Science export: reading it, and the whole default command on two
cores. If PPL_TOPICS_BEFORE names a checkout of an earlier release, that runs the command too.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer

import ppl_topics as pt
from benchmarks.common import DATA, Row, main, seconds, timed

REFERENCES = 30
EXPORT = DATA.parent / "exports/wos-plain.txt"
WORKS_A_RECORD, REPEATS_A_RECORD = 42, 19  # 7,900 records then have 340,000 distinct references
COMMON = ["the", "of", "and", "in", "to", "we", "is", "for", "that", "with"]


def sentences(count, length, random):
    letters = random.choice(list("abcdefghijklmnopqrstuvwxyz"), (50_000, 8))
    words = np.array(COMMON + ["".join(word) for word in letters], dtype=object)
    chances = 1 / np.arange(1, len(words) + 1)
    drawn = random.choice(len(words), (count, length), p=chances / chances.sum())
    return [" ".join(words[row]).capitalize() + "." for row in drawn]


def scopus_export(count, random):
    """Papers whose free-text references, without DOIs, cite the collection half of the time."""
    titles = sentences(2 * count, 10, random)
    cited = [
        f"Author{number} A.; Author B., {title}, Journal, 1, pp. 1-9, ({2000 + number % 20})"
        for number, title in enumerate(titles)
    ]
    lists = random.integers(2 * count, size=(count, REFERENCES))
    return pd.DataFrame(
        {
            "EID": range(count),
            "Title": titles[:count],
            "Year": 2000 + np.arange(count) % 20,
            "References": ["; ".join(cited[number] for number in row) for row in lists],
        }
    )


def web_of_science_export(count, random):
    """Records with the fields and the styles of reference of a real export, and invented values.

    Each mixes the abstracts of two linked `vis` papers, and cites the records that are made from
    the papers that the first one cites.
    """
    real = EXPORT.read_text("utf-8-sig")
    records = re.findall(r"(?ms)^PT J\n.*?^ER\n", real)
    lists = re.findall(r"(?ms)^CR .*?(?=^NR )", real)
    styles = [line[3:] for lines in lists for line in lines.splitlines()]
    papers = pd.read_csv(DATA / "vis/papers.csv").dropna(subset="Abstract").fillna("")
    papers = papers.set_index("Paper DOI").to_dict("index")
    names = ";".join(paper["Deduped author names"] for paper in papers.values())
    stems = sorted(set(re.findall(r"(?:^|;)([^,;]+),", names)))
    surnames = [stem + ending for stem in stems for ending in ("", "a", "er", "ez", "ov", "son")]

    def pick(items):
        return items[random.integers(len(items))]

    def name():
        return f"{pick(surnames)} {pick('ABCDEJKLMPRS')}{pick(['', '', 'A', 'J'])}"

    def outside_work(number):
        text = re.sub(r"^[^,\d]+,", f"{name()},", pick(styles))
        text = re.sub(r", \d{4},", f", {2015 - int(random.exponential(10))},", text, count=1)
        text = re.sub(r", V\d+", f", V{random.integers(1, 150)}", text)
        text = re.sub(r", P\d+", f", P{random.integers(1, 2500)}", text)
        return re.sub(r"10\.\d+/[^\s,\]]+", rf"\g<0>.{number}", text)

    def again(work):
        """One time in twenty, a work is cited without its DOI."""
        return work.partition(", DOI")[0] if random.random() < 0.05 else work

    works = [outside_work(number) for number in range(WORKS_A_RECORD * count)]
    popular = (len(works) * random.random(REPEATS_A_RECORD * count) ** 4).astype(int)
    outside = np.array(works + [again(works[number]) for number in popular], object)
    outside = random.permutation(outside).reshape(count, -1)
    sources = np.resize(random.permutation(list(papers)), count).tolist()
    people = [name() for _ in range(2 * count)]
    teams = [[pick(people) for _ in range(4)] for _ in sources]
    places = random.integers(1, [100, 1000], (count, 2)).tolist()
    cited_as = {doi: [] for doi in sources}
    for number, (doi, team, (volume, page)) in enumerate(zip(sources, teams, places, strict=True)):
        work = f"{team[0]}, {papers[doi]['Year']}, IEEE T VIS COMPUT GR, V{volume}, P{page}"
        cited_as[doi].append(f"{work}, DOI 10.5555/record.{number}")
    written = ["FN Clarivate Analytics Web of Science\nVR 1.0\n"]
    for number, (doi, team, (volume, page)) in enumerate(zip(sources, teams, places, strict=True)):
        paper, record = papers[doi], pick(records)
        cited = [other for other in paper["References"].split(";") if other in cited_as]
        pair = doi, pick(cited or sources)
        own, other = (papers[each]["Abstract"].split(". ") for each in pair)
        fields = {
            "AU": [", ".join(person.rsplit(" ", 1)) for person in team],
            "TI": [paper["Paper Title"]],
            "AB": [". ".join([*random.permutation(own)[:5], *random.permutation(other)[:4]])],
            "CR": sorted([*outside[number], *(again(pick(cited_as[each])) for each in cited)]),
            "SO": ["IEEE TRANSACTIONS ON VISUALIZATION AND COMPUTER GRAPHICS"],
            "J9": ["IEEE T VIS COMPUT GR"],
            "PY": [paper["Year"]],
            "VL": [volume],
            "BP": [page],
            "DI": [f"10.5555/record.{number}"],
            "UT": [f"WOS:{number:015}"],
        }
        fields["AF"], fields["DE"] = fields["AU"], ["; ".join(paper["Paper Title"].split()[-3:])]
        record = re.sub(rf"(?m)^(?:{'|'.join(fields)}|ER)\b.*\n(?:   .*\n)*", "", record)
        added = (f"{tag} " + "\n   ".join(map(str, lines)) for tag, lines in fields.items())
        written.append(record + "\n".join([*added, "ER", "", ""]))
    return "".join([*written, "EF\n"])


def reading_row(work, path, texts, target):
    jobs = [
        lambda: pt.read_network(path),
        lambda: CountVectorizer(stop_words="english").fit_transform(texts),
    ]
    ours, theirs = np.min([[timed(job)[0] for job in jobs] for _ in range(2)], axis=0)
    peer, ratio = f"CountVectorizer: {seconds(theirs)}", f"{ours / theirs:.2f}× its time"
    return Row(work, seconds(ours), peer, ratio, target)


def command_time(checkout, path, small):
    """Of the default command, after a run on a `small` export has compiled the kernels."""
    unset = {name: value for name, value in os.environ.items() if "NUM_THREADS" not in name}

    def run(file):
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run(
                [sys.executable, "-m", "ppl_topics", "fit", file, "--out", "results"],
                cwd=folder,
                env=unset | {"PYTHONPATH": str(Path(checkout).resolve()), "OMP_NUM_THREADS": "2"},
                capture_output=True,
                check=True,
            )

    run(small)
    return timed(lambda: run(path))[0]


def export_rows(count, path, random):
    path.write_text(text := web_of_science_export(count, random), "utf-8")
    lists = re.findall(r"(?m)^CR .*\n(?:   .*\n)*", text)
    references = [line[3:] for lines in lists for line in lines.splitlines()]
    work = (
        f"Read a Web of Science export of {count:,} records, with {len(references):,} references "
        f"({len(set(references)):,} distinct)"
    )
    reading = reading_row(work, path, text.split("\nER\n"), "≤ 1×")
    (small := path.with_stem("small")).write_text(web_of_science_export(300, random), "utf-8")
    ours = command_time(Path(pt.__file__).parents[1], path, small)
    command = Row("The default command on that export, two cores", seconds(ours))
    if before := os.environ.get("PPL_TOPICS_BEFORE"):
        theirs = command_time(before, path, small)
        peer, ratio = f"Earlier release: {seconds(theirs)}", f"{ours / theirs:.2f}× its time"
        command = command._replace(peer=peer, ratio=ratio, target="≤ 0.67×")
    return [reading, command]


def measure(quick: bool = False) -> list[Row]:
    documents, random = 2_000 if quick else 100_000, np.random.default_rng(0)
    real = pd.read_csv(DATA / "vis/papers.csv")["Abstract"].dropna().to_numpy(object)
    corpora = {"": sentences(documents, 150, random), " real": np.resize(real, documents).tolist()}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "papers.csv"
        rows = []
        for kind, texts in corpora.items():
            pd.DataFrame({"id": range(documents), "abstract": texts}).to_csv(path, index=False)
            rows.append(reading_row(f"Read {documents:,}{kind} abstracts", path, texts, "≤ 1.5×"))
        for count in (documents // 20, documents // 5):
            scopus_export(count, random).to_csv(path, index=False)
            each = timed(lambda: pt.read_network(path))[0] / (count * REFERENCES)
            rows.append(
                Row(f"Scopus export of {count:,} papers", f"{each * 1e6:.1f} µs a reference")
            )
        rows += export_rows(200 if quick else 7_900, path.with_name("savedrecs.txt"), random)
    return rows


if __name__ == "__main__":
    main(measure)
