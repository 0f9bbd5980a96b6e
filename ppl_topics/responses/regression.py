"""The two-stage baseline for sLDA: fit the topics first, then regress on the proportions."""

from typing import Any

import numpy as np
from scipy.special import expit, softmax

from ppl_topics.inference.isolation import in_turn
from ppl_topics.models import responses
from ppl_topics.network import DocumentNetwork

# Proportions sum to 1, so a light penalty is needed to tell them from the intercept.
_PENALTY = 0.1


class Regression:
    def __init__(
        self, net: DocumentNetwork, theta: np.ndarray, response: Any, family: str | None
    ) -> None:
        from sklearn import linear_model

        with in_turn():
            self.y = y = responses.read(net, response, family)
        known = y.known.cpu().numpy()
        rows, values = theta[known], y.values.cpu().numpy()[known]
        if y.family == "gaussian":
            model = linear_model.Ridge(_PENALTY)
        elif y.family == "count":
            model = linear_model.PoissonRegressor(alpha=_PENALTY / len(rows), max_iter=1000)
        else:
            model = linear_model.LogisticRegression(C=1 / _PENALTY, max_iter=1000)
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
