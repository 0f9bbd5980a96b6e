"""Probabilities that sum to more than 1 would win any comparison."""

import torch

from ppl_topics.errors import ModelError
from ppl_topics.models.likelihoods import DENSE_CHUNK, WordLikelihood, WordMixture

_ROUNDING = 1e-3


def require_normalised(name: str, words: WordLikelihood) -> None:
    """Checked for the first documents, unless the likelihood gives only a density."""
    if isinstance(words, WordMixture):
        topics = words.beta.sum(-1)
        if words.groups:
            topics = topics[torch.as_tensor(words.groups.codes, device=topics.device)]
        totals = (words.theta * topics).sum(-1)
    elif type(words).log_probabilities is not WordLikelihood.log_probabilities:
        documents, size = words.counts.shape
        rows = slice(0, min(documents, max(1, DENSE_CHUNK // size)))
        totals = words.log_probabilities(rows).double().logsumexp(-1).exp()
    else:
        return
    if (most := float(totals.max())) > 1 + _ROUNDING:
        raise ModelError(
            f"At the site {name!r}, a document's word probabilities sum to {most:.4g}, so it has "
            "no perplexity; normalise them, as with log_softmax(-1)."
        )
