"""`methods.md`: what was done, as a paragraph for a paper, with the counts of a flow diagram."""

import os
import re
import shlex
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ppl_topics._terminal import printable
from ppl_topics.data import DocumentNetwork, languages
from ppl_topics.report import linking, tables, trends
from ppl_topics.report.cautions import Caution, Record, verdict
from ppl_topics.report.documents import years_of
from ppl_topics.report.names import counted, listed
from ppl_topics.report.summary import TOP_WORDS, Summary

_MODELS = {
    "itopic": "a model based on iTopicModel (Sun et al., 2009)",
    "lda": "latent Dirichlet allocation (Blei et al., 2003), which does not use links",
    "plsa": "probabilistic latent semantic analysis (Hofmann, 1999), which does not use links",
    "netplsa": "NetPLSA (Mei et al., 2008)",
    "rtm": "the relational topic model (Chang & Blei, 2009)",
    "link_choice": "latent Dirichlet allocation (Blei et al., 2003), with each link as a choice "
    "among documents (McFadden, 1978)",
    "slda": "a supervised topic model (Blei & McAuliffe, 2007)",
    "stm": "a model based on the structural topic model (Roberts et al., 2016)",
    "author_topic": "a model based on the author-topic model (Rosen-Zvi et al., 2004)",
    "dynamic": "a model based on the dynamic topic model (Blei & Lafferty, 2006)",
}
_WITH_FIELD = ("itopic", "stm", "author_topic", "dynamic")
_METHODS = {
    "em": "expectation maximisation",
    "vem": "variational expectation maximisation",
    "map": "gradient-based maximisation of the posterior density",
    "vb": "variational Bayes",
    "svi": "stochastic variational inference",
    "langevin": "Langevin sampling",
    "nuts": "the No-U-Turn sampler",
}
_LINK_SOURCES = {"coupling": "; Kessler, 1963", "co-citation": "; Small, 1973"}
_REFERENCES = {
    "Bingham et al., 2019": "Bingham, E., Chen, J. P., Jankowiak, M., et al. (2019). Pyro: Deep "
    "universal probabilistic programming. *Journal of Machine Learning Research*, 20(28), 1–6.",
    "Blei & Lafferty, 2006": "Blei, D. M., & Lafferty, J. D. (2006). Dynamic topic models. "
    "*International Conference on Machine Learning*, 113–120.",
    "Blei & McAuliffe, 2007": "Blei, D. M., & McAuliffe, J. D. (2007). Supervised topic models. "
    "*Advances in Neural Information Processing Systems*, 20, 121–128.",
    "Blei et al., 2003": "Blei, D. M., Ng, A. Y., & Jordan, M. I. (2003). Latent Dirichlet "
    "allocation. *Journal of Machine Learning Research*, 3, 993–1022.",
    "Bouma, 2009": "Bouma, G. (2009). Normalized (pointwise) mutual information in collocation "
    "extraction. *Proceedings of the Biennial GSCL Conference*, 31–40.",
    "Chang & Blei, 2009": "Chang, J., & Blei, D. M. (2009). Relational topic models for document "
    "networks. *International Conference on Artificial Intelligence and Statistics*, 81–88.",
    "Hofmann, 1999": "Hofmann, T. (1999). Probabilistic latent semantic indexing. *ACM SIGIR "
    "Conference on Research and Development in Information Retrieval*, 50–57.",
    "Holm, 1979": "Holm, S. (1979). A simple sequentially rejective multiple test procedure. "
    "*Scandinavian Journal of Statistics*, 6(2), 65–70.",
    "Kessler, 1963": "Kessler, M. M. (1963). Bibliographic coupling between scientific papers. "
    "*American Documentation*, 14(1), 10–25.",
    "Korn & Graubard, 1998": "Korn, E. L., & Graubard, B. I. (1998). Confidence intervals for "
    "proportions with small expected number of positive counts estimated from survey data. "
    "*Survey Methodology*, 24(2), 193–201.",
    "McFadden, 1978": "McFadden, D. (1978). Modelling the choice of residential location. In A. "
    "Karlqvist et al. (Eds.), *Spatial interaction theory and planning models* (pp. 75–96). "
    "North-Holland.",
    "Mei et al., 2008": "Mei, Q., Cai, D., Zhang, D., & Zhai, C. (2008). Topic modeling with "
    "network regularization. *International Conference on World Wide Web*, 101–110.",
    "Roberts et al., 2016": "Roberts, M. E., Stewart, B. M., & Airoldi, E. M. (2016). A model of "
    "text for experimentation in the social sciences. *Journal of the American Statistical "
    "Association*, 111(515), 988–1003.",
    "Rosen-Zvi et al., 2004": "Rosen-Zvi, M., Griffiths, T., Steyvers, M., & Smyth, P. (2004). The "
    "author-topic model for authors and documents. *Conference on Uncertainty in Artificial "
    "Intelligence*, 487–494.",
    "Small, 1973": "Small, H. (1973). Co-citation in the scientific literature: A new measure of "
    "the relationship between two documents. *Journal of the American Society for Information "
    "Science*, 24(4), 265–269.",
    "Sun et al., 2009": "Sun, Y., Han, J., Gao, J., & Yu, Y. (2009). iTopicModel: Information "
    "network-integrated topic modeling. *IEEE International Conference on Data Mining*, 493–502.",
}
_STEPS = {
    "identified": "Records identified",
    "merged": "Duplicate records merged",
    "screened": "Records screened",
    "notices": "Excluded as errata or retraction notices",
    "filtered": "Excluded by the filter",
    "set_aside": "Excluded after reading",
    "included": "Documents included",
}
_MOST_SOURCES_NAMED = 8


