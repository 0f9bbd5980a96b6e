"""`TopicModel`: any of the models as a scikit-learn transformer."""

from collections.abc import Mapping
from numbers import Integral
from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from ppl_topics import fitting, models
from ppl_topics.data import DocumentNetwork
from ppl_topics.errors import InputError, require_count
from ppl_topics.io.edge_lists import is_graph
from ppl_topics.results.scores import completion


class TopicModel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """From word counts [documents, words] to topic shares [documents, n_components].

    Parameters
    ----------
    n_components : int
        The number of topics.
    model : str or callable
        A name in `pt.models.BUILT_IN`, or a Pyro model.
    method, alpha, eta, potential, link_weight
        As for `pt.fit`; None leaves the model's default.
    options : dict, optional
        Any further arguments for `pt.fit`.
    random_state : int, RandomState or None
        The seed.

    Attributes
    ----------
    components_ : ndarray
        [topics, words], with rows that sum to 1.
    fit_ : Fit
        For reports and predictions.

    Examples
    --------
    >>> pt.TopicModel(3).fit(net.counts).fit_.topics
    3
    """

    def __init__(
        self,
        n_components: int = 10,
        *,
        model: Any = "itopic",
        method: Any = "auto",
        alpha: Any = None,
        eta: Any = None,
        potential: Any = None,
        link_weight: Any = None,
        options: Mapping[str, Any] | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.model = model
        self.method = method
        self.alpha = alpha
        self.eta = eta
        self.potential = potential
        self.link_weight = link_weight
        self.options = options
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        links: Any = None,
        ids: Any = None,
        directed: bool = False,
        embeddings: Any = None,
    ) -> Self:
        """Fit the topics.

        Parameters
        ----------
        X, y
            Word counts [documents, words]; `y` is ignored.
        links : optional
            A square matrix over the rows; or an edge list or graph over `ids`.
        ids : sequence, optional
            The rows' ids, by default a DataFrame's index. Cross-validation splits them with the
            rows, so each fold keeps the links among its own documents.
        directed : bool
            Whether a link runs one way only.
        embeddings : array, optional
            A vector for each row. `transform` then needs the new rows' too.

        Returns
        -------
        TopicModel
            This estimator.

        Examples
        --------
        >>> len(pt.TopicModel(3).fit(net.counts, links=net.links).components_)
        3
        """
        require_count("n_components", self.n_components, 1)
        net = self._network(X, ids, links, reset=True).with_embeddings(embeddings)
        if links is not None:
            net = net.with_links(links, directed=directed)
        named = {name: getattr(self, name) for name in ("alpha", "eta", "potential", "link_weight")}
        options = {name: value for name, value in named.items() if value is not None}
        self.fit_ = fitting.fit(
            self._model(),
            net,
            topics=self.n_components,
            method=self.method,
            **{"seed": self._seed(), **options, **(self.options or {})},
        )
        if self.fit_.interrupted:
            raise KeyboardInterrupt  # or a search would go on to its next candidate
        self.components_ = self.fit_.beta
        self.n_iter_ = max(len(self.fit_.estimate.history) - 1, 0)
        self._n_features_out = self.fit_.topics
        return self

    def fit_transform(
        self,
        X: Any,
        y: Any = None,
        *,
        links: Any = None,
        ids: Any = None,
        directed: bool = False,
        embeddings: Any = None,
    ) -> np.ndarray:
        """Fit the topics, and give these documents' shares.

        Parameters
        ----------
        X, y, links, ids, directed, embeddings
            As in `fit`.

        Returns
        -------
        ndarray
            With links, the fitted shares that they have shaped; without, `transform(X)`.

        Examples
        --------
        >>> pt.TopicModel(3).fit_transform(net.counts, links=net.links).shape
        (60, 3)
        """
        self.fit(X, links=links, ids=ids, directed=directed, embeddings=embeddings)
        return self._shares(self.fit_.net) if links is None else self.fit_.theta.copy()

    def transform(
        self, X: Any, *, links: Any = None, ids: Any = None, embeddings: Any = None
    ) -> np.ndarray:
        """The shares of new documents.

        Parameters
        ----------
        X, links, ids, embeddings
            As in `fit`. An edge list may name these `ids` and the fitted ones.

        Returns
        -------
        ndarray
            [documents, n_components], with rows that sum to 1.

        Examples
        --------
        >>> pt.TopicModel(3).fit(net.counts[:50]).transform(net.counts[50:]).shape
        (10, 3)
        """
        check_is_fitted(self)
        net = self._network(X, ids, links, reset=False).with_embeddings(embeddings)
        return self._shares(net, links)

    def score(self, X: Any, y: Any = None) -> float:
        """The log likelihood per word of half of each document, given its other half.

        Scoring the words that set the shares would always favour more topics.

        Parameters
        ----------
        X, y
            As in `fit`.

        Returns
        -------
        float
            Higher is better.

        Examples
        --------
        >>> pt.TopicModel(3).fit(net.counts[:50]).score(net.counts[50:]) < 0
        True
        """
        check_is_fitted(self)
        return completion(self.fit_, self._network(X, None, None, reset=False), 0.5, 0)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        return tags

    def _network(self, X: Any, ids: Any, links: Any, *, reset: bool) -> DocumentNetwork:
        if ids is None and isinstance(X, pd.DataFrame) and X.index.is_unique:
            ids = X.index
        counts = validate_data(self, X, reset=reset, accept_sparse="csr", ensure_non_negative=True)
        _require_aligned(links, counts.shape[0], ids is not None)
        words = getattr(self, "feature_names_in_", None) if reset else self.fit_.net.vocabulary
        return DocumentNetwork.from_counts(counts, vocabulary=words, ids=ids)

    def _shares(self, net: DocumentNetwork, links: Any = None) -> np.ndarray:
        return self.fit_.transform(net, links).to_numpy(copy=True)

    def _model(self) -> Any:
        if not isinstance(self.model, str):
            return self.model
        if self.model not in models.BUILT_IN:
            names = ", ".join(models.BUILT_IN)
            raise InputError(f"model must be one of {names} or a function, not {self.model!r}.")
        return models.BUILT_IN[self.model]

    def _seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        if self.random_state is None:  # without drawing on NumPy's global state
            return int(np.random.default_rng().integers(2**31))
        return int(check_random_state(self.random_state).randint(2**31 - 1))


