"""`pt.compare`: models and potentials, side by side on held-out words."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ppl_topics import _terminal
from ppl_topics.data import DocumentNetwork
from ppl_topics.errors import InputError
from ppl_topics.inference.problem import Model
from ppl_topics.selection import trials


def compare(
    models: Mapping[str, Model | tuple[Model, Mapping[str, Any]]],
    net: DocumentNetwork,
    *,
    topics: int,
    held_out: float = 0.1,
    seed: int = 0,
    **options: Any,
) -> pd.DataFrame:
    """Refit each model on one shared split of the words, and rank them by held-out perplexity.

    An entry is a model, a `functools.partial` of one, or a (model, options) pair; `options` go to
    every `pt.fit`. `behind` is how many nats a held-out word a model trails the best by, and
    `behind_se` is its standard error: within two of those, the data do not separate them.
    """
    if not isinstance(models, Mapping) or not models:
        raise InputError('compare takes models by name, as in {"lda": pt.models.lda}.')
    data, results = trials.split(net, held_out, seed), []
    with _terminal.bar("compare", len(models), options.get("progress"), "fit") as bar:
        for entry in models.values():
            model, own = entry if isinstance(entry, tuple) else (entry, {})
            settings = {"topics": topics, "seed": seed, **options, **own}
            results.append(trials.trial(model, data, **settings))
            bar.update()
    # Every model is scored on the same words, so differences are paired by document.
    scores = np.array([r.log_likelihood / r.words for r in results])
    behind = scores[scores.sum(axis=1).argmax()] - scores
    table = pd.DataFrame(
        {
            "perplexity": [r.perplexity for r in results],
            "behind": behind.sum(axis=1),
            "behind_se": behind.std(axis=1) * np.sqrt(len(net)),
            "coherence": [r.coherence for r in results],
            "modularity": [r.modularity for r in results],
            "converged": [r.converged for r in results],
        },
        pd.Index(list(models), name="model"),
    )
    return table.sort_values("perplexity", kind="stable")