def methods(
    fit: Summary, record: Record, found: Sequence[Caution], origin: Mapping[str, str]
) -> str:
    """`origin` may hold the fit's `command` and `version`, and how its `count` was chosen."""
    sentences = [
        *_of_the_records(fit.net),
        *_of_the_words(fit.net),
        *_of_the_links(fit.net),
        *_of_the_model(fit, record, origin),
        *_of_the_results(fit, record),
    ]
    paragraph = " ".join(sentences)
    counts = [f"| {_escaped(step)} | {count:,} |" for step, count in flow(fit.net).to_numpy()]
    checks = [f"- {_escaped(str(caution))}" for caution in found]
    parts = [
        *("# Methods", paragraph),
        *("## References", *(x for cited, x in _REFERENCES.items() if cited in paragraph)),
        *("## Records at each step", "\n".join(["| Step | Records |", "|---|--:|", *counts])),
        *("## Checks of the fit", verdict(found, len(fit.shown)), "\n".join(checks)),
        *("## To repeat it", _repetition(origin.get("command"))),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def flow(net: DocumentNetwork) -> pd.DataFrame:
    """The boxes of a PRISMA flow diagram. Each total is the last, less the rows between."""
    counts, files = net.flow(), net.screening.files if net.screening else []
    rows = [(f"Records in {file['file']}", file["records"]) for file in files]
    rows += [(label, counts[step]) for step, label in _STEPS.items() if files or step == "included"]
    return pd.DataFrame(rows, columns=["step", "records"])


def of_the_count(choice: Any) -> str:
    """How the number of topics was chosen, from a `TopicChoice`."""
    if choice.criterion != "gain":
        return f"To find that number, we compared fits with several numbers. {choice.message}"
    search = (
        "To find that number, we fitted latent Dirichlet allocation (Blei et al., 2003) with "
        "several numbers of topics, and scored each on held-out words. "
    )
    return search * (not choice.table.empty) + f"We {choice.message[0].lower()}{choice.message[1:]}"


def command_line(arguments: Sequence[str]) -> str:
    """As it was typed. A shell spells out `~`, which would give away the user's name."""
    if sys.platform == "win32":
        return subprocess.list2cmdline(["ppl-topics", *arguments])
    home = f"{Path.home()}{os.sep}"
    quoted = (
        f"~/{shlex.quote(each.removeprefix(home))}" if each.startswith(home) else shlex.quote(each)
        for each in arguments
    )
    return " ".join(["ppl-topics", *quoted])


def _of_the_records(net: DocumentNetwork) -> Iterator[str]:
    counts, included = net.flow(), counted(len(net), "document")
    if (years := years_of(net)) is not None and np.isfinite(years).any():
        span = dict.fromkeys(f"{end(years):.0f}" for end in (np.nanmin, np.nanmax))
        included += f", from {' to '.join(span)}"
    if (screening := net.screening) is None:
        yield f"We analysed {included}."
        return
    sources: Counter[str] = Counter()
    for file in screening.files:
        is_database = file["format"] not in ("", "RIS", "BibTeX", "EndNote")
        sources[_escaped(file["format" if is_database else "file"])] += file["records"]
    named = [f"{name} ({count:,})" if len(sources) > 1 else name for name, count in sources.items()]
    whence = listed(named) if len(named) <= _MOST_SOURCES_NAMED else f"{len(named):,} files"
    yield f"We read {counted(counts['identified'], 'record')} from {whence}."
    if counts["merged"]:
        table, merged = screening.table(), counted(counts["merged"], "duplicate")
        reasons = table.loc[table["outcome"] == "merged", "reason"].value_counts()
        why = "; ".join(f"{_escaped(reason)}, {count:,}" for reason, count in reasons.items())
        yield f"Merging {merged} ({why}) left {counts['screened']:,}."
    kind = "an erratum or retraction" if counts["notices"] == 1 else "errata or retractions"
    excluded = [f"{counted(counts['notices'], 'record')} as {kind}"] * bool(counts["notices"])
    if screening.where:
        excluded.append(
            f"{counts['filtered']:,} for failing the condition {_code(screening.where)}"
        )
    if counts["set_aside"]:
        excluded.append(f"{counts['set_aside']:,} after reading")
    if excluded:
        yield f"We excluded {listed(excluded)}."
    yield f"The analysis covers {included}."


def _of_the_words(net: DocumentNetwork) -> Iterator[str]:
    if columns := [_code(str(name)) for name in np.ravel(net.columns.get("text", []))]:
        formats = {file["format"] for file in net.screening.files} if net.screening else ()
        others = ", or from the other sources' counterparts" * (len(formats) > 1)
        yield f"The text was taken from {listed(columns)}{others}."
    if net.tokeniser is not None and (steps := list(_word_steps(dict(net.tokeniser.options)))):
        yield f"We {listed(steps)}."
    without = net.flow()["without_words"]
    yield (
        f"There were {net.counts.sum():,.0f} occurrences of {len(net.vocabulary):,} distinct terms"
        + f", and {counted(without, 'document')} had none" * bool(without)
        + "."
    )
    if net.embeddings is not None:
        yield "Each document also had an embedding vector."


def _word_steps(options: dict[str, Any]) -> Iterator[str]:
    """What was done to the words. An option that has no phrase here is given as it is."""
    language = listed(languages.NAMES[code] for code in options.pop("language") or ["en"])
    if repeated := options.pop("boilerplate", None):
        yield f"removed {counted(len(repeated), 'sentence')} that many texts repeat"
    if stop_words := options.pop("stop_words"):
        if isinstance(stop_words, list):
            yield f"removed {counted(len(stop_words), 'stop word')} of our choosing"
        else:
            named = language if stop_words == "auto" else stop_words.title()
            yield f"removed {named} stop words"
    if extra := options.pop("extra_stop_words", None):
        yield f"removed {counted(len(extra), 'further word')}"
    for option, step in [
        ("keep_markup", "dropped markup and web addresses"),
        ("keep_numbers", "dropped bare numbers"),
        ("keep_plurals", "merged plurals with their singulars"),
    ]:
        if not options.pop(option):
            yield step
    if phrases := options.pop("phrases", None):
        yield f"counted {counted(len(phrases), 'phrase')} as single terms"
    if thesaurus := options.pop("thesaurus", None):
        yield f"applied a thesaurus of {counted(len(thesaurus), 'term')}"
    for option, side in [("min_df", "fewer"), ("max_df", "more")]:
        if (limit := options.pop(option, None)) is not None:
            amount = f"{limit:,}" if isinstance(limit, Integral) else f"{100 * limit:g}% of the"
            yield f"dropped terms found in {side} than {amount} documents"
    if most := options.pop("max_features", None):
        yield f"kept the {most:,} commonest terms"
    for option, value in options.items():
        if option not in ("rules", "keep_boilerplate"):  # the version and the above imply these
            shown = getattr(
                value, "__qualname__", type(value).__name__ if callable(value) else value
            )
            yield f"set {_code(f'{option}={shown}')}"


def _of_the_links(net: DocumentNetwork) -> Iterator[str]:
    kinds = []
    for name, label, meaning, links in linking.networks(net):
        count = counted(links.count, f"{_escaped(label)} link")
        if len(net.link_sets) > 1 and name != label:
            count += f", {_code(name)} in the settings"
        kinds.append(f"when {_escaped(meaning)} ({count}{_LINK_SOURCES.get(name, '')})")
    yield f"Two documents are linked {', or '.join(kinds)}." if kinds else "There were no links."


def _of_the_model(fit: Summary, record: Record, origin: Mapping[str, str]) -> Iterator[str]:
    model = _MODELS.get(record.model, f"our own model, {_code(record.model)}")
    method = record.headline.removeprefix(f"{record.model} by ").partition(":")[0]
    software = f"ppl_topics {_escaped(origin.get('version', ''))}".strip()
    yield f"Using {software}, which is built on Pyro (Bingham et al., 2019), we fitted {model}."
    method = _METHODS.get(method, _code(method))
    yield f"It was estimated by {method}, with the settings {_code(record.settings)}."
    is_default = not re.search(r"potential=|link_weight=0(,|$)", record.settings)
    if record.model in _WITH_FIELD and fit.net.links.nnz and is_default:
        yield (
            "Links entered by the potential `same_topic`, which rewards a shared leading topic."
            if "balance=" in record.settings
            else "Links entered by the original model's potential, `dirichlet`."
        )
    if fit.corrections:
        yield f"At first it had {counted(fit.corrections[0].among, 'topic')}."
    else:
        yield f"It has {counted(fit.topics, 'topic')}."
    if count := origin.get("count"):
        yield _escaped(count)
    if fit.corrections:
        yield from (_escaped(str(correction)) for correction in fit.corrections)
        yield f"That left {counted(fit.topics, 'topic')}."
    if aside := fit.set_aside:
        named = listed(f"{topic} ({_escaped(fit.names[topic])})" for topic in aside)
        yield (
            f"We set aside topic{'s' * (len(aside) > 1)} {named}, with "
            f"{fit.shares[aside].sum():.1%} of the average document, and did not rescale the rest."
        )


def _of_the_results(fit: Summary, record: Record) -> Iterator[str]:
    yield from (_escaped(caution.finding) for caution in record.cautions)
    if np.isfinite(coherence := fit.coherence.mean()):
        yield (
            f"The topics' mean coherence, as the NPMI of their {TOP_WORDS} top words "
            f"(Bouma, 2009), was {coherence:z.2f}."
        )
    if fit.topics > 1 and (refits := fit.refits):
        values, under = fit.reproducibility[fit.shown], fit.does_not_recur[fit.shown].sum()
        yield (
            "A topic's reproducibility is the mean correlation of its shares with those of its "
            f"match in {len(refits.agreement)} refits, each to a random half of the "
            f"documents (or of a sample, if they are many). It ran from {values.min():.2f} to "
            f"{values.max():.2f}, and was under {trends.LEAST_REPRODUCIBILITY:g} for "
            f"{counted(under, 'topic') if under else 'no topic'}."
        )
    if record.link_strength:
        yield (
            "We measured how closely links follow the topics by a conditional likelihood "
            "(McFadden, 1978) that cancels each document's number of links, with shares drawn from "
            "their posterior given the words alone."
        )
        yield from map(_escaped, record.link_strength)
    if named := len(fit.own_names):
        yield f"We named {named} of the topics ourselves."
    yield "In counts of documents, each belongs to the topic with the largest share in it."
    if (years := years_of(fit.net)) is not None and np.nanmin(years) < np.nanmax(years):
        yield (
            f"Shares by year have {trends.LEVEL:.0%} intervals (Korn & Graubard, 1998). A topic is "
            "called rising or falling if its linear trend is significant at the "
            f"{1 - trends.LEVEL:.0%} level after correction for the number of topics (Holm, 1979)."
        )
        if fit.refits:
            yield (
                "The trend's error allows for clusters of linked documents and for the refits, "
                "and the topic's reproducibility must be at least "
                f"{trends.LEAST_REPRODUCIBILITY:g}."
            )
        if len(tables.pooled(codes := pd.factorize(years, sort=True)[0])[1]) <= codes.max():
            yield f"Figures pool years with fewer than {tables.FEW_DOCUMENTS} documents."


def _repetition(command: str | None) -> str:
    if command is None:
        return (
            "No command was recorded for this fit. `fit = pt.load(FOLDER)` opens it, with its "
            "documents in `fit.net` and its settings in `fit.options`, `fit.method` and `fit.seed`."
        )
    fence = "``" + _backticks(command)
    return f"{fence}sh\n{command}\n{fence}"


def _escaped(text: str) -> str:
    """Users' text stays text when the file is rendered."""
    return re.sub(r"[\\`*_\[\]<>&|~$]", r"\\\g<0>", printable(text, " "))


def _code(text: str) -> str:
    marks, pad = _backticks(text), " " * ("`" in text)
    return f"{marks}{pad}{printable(text, ' ')}{pad}{marks}"


def _backticks(text: str) -> str:
    """A run of them that is longer than any in the text."""
    return "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