def _require_aligned(links: Any, size: int, has_ids: bool) -> None:
    """Cross-validation passes on rows of any argument as long as X, and all of any other."""
    if isinstance(links, Mapping) and "source" not in links:
        forms = list(links.values())
    else:
        forms = [links]
    for form in forms:
        shape: tuple[int, ...] = getattr(form, "shape", ())
        is_matrix = isinstance(form, np.ndarray) and len(shape) == 2
        if form is None or (is_matrix and shape == (size, size)):
            continue
        if sparse.issparse(form) or (is_matrix and shape[1] > 3):
            if shape != (size, size):
                raise InputError(
                    f"A link matrix must be square, {size:,} by {size:,}, not {shape}; "
                    "cross-validation cuts only its rows, so give it an edge list and ids= instead."
                )
        elif not has_ids and not (is_graph(form) and len(form) == size):
            raise InputError(
                "Links by id need ids= for the rows, such as ids=np.arange(n), since "
                "cross-validation renumbers them."
            )
        elif form is links and _could_be_cut(form, size):
            raise InputError(
                f"There are as many links as rows ({size:,}), so cross-validation would cut them "
                "as if they were rows: pass links={'links': edges}."
            )


def _could_be_cut(form: Any, size: int) -> bool:
    whole = is_graph(form) or isinstance(form, str | PathLike | Mapping)
    return not whole and hasattr(form, "__len__") and len(form) == size
