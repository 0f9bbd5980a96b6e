"""Everything that one fit learns for prediction. Each part is learned when first needed."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ppl_topics.fitted.state import FittedState
from ppl_topics.network import DocumentNetwork
from ppl_topics.prediction.combined import Combined
from ppl_topics.prediction.topic_links import TopicLink
from ppl_topics.prediction.words import WordsFromLinks


@dataclass(frozen=True, eq=False)
class Predictors:
    net: DocumentNetwork
    theta: np.ndarray
    beta: np.ndarray

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """A copy or a pickle leaves behind what can be learned again."""
        return type(self), (self.net, self.theta, self.beta)

    @cached_property
    def combined(self) -> Combined:
        return Combined(self.net, self.theta, self.beta)

    @cached_property
    def regression(self) -> TopicLink:
        return TopicLink.by_regression(self.theta, self.net.links)

    @cached_property
    def words(self) -> WordsFromLinks:
        return WordsFromLinks(self.net.counts, self.net.links, self.theta, self.beta)

    @cached_property
    def titles(self) -> pd.Series | None:
        return self.net.titles


def predictors_of(fit: FittedState) -> Predictors:
    return fit.memo(Predictors, lambda: Predictors(fit.net, fit.theta, fit.beta))
