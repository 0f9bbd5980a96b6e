"""Predicting a response from words, and what each topic adds to it.

A response site is any observed site with a value for each document, so a user's own counts too.
Without one, the response is regressed on the fitted proportions afterwards.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyro.distributions as dist
import torch
from pyro.poutine.messenger import Messenger
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from torch import distributions

from ppl_topics.data import DocumentNetwork
from ppl_topics.errors import InputError, ModelError, require_choice
from ppl_topics.inference.problem import Point, Problem
from ppl_topics.inference.tracing import in_turn
from ppl_topics.io.columns import listed, plain_name
from ppl_topics.kernels.simplex import FLOOR
from ppl_topics.models import responses
from ppl_topics.models.responses import Response
from ppl_topics.results import new_documents, transform
from ppl_topics.results.state import FittedState
from ppl_topics.results.transform import HiddenResponses

# Proportions sum to 1, so a light penalty is needed to tell them from the intercept.
_PENALTY = 0.1

# Of `WordCorrection`
_PENALTIES = (10.0, 4.0, 2.0, 1.0, 0.5, 0.25)
_FOLDS = 5
_MOST_EXAMPLES = 20_000
_LEAST_GAIN = 0.003  # of the squared error
# The weight on the topics' prediction. It is fixed, because the topics were fitted to every fold,
# so cross-validation would set it too high.
_TRUST = 0.5
_LEAST_SHARE = 0.1  # of the topics' prediction, that a corrected probability or count keeps


class Regression:
    def __init__(
        self, net: DocumentNetwork, theta: np.ndarray, response: Any, family: str | None
    ) -> None:
        with in_turn():
            self.y = y = responses.read(net, response, family)
        known = y.known.cpu().numpy()
        rows, values = theta[known], y.values.cpu().numpy()[known]
        if y.family == "gaussian":
            model = Ridge(_PENALTY)
        elif y.family == "count":
            model = PoissonRegressor(alpha=_PENALTY / len(rows), max_iter=1000)
        else:
            model = LogisticRegression(C=1 / _PENALTY, max_iter=1000)
        model.fit(rows, values)
        self.weights, self.intercept = model.coef_.T, model.intercept_
        if y.family == "binary":
            self.weights = self.weights[:, 0]
        elif len(y.labels) == 2:  # scikit-learn keeps one column for two classes
            halves = np.array([-0.5, 0.5])
            self.weights, self.intercept = self.weights * halves, self.intercept * halves

    def scores(self, theta: np.ndarray) -> np.ndarray:
        return theta @ self.weights + self.intercept

    def expected(self, theta: np.ndarray) -> np.ndarray:
        scores = self.scores(theta)
        if self.y.family == "categorical":
            return softmax(scores, axis=1)
        if self.y.family == "binary":
            return expit(scores)
        return np.exp(scores) if self.y.family == "count" else scores


class WordCorrection:
    """A ridge regression on single words, for what the topics leave unexplained.

    Its penalty is cross-validated on the fitted documents, and it is dropped unless it helps there.
    """

    def __init__(
        self, counts: sparse.csr_array, values: np.ndarray, expected: np.ndarray, family: str
    ) -> None:
        self.family, self.weighting = family, TfidfTransformer(sublinear_tf=True)
        self.ridge: Any = None
        errors = values - expected
        self.unit = errors.std()
        if len(errors) < 4 * _FOLDS or not self.unit:
            return
        words = self.weighting.fit_transform(counts.astype(float))
        if _best_ridge(words, errors / self.unit)[1] < 1 - _LEAST_GAIN:
            rest = (values - _TRUST * expected) / self.unit
            self.ridge = _best_ridge(words, rest)[0].fit(words, rest)

    def applied(self, expected: np.ndarray, counts: sparse.csr_array) -> np.ndarray:
        if self.ridge is None:
            return expected
        rest = self.ridge.predict(self.weighting.transform(counts.astype(float)))
        corrected, empty = _TRUST * expected + self.unit * rest, np.diff(counts.indptr) == 0
        corrected[empty] = expected[empty]
        if self.family == "gaussian":
            return corrected
        corrected = np.maximum(corrected, _LEAST_SHARE * expected)
        if self.family == "binary":
            return np.minimum(corrected, 1 - _LEAST_SHARE * (1 - expected))
        return corrected / corrected.sum(1, keepdims=True) if corrected.ndim == 2 else corrected


def _best_ridge(words: sparse.csr_array, values: np.ndarray) -> tuple[Ridge, float]:
    """By cross-validation; and its squared error, as a share of that of the mean."""
    folds = PredefinedSplit(np.random.default_rng(0).permutation(len(values)) % _FOLDS)
    best, least = None, np.inf
    for penalty in _PENALTIES:
        ridge = Ridge(penalty, solver="sparse_cg", tol=1e-3)
        loss = np.mean((cross_val_predict(ridge, words, values, cv=folds) - values) ** 2)
        if loss > least:
            break
        best, least = ridge, loss
    return best, least / np.var(values, axis=0).mean()


class _Target(NamedTuple):
    site: str
    y: Response | None  # if the site is a `blocks.response`

    @property
    def name(self) -> str:
        return self.y.name if self.y else self.site

    @property
    def labels(self) -> list[Any]:
        return self.y.labels if self.y else []


def predict(
    fit: FittedState,
    new: Any,
    links: Any,
    response: Any,
    family: str | None,
    using: str,
    options: Mapping[str, Any],
) -> pd.Series | pd.DataFrame:
    require_choice("using", using, "combined", "topics")
    targets = _targets(fit)
    target, new = _chosen(fit, targets, response, family), new_documents.as_network(new, fit.net)
    hidden = HiddenResponses([each.site for each in targets])
    if target is None:
        baseline = Regression(fit.net, fit.theta, response, family)
        with in_turn(), hidden:
            expected = baseline.expected(transform.transform(fit, new, links, options).to_numpy())
        return _labelled(expected, new.ids, baseline.y.name, baseline.y.labels)
    with in_turn(), hidden:
        expected = _from_topics(fit, target, new, links, options)
        if using == "combined" and target.y is not None:
            expected = _correction(fit, target, target.y).applied(expected, new.counts)
    return _labelled(expected, new.ids, target.name, target.labels)


def _from_topics(
    fit: FittedState, target: _Target, new: Any, links: Any, options: Mapping[str, Any]
) -> np.ndarray:
    with transform.folded_in(fit, new, links, options) as folded:
        fn = _predictive(folded.problem, folded.estimate.point, target)
        return _expected(fn, target)[: len(folded.ids)]


def _correction(fit: FittedState, target: _Target, y: Response) -> Any:
    """Learned once, from the errors made on fitted documents when they are treated as new."""
    known: dict[str, WordCorrection] = fit.memo(WordCorrection, dict)
    if target.site not in known:
        rows = np.flatnonzero(y.known.cpu().numpy())
        rows = np.sort(np.random.default_rng(0).permutation(rows)[:_MOST_EXAMPLES])
        examples, values = (
            fit.described.on(fit.net.subset(rows), rows),
            y.values.cpu().numpy()[rows],
        )
        if y.family == "categorical":
            values = np.eye(len(y.labels))[values.astype(int)]
        expected = _from_topics(fit, target, examples.net, None, examples.per_document_options)
        known[target.site] = WordCorrection(examples.net.counts, values, expected, y.family)
    return known[target.site]


def coefficients(fit: FittedState, response: Any, family: str | None, words: int) -> pd.DataFrame:
    target = _chosen(fit, _targets(fit), response, family)
    if target is None:
        baseline, pure = Regression(fit.net, fit.theta, response, family), np.eye(fit.topics)
        scores, expected, labels = baseline.scores(pure), baseline.expected(pure), baseline.y.labels
    else:
        (scores, expected), labels = _of_pure_documents(fit, target), target.labels
    topics = pd.RangeIndex(fit.topics, name="topic")
    if scores.ndim == 1:
        table = pd.DataFrame({"coefficient": scores, "expected": expected}, topics)
    else:
        table = pd.DataFrame(scores.reshape(fit.topics, -1), topics, labels or None)
    top_words = [", ".join(map(str, row)) for row in fit.top_words(words).to_numpy()]
    table.insert(table.shape[1], "words", top_words, allow_duplicates=True)
    return table.sort_values("coefficient", ascending=False) if scores.ndim == 1 else table


def _targets(fit: FittedState) -> list[_Target]:
    with fit.opened() as problem, torch.no_grad():
        sites, others = problem.replay(fit.estimate.point).sites, problem.structure.others
    targets = []
    for name in others:
        site = sites[name]
        if (y := site["infer"].get("response")) is not None:
            targets.append(_Target(name, y))
        elif not isinstance(site["fn"], dist.Unit) and site["value"].shape[:1] == (len(fit.net),):
            targets.append(_Target(name, None))
    return targets


def _chosen(fit: FittedState, targets: list[_Target], response: Any, family: Any) -> _Target | None:
    """The site that is meant, or None for a regression after the fit."""
    if response is not None:
        wanted = plain_name(response)
        targets = [t for t in targets if wanted in (plain_name(t.site), plain_name(t.name))]
    if family is not None:
        targets = [t for t in targets if t.y and t.y.family == str(family).lower()]
    if len(targets) > 1:
        raise InputError(f"Choose a response= from {listed(t.name for t in targets)}.")
    if not targets and response is None:
        raise InputError(
            f"{fit.model_name} has no such response site with a value for each document, so name a "
            f"column to regress on its topics, as response=; there are "
            f"{listed(fit.net.metadata) or 'none'}."
        )
    return targets[0] if targets else None


@torch.no_grad()
def _predictive(problem: Problem, point: Point, target: _Target) -> Any:
    fn = problem.replay(point).sites[target.site]["infer"]["predictive"]
    if (fn.batch_shape + fn.event_shape)[:1] != (len(problem.net),):
        raise ModelError(
            f"{target.site!r} needs a distribution for every document, answered or not: "
            "mask the missing responses instead of leaving their rows out."
        )
    while isinstance(fn, distributions.Independent | dist.MaskedDistribution):
        fn = fn.base_dist
    return fn


def _expected(fn: Any, target: _Target) -> np.ndarray:
    try:
        mean = fn.probs if isinstance(fn, distributions.Categorical) else fn.mean
    except NotImplementedError:
        raise ModelError(f"The distribution of {target.site!r} has no mean to predict.") from None
    return mean.detach().double().cpu().numpy()


def _scores(fn: Any, target: _Target) -> np.ndarray:
    """The response on the scale where a regression on it is linear."""
    if isinstance(fn, distributions.Poisson | distributions.NegativeBinomial):
        return np.log(_expected(fn, target))
    if not isinstance(fn, distributions.Bernoulli | distributions.Categorical):
        return _expected(fn, target)
    logits = fn.logits.detach().double().cpu().numpy()
    several = isinstance(fn, distributions.Categorical)
    return logits - logits.mean(-1, keepdims=True) if several else logits


class _Inferring(Messenger):
    """Answers `blocks.inferred_zbar` with these rows."""

    def __init__(self, rows: torch.Tensor) -> None:
        super().__init__()
        self.rows = rows

    def _pyro_inferred_zbar(self, msg: Any) -> None:
        msg["value"] = self.rows


def _of_pure_documents(fit: FittedState, target: _Target) -> tuple[np.ndarray, np.ndarray]:
    """The mean score and mean response, were every document wholly about each topic in turn."""
    point, scores, expected = fit.estimate.point, [], []
    with fit.opened() as problem, HiddenResponses([target.site]):
        site = problem.structure.theta
        if site is None:
            raise ModelError("Coefficients need topic proportions that are a latent site.")
        for topic in range(fit.topics):
            pure = torch.full_like(point.latents[site], FLOOR[problem.dtype] ** 2)
            pure[:, topic] = 1
            with _Inferring(pure):
                at = Point({**point.latents, site: pure}, point.params)
                fn = _predictive(problem, at, target)
            scores.append(_scores(fn, target).mean(0))
            expected.append(_expected(fn, target).mean(0))
    return np.array(scores), np.array(expected)


def _labelled(values: np.ndarray, ids: pd.Index, name: str, labels: list[Any]) -> Any:
    if values.ndim == 1:
        return pd.Series(values, ids, name=f"P({name} = {labels[1]})" if labels else name)
    table = pd.DataFrame(values.reshape(len(ids), -1), ids, labels or None)
    return table.rename_axis(columns=name)
