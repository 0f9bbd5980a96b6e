"""`pt.choose_topics`: how many topics, by modularity as in the paper's Section IV-A."""

from collections.abc import Iterable
from dataclasses import dataclass
from html import escape
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from ppl_topics import _terminal, metrics
from ppl_topics.data import DocumentNetwork
from ppl_topics.errors import InputError, require_count
from ppl_topics.inference.problem import Model
from ppl_topics.selection import trials
from ppl_topics.selection.trials import Trial

_CRITERIA = {"modularity": "modularity Q", "perplexity": "held-out perplexity"}
_LEAST_MODULARITY = 0.1  # below it, the links hardly follow the topics
_MODULARITY_TIE = 0.005
_KNEE = 0.1  # a further topic must add this share of what the earlier ones each did
_LEAST_STABILITY = 0.5
_SMALLEST_TOPIC = 0.25  # of an even share of the documents


@dataclass(frozen=True, repr=False)
class TopicChoice:
    """A number of topics with its evidence, from `choose_topics` or `suggest_topics`.

    Attributes
    ----------
    best : int
        The chosen count, which is always a candidate.
    clear : bool
        Whether the data single it out.
    criterion : str
        The column of `table` that decided.
    message : str
        The reason, in a sentence or two.
    table : DataFrame
        The scores, with a row for each count.

    Examples
    --------
    >>> choice = pt.suggest_topics(net)
    >>> choice.best in choice.table.index
    True
    """

    best: int
    clear: bool
    criterion: str
    message: str
    table: pd.DataFrame

    def plot(self) -> Any:
        """Plot the scores against the number of topics.

        Returns
        -------
        matplotlib.figure.Figure
            With a panel for each measure.

        Examples
        --------
        >>> pt.suggest_topics(net).plot().savefig("counts.png")
        """
        from ppl_topics.results import figures

        return figures.topic_choice(self.table, self.best, self.criterion)

    def __repr__(self) -> str:
        return f"{self.table.round(3)}\n\n{self.message}"

    def _repr_html_(self) -> str:
        return f"<p>{escape(self.message)}</p>{self.table.round(3).to_html()}"


def choose_topics(
    model: Model,
    net: DocumentNetwork,
    candidates: Iterable[int] = range(2, 13),
    *,
    criterion: str | None = None,
    runs: int = 3,
    held_out: float = 0.1,
    seed: int = 0,
    **options: Any,
) -> TopicChoice:
    """Fit each candidate `runs` times, holding out other words each time, and pick one.

    Among candidates that tie within the noise, the smallest wins.

    Parameters
    ----------
    model : callable
        The model to fit.
    net : DocumentNetwork
        The documents.
    candidates : iterable of int
        The numbers of topics to try.
    criterion : {"modularity", "perplexity"}, optional
        By default modularity (Eq 14), unless there are no links or they do not follow the topics.
    runs : int
        How many times each candidate is fitted.
    held_out : float
        The share of the words that is held out.
    seed : int
        That of the first run.
    **options
        For every `pt.fit`.

    Returns
    -------
    TopicChoice
        In its table, `stability` is the NMI between the runs' clusterings.

    Examples
    --------
    >>> choice = pt.choose_topics(pt.models.itopic, net, [2, 3], runs=1)
    >>> choice.table.index.tolist()
    [2, 3]
    """
    counts = checked_candidates(candidates)
    _check(counts, net, criterion, runs)
    results: dict[int, list[Trial]] = {count: [] for count in counts}
    with _terminal.bar("choose topics", runs * len(counts), options.get("progress"), "fit") as bar:
        for run in range(seed, seed + runs):
            data = trials.split(net, held_out, run)
            for count in counts:
                results[count].append(trials.trial(model, data, topics=count, seed=run, **options))
                bar.update()
    table = pd.DataFrame([_summary(k, results[k]) for k in counts], pd.Index(counts, name="topics"))
    reason = ""
    if criterion is None:
        criterion = "modularity" if table["modularity"].max() >= _LEAST_MODULARITY else "perplexity"
        if criterion == "perplexity":
            reason = (
                " The links do not follow the topics." if net.links.nnz else " There are no links."
            )
    best, doubt = (_by_modularity if criterion == "modularity" else _by_perplexity)(results, table)
    doubt = doubt or _at_an_edge(best, counts, len(net))
    verdict = f"{best} topics are best by {_CRITERIA[criterion]}."
    if doubt:
        verdict = f"There is no clear best by {_CRITERIA[criterion]}: {doubt}. Taking {best}."
    return TopicChoice(best, not doubt, criterion, verdict + reason, table)


