"""How well each topic of a fit comes back when the fit is repeated."""

from typing import Any, Literal

import numpy as np
import pandas as pd

from ppl_topics.data import DocumentNetwork
from ppl_topics.errors import InputError, require_choice, require_count
from ppl_topics.inference.problem import Model
from ppl_topics.results import refits
from ppl_topics.results.describing import refits_of
from ppl_topics.results.fit import Fit
from ppl_topics.selection.trials import whole_fit


def stability(
    model: Model | Fit,
    net: DocumentNetwork | None = None,
    *,
    topics: int | None = None,
    restarts: int = 2 * refits.SPLITS,
    vary: Literal["documents", "words", "start", "seed"] = "documents",
    **options: Any,
) -> pd.DataFrame:
    """Refit a model, and measure how well each topic comes back.

    Each refit has a seed of its own, and keeps the fit's priors and link weights. Its topics are
    matched one to one with the fit's, by their documents.

    Parameters
    ----------
    model : Fit or callable
        A fit, or a model to fit first.
    net : DocumentNetwork, optional
        The documents, if `model` is not yet fitted.
    topics : int, optional
        The number of topics, likewise.
    restarts : int
        How many refits to run.
    vary : {"documents", "words", "start", "seed"}
        What differs in a refit. "documents" takes a random half of them, to ask whether another
        sample would give the topic; by default these are the refits that the fit keeps. "words"
        resamples each document's words. "start" begins at random, to look for other optima.
        "seed" changes nothing else.
    **options
        Passed to `pt.fit`, if `model` is not yet fitted.

    Returns
    -------
    DataFrame
        A row for each topic, with its `words`, its `name`, and five measures from 0 to 1.
        `reproducibility` is the mean correlation of its shares of the documents with its match's.
        `similarity` and `worst` are the mean and the least of `Σ √(p q)` over the words.
        `top_words` is the share of its ten top words that stay in the top ten, and `documents`
        the overlap of its shares, `Σ min / Σ max`.

    Examples
    --------
    >>> bool(pt.stability(fit)["reproducibility"].min() > 0.5)
    True
    """
    require_count("restarts", restarts, 1)
    require_choice("vary", vary, "documents", "words", "start", "seed")
    if isinstance(model, Fit) and net is None and topics is None and not options:
        fit = model
    elif not isinstance(model, Fit) and net is not None and topics is not None:
        fit = whole_fit(model, net, topics=topics, **options)
    else:
        raise InputError("Give stability a fit alone, or a model, a network and topics=.")
    if (vary, restarts) == ("documents", 2 * refits.SPLITS):
        agreement = refits_of(fit).agreement
    else:
        agreement = np.stack([x.agreement for x in refits.run(fit, _tasks(fit, restarts, vary))])
    table = pd.DataFrame(agreement.mean(axis=0).T, columns=refits.MEASURES).rename_axis("topic")
    table.insert(2, "worst", agreement[:, refits.MEASURES.index("similarity")].min(axis=0))
    words = [", ".join(row) for row in fit.top_words(5).to_numpy()]
    return table.assign(words=words, name=fit.topic_names)


def _tasks(fit: Fit, count: int, vary: str) -> list[refits.Task]:
    if vary == "documents":
        return refits.halves(fit, count)
    init = "random" if vary == "start" else "spectral"
    change = _resampled if vary == "words" else None
    seeds = np.random.default_rng(fit.seed).integers(2**31, size=count).tolist()
    return [refits.Task(np.arange(len(fit.net)), seed, init, change) for seed in seeds]


def _resampled(net: DocumentNetwork, seed: int) -> DocumentNetwork:
    """The Poisson bootstrap: each token appears a Poisson(1) number of times."""
    counts = net.counts.copy()
    counts.data = np.random.default_rng(seed).poisson(counts.data).astype(counts.dtype)
    counts.eliminate_zeros()
    return net.with_counts(counts)
