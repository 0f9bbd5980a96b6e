"""Signs of how far a fit can be trusted."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ppl_topics import metrics
from ppl_topics.errors import InputError, ModelError
from ppl_topics.fitted import scores
from ppl_topics.fitted.rankings import word_scores
from ppl_topics.report import linking
from ppl_topics.result import Fit

_NEARLY_THE_SAME = 0.9


class Figure(NamedTuple):
    name: str
    value: str
    meaning: str


def topic_table(fit: Fit) -> pd.DataFrame:
    """For each topic: its share, the documents it leads, its coherence, and its inner links."""
    flows = linking.flows(fit.net, fit.theta)
    inside = np.where(flows.any(axis=1), linking.row_shares(flows).diagonal(), np.nan)
    return pd.DataFrame(
        {
            "share": fit.prevalence,
            "documents": np.bincount(fit.theta.argmax(axis=1), minlength=fit.topics),
            "coherence": metrics.coherence(word_scores(fit.theta, fit.beta), fit.net.counts),
            "inside": inside,
        }
    )


def figures(fit: Fit, table: pd.DataFrame, text: np.ndarray) -> list[Figure]:
    """`table` is `topic_table`, and `text` is `linking.text_topics`."""
    net = fit.net
    found = [
        Figure(
            "Coherence",
            _number(table["coherence"].mean()),
            "How often a topic's top ten words share a document (mean NPMI): 0 is chance, "
            "1 is always.",
        ),
        Figure(
            "Largest share",
            f"{np.median(fit.theta.max(axis=1)):.0%}",
            "How much of the median document its largest topic takes.",
        ),
        _perplexity(fit),
    ]
    if net.links.nnz:
        alone = np.diff(linking.both_ways(net).indptr) == 0
        flows = linking.flows(net, text) / net.links.sum()
        agreeing, chance = flows.trace(), flows.sum(axis=0) @ flows.sum(axis=1)
        found += [
            Figure(
                "Modularity",
                _number(metrics.modularity(net, fit.theta)),
                "How well the topics divide the network: 0 is chance, above 0.3 is clear.",
            ),
            Figure(
                "Links that match the text",
                f"{agreeing:.0%}",
                f"Both ends have the same largest topic by words alone; chance is {chance:.0%}.",
            ),
            Figure(
                "Without links",
                f"{alone.mean():.0%}",
                f"{alone.sum():,} of the documents rest on their words alone.",
            ),
        ]
    return found


def _perplexity(fit: Fit) -> Figure:
    try:
        value = np.exp(-scores.log_likelihood(fit).sum() / fit.net.counts.sum())
    except (InputError, ModelError) as refusal:  # it is the model's to say, and it may be unsaved
        return Figure("Perplexity", "–", str(refusal))
    meaning = "Of the fitted words. More topics always lower it, so it cannot choose their number."
    return Figure("Perplexity", f"{value:,.0f}", meaning)


def cautions(fit: Fit, table: pd.DataFrame) -> list[str]:
    found = []
    if not fit.converged:
        found.append(f"The fit has not converged: {fit.estimate.reason}.")
    largest = int(table["documents"].to_numpy().argmax())
    if fit.topics > 2 and (share := table["documents"][largest] / len(fit.net)) > 0.75:
        found.append(f"Topic {largest} is the largest topic of {share:.0%} of the documents.")
    alike = np.triu(metrics.topic_similarity(fit.beta, fit.beta), 1)
    if alike.max() > _NEARLY_THE_SAME:
        first, second = np.unravel_index(alike.argmax(), alike.shape)
        found.append(f"Topics {first} and {second} use nearly the same words.")
    if empty := int((np.diff(fit.net.counts.indptr) == 0).sum()):
        have = "document has" if empty == 1 else "documents have"
        found.append(f"{empty:,} {have} no words, so no text stands behind the topics shown.")
    return found


def _number(value: float) -> str:
    return f"{value:.2f}" if np.isfinite(value) else "–"