def checked_candidates(candidates: Any) -> list[int]:
    counts = list(candidates) if isinstance(candidates, Iterable) else []
    if not counts:
        raise InputError("candidates must list some numbers of topics, such as range(2, 13).")
    for count in counts:
        require_count("A number of topics", count, 1)
    return sorted({int(count) for count in counts})


def _check(counts: list[int], net: DocumentNetwork, criterion: str | None, runs: int) -> None:
    require_count("runs", runs, 1)
    if max(counts) > len(net):
        raise InputError(f"There are more topics ({max(counts)}) than documents ({len(net)}).")
    if criterion not in (None, *_CRITERIA):
        raise InputError(f'criterion must be "modularity" or "perplexity", not {criterion!r}.')
    if criterion == "modularity" and not net.links.nnz:
        raise InputError("Modularity needs links, and these documents have none.")


def _summary(count: int, runs: list[Trial]) -> dict[str, Any]:
    agreement = [metrics.nmi(a.clusters, b.clusters) for a, b in combinations(runs, 2)]
    sizes = [np.bincount(run.clusters) / len(run.clusters) for run in runs]
    return {
        "modularity": np.mean([run.modularity for run in runs]),
        "perplexity": np.exp(np.mean(np.log([run.perplexity for run in runs]))),
        "coherence": np.mean([run.coherence for run in runs]),
        "stability": np.mean(agreement) if agreement else np.nan,
        "topics_used": int(np.median([(s >= _SMALLEST_TOPIC / count).sum() for s in sizes])),
        "converged": all(run.converged for run in runs),
    }


def _by_modularity(results: dict[int, list[Trial]], table: pd.DataFrame) -> tuple[int, str]:
    """The smallest count within the noise of the top Q, and any reason to doubt it."""
    # A larger candidate that only leaves its extra topics empty is no rival.
    table = table[table["topics_used"] > table["topics_used"].cummax().shift(fill_value=-1)]
    top = [run.modularity for run in results[table["modularity"].idxmax()]]
    noise = max(np.std(top) / np.sqrt(max(len(top) - 1, 1)), _MODULARITY_TIE)
    tied = table[table["modularity"] >= np.mean(top) - noise]
    best = int(tied.index[0])
    rivals = tied.index[tied["topics_used"] > best]
    return best, f"{', '.join(map(str, [best, *rivals]))} topics score alike" if len(rivals) else ""


def _by_perplexity(results: dict[int, list[Trial]], table: pd.DataFrame) -> tuple[int, str]:
    """The knee: spare topics go on lowering perplexity a little, so its minimum overshoots."""
    gains = {k: np.sum([run.gain for run in runs], axis=0) for k, runs in results.items()}

    def beats(larger: int, count: int) -> bool:
        extra = gains[larger] - gains[count]
        expected = (larger - count) * gains[count].sum() / max(count - 1, 1)
        return extra.sum() > max(_KNEE * expected, 2 * extra.std() * np.sqrt(len(extra)))

    best = next(k for k in gains if not any(beats(larger, k) for larger in gains if larger > k))
    if best > 1 and gains[best].sum() <= 0:
        return best, "topics predict no better than plain word frequencies"
    unstable = table.loc[best, "stability"] < _LEAST_STABILITY
    return best, "the runs disagree on the topics" if unstable else ""


def _at_an_edge(best: int, counts: list[int], documents: int) -> str:
    if len(counts) == 1:
        return "there was only one candidate"
    if best == counts[-1] < documents:
        return "the score still improves at the largest candidate"
    return "the score is best at the smallest candidate" if best == counts[0] > 2 else ""
