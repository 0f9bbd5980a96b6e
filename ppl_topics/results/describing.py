"""From a fit to the plain data that its tables, its cautions and its page are made from."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ppl_topics.errors import InputError, ModelError
from ppl_topics.inference import Stop
from ppl_topics.models.node_potentials import SeedWords
from ppl_topics.report import tables
from ppl_topics.report.cautions import Caution, Record
from ppl_topics.report.names import counted
from ppl_topics.report.summary import Summary
from ppl_topics.report.trends import Refits
from ppl_topics.results import link_strength, refits, scores
from ppl_topics.results.state import FittedState
from ppl_topics.results.storage import findings, fits

_PRIVATE = re.compile(r"[@/\\]")
_MOST_HISTORY = 400
_MOST_ITEMS = 30  # of an option, for it to be written out


def summary_of(fit: FittedState, saved: Summary | None = None) -> Summary:
    """The same one for as long as the fit lives, since it holds the topics' names."""
    summary = fit.memo(Summary, lambda: saved or Summary(fit.net, fit.theta, fit.beta))
    # With a copy, so that no cycle keeps the fit alive.
    summary.refit = partial(refits.refits_or_none, replace(fit))
    return summary


def refits_of(fit: FittedState) -> Refits:
    if (found := summary_of(fit).refits) is None:
        with fit.opened():  # raises, and names the code that the fit was loaded without
            raise InputError("This needs refits, and the fit's model failed in them.")
    return found


def run_cautions(fit: FittedState) -> list[Caution]:
    """What went wrong in the run itself. The terminal, the notebook and the page all show these."""
    found = []
    if not fit.converged:
        finding = f"The fit has not converged: {fit.estimate.reason}."
        advice = "Fit again with more steps (max_iter, or --max-iter)."
        if fit.estimate.stop is Stop.SEVERAL_MODES:
            advice = "fit.modes() shows what they dispute, and weighs them into one posterior."
        elif fit.estimate.draws:
            advice = "fit.intervals shows which results this affects."
        found.append(Caution(finding, advice))
    for what, option in _ignored(fit):
        finding = f"{what} were ignored: they add no evidence on the topics to that of the words."
        found.append(Caution(finding, f"To use them anyway, set {option}."))
    return found


def _ignored(fit: FittedState) -> Iterator[tuple[str, str]]:
    """Each input whose weight was chosen to be 0, and the option that sets it."""
    for site, (weight, balance) in fit.problem.settings.links.items():
        if weight == 0 and balance is not None:
            network = site.partition(":")[2]
            yield (
                "The links" + f" in {network!r}" * bool(network),
                "link_weight (--link-weight), with balance=1 (--balance 1)",
            )
    if fit.net.embeddings is not None and fit.problem.settings.embedding_weight == 0:
        yield "The embeddings", "embedding_weight (--option embedding_weight=)"


def headline(fit: FittedState) -> str:
    net = fit.net
    links = sum(links.count for links in net.link_sets.values())
    counts = fit.topics, len(net), len(net.vocabulary), links
    sizes = map(counted, counts, ("topic", "document", "word", "link"))
    state = "converged" if fit.converged else "interrupted" if fit.interrupted else "not converged"
    length = f"after {max(len(fit.estimate.history) - 1, 0):,} steps"
    if (draws := next(iter(fit.estimate.draws.values()), None)) is not None:
        length = f"with {draws.shape[:2].numel():,} draws"
    return f"{fit.model_name} by {fit.method.name}: {', '.join(sizes)}; {state} {length}"


def settings(fit: FittedState) -> str:
    def short(value: object) -> str:
        if isinstance(value, SeedWords):
            return short(value.arguments()[0])
        if isinstance(value, list | tuple) and len(value) <= _MOST_ITEMS:
            return "[" + ", ".join(map(short, value)) + "]"
        if isinstance(value, dict):
            return "{" + ", ".join(f"{key}: {short(item)}" for key, item in value.items()) + "}"
        if isinstance(value, float):
            return f"{value:.4g}"
        if isinstance(value, str | int | None):
            return str(value)
        return getattr(value, "__name__", type(value).__name__)

    options = fit.problem.stated_options | {"seed": fit.seed}
    return ", ".join(f"{name}={short(value)}" for name, value in options.items())


def findings_of(
    fit: FittedState, notes: Sequence[str] = (), earlier: FittedState | None = None
) -> findings.Findings:
    """With `earlier`, they say which topics have changed since that fit."""
    summary = summary_of(fit)
    changed = None if earlier is None else tables.changes(summary, summary_of(earlier))
    record = Record(
        fit.model_name,
        headline(fit),
        # A model of the user's own may take a path as an option, and that stays private.
        ", ".join(part for part in settings(fit).split(", ") if not _PRIVATE.search(part)),
        _history(fit),
        _perplexity(fit),
        run_cautions(fit),
        [*notes, *(() if changed is None else tables.changes_in_words(changed))],
        None if changed is None else changed.drop(columns="name").to_dict("list"),
        fit.memo(link_strength.sentences, lambda: link_strength.sentences(fit)),
    )

    def save(path: Path) -> None:
        fits.save(fit, path, partial(findings.encode, summary, record))

    return findings.Findings(summary, record, save)


def _history(fit: FittedState) -> list[tuple[int, float]]:
    history = np.array(fit.estimate.history, float)
    steps = np.flatnonzero(np.isfinite(history))
    steps = steps[
        np.linspace(0, len(steps) - 1, min(len(steps), _MOST_HISTORY)).round().astype(int)
    ]
    return list(zip(steps.tolist(), history[steps].round(3).tolist(), strict=True))


def _perplexity(fit: FittedState) -> float | str:
    try:
        return float(np.exp(-scores.word_log_likelihood(fit).sum() / fit.net.counts.sum()))
    except (InputError, ModelError) as refusal:  # it is the model's to say, and it may be unsaved
        return str(refusal)
