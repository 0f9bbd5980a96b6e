"""What a fit found, as frozen data. Everything that is worked out from a fit takes this."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd

from ppl_topics.errors import InputError
from ppl_topics.fitted import rankings, site_tables
from ppl_topics.fitted.tables import as_table
from ppl_topics.fitted.unsaved import require_supplied
from ppl_topics.inference.method import Estimate, Method
from ppl_topics.inference.problem import CHOSEN_DEFAULTS, Problem
from ppl_topics.models.link_term import name_of
from ppl_topics.models.signatures import signature_of
from ppl_topics.network import DocumentNetwork

Value = TypeVar("Value")


@dataclass(frozen=True, eq=False, repr=False)
class FittedState:
    """`theta` [documents, topics] and `beta` [topics, words] are the arrays behind the tables.

    `problem` is the model with its data, options and chosen link weights bound in.
    """

    problem: Problem
    method: Method
    estimate: Estimate
    seed: int
    theta: np.ndarray
    beta: np.ndarray
    _memo: dict[Hashable, Any] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, problem: Problem, method: Method, estimate: Estimate, seed: int) -> Self:
        theta, beta = map(as_table, estimate.tables or problem.tables(estimate.point))
        problem = replace(problem, known_per_document=problem.per_document)
        return cls(problem, method, estimate, seed, theta, beta)

    @property
    def net(self) -> DocumentNetwork:
        return self.problem.net

    @property
    def topics(self) -> int:
        return len(self.beta)

    @property
    def model_name(self) -> str:
        return name_of(self.problem.model)

    @property
    def converged(self) -> bool:
        return self.estimate.converged

    @property
    def interrupted(self) -> bool:
        return self.estimate.interrupted

    @property
    def options(self) -> dict[str, Any]:
        """The model's options, with what was chosen for it. Passing them back repeats the fit."""
        problem = self.problem
        accepted = signature_of(problem.model).parameters
        options = {key: value for key, value in problem.defaults.items() if key in accepted}
        options |= {k: v for k, v in problem.options.items() if v is not None or k not in options}
        options = {k: x for k, x in options.items() if x is not None or k not in CHOSEN_DEFAULTS}
        return options | {name: _shortest_form(x) for name, x in problem.chosen.items()}

    @property
    def prevalence(self) -> pd.Series:
        """Each topic's mean share of a document."""
        return pd.Series(self.theta.mean(axis=0), name="prevalence").rename_axis("topic")

    def top_words(
        self, n: int = 10, *, relevance: float | None = None, by: str | None = None
    ) -> pd.DataFrame:
        """A row for each topic, with the `n` words that are both frequent in it and its own.

        The rank is by p(word | topic) log(p(word | topic) / p(word)). With a `relevance` it is by
        log p(word | topic) - (1 - relevance) log p(word), after Sievert and Shirley (2014), so
        `relevance=1` gives the most probable words.

        by: the column that the topics' words differ by, for a row for each period or group too.
        """
        if by is None:
            return rankings.top_words(self.net, self.theta, self.beta, n, relevance)
        with self.opened() as problem:
            return site_tables.top_words_by(problem, self.estimate.point, by, n, relevance)

    def table(self, site: str) -> pd.DataFrame | pd.Series:
        """The fitted value of a latent or derived site, with its authors, terms or other labels."""
        with self.opened() as problem:
            return site_tables.table(problem, self.estimate.point, site)

    def top_documents(self, n: int = 5) -> pd.DataFrame:
        """Each topic's `n` purest documents: topic, id, share, and title if there is one."""
        return rankings.top_documents(self.net, self.theta, n)

    @contextmanager
    def opened(self) -> Iterator[Problem]:
        """The problem, ready to trace, with its parameters at their fitted values."""
        require_supplied(self.problem)
        with self.problem.opened(self.seed) as problem:
            point, structure = self.estimate.point, problem.structure
            expected = {name: site.shape for name, site in structure.latents.items()}
            expected |= {name: leaf.shape for name, leaf in structure.params.items()}
            fitted = {name: value.shape for group in point for name, value in group.items()}
            if differing := sorted({name for name, _ in expected.items() ^ fitted.items()}):
                raise InputError(
                    f"This is not the model that was fitted: {differing[0]!r} differs."
                )
            problem.set_params(point.params)
            yield problem

    @property
    def described(self) -> Problem:
        """The problem, knowing which of its sites and options have a row for each document."""

        def describe() -> Problem:
            with self.opened() as problem:
                return problem.on(self.net)

        return self.problem if self.problem.known_per_document else self.memo(Problem, describe)

    def memo(self, key: Hashable, make: Callable[[], Value]) -> Value:
        """`make()`, kept for as long as the fit lives, but never saved."""
        if key not in self._memo:
            self._memo[key] = make()
        return self._memo[key]


def _shortest_form(weights: Any) -> Any:
    """Link weights by factor, as one number or by network where that loses nothing."""
    if not isinstance(weights, Mapping):
        return weights
    if len(weights) == 1:
        return next(iter(weights.values()))
    by_network = {name.partition(":")[2] or name: weight for name, weight in weights.items()}
    return by_network if len(by_network) == len(weights) else dict(weights)
