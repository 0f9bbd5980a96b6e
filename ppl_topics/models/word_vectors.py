"""A vector for each word of the vocabulary, for topics that live among them."""

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor

from ppl_topics.errors import InputError
from ppl_topics.models import priors, tensors
from ppl_topics.network import DocumentNetwork

_DIMENSIONS = 50


def word_vectors(net: DocumentNetwork, vectors: pd.DataFrame | None = None) -> Tensor:
    """[words, dimensions], each of length 1, from a table indexed by word.

    A word that it lacks gets zeros. By default they are the corpus's latent semantic vectors.
    """
    if not isinstance(vectors, pd.DataFrame | None):
        raise InputError("vectors must be a DataFrame with a row for each word, indexed by word.")
    given = priors.default("word_vectors", _from_corpus, net) if vectors is None else vectors

    def make() -> Tensor:
        rows = given if vectors is None else _in_order(vectors, net.vocabulary)
        return torch.nn.functional.normalize(torch.tensor(rows, dtype=dtype), dim=-1)

    dtype, device = torch.get_default_dtype(), torch.get_default_device()
    return tensors.cached_for(net, ("word_vectors", dtype, device), given, make)


def _in_order(vectors: pd.DataFrame, vocabulary: pd.Index) -> np.ndarray:
    table = vectors.set_axis(vectors.index.astype(str))
    if not vocabulary.isin(table.index).any():
        raise InputError(f"vectors has no row for any of the words, such as {vocabulary[0]!r}.")
    return table[~table.index.duplicated()].reindex(vocabulary, fill_value=0).to_numpy(float)


def _from_corpus(net: DocumentNetwork) -> np.ndarray:
    from sklearn.feature_extraction.text import TfidfTransformer
    from sklearn.utils.extmath import randomized_svd

    weighted = TfidfTransformer(sublinear_tf=True).fit_transform(net.counts.astype(float))
    size = min(_DIMENSIONS, *net.counts.shape)
    _, strengths, words = randomized_svd(sparse.csr_array(weighted), size, random_state=0)
    return (words.T * strengths).astype(np.float32)
