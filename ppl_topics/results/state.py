"""What a fit found, as frozen data. Everything that is worked out from a fit takes this."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn, Self, TypeVar

import numpy as np
import pandas as pd
import torch
from pyro.poutine import block
from torch import Tensor

from ppl_topics.data import DocumentNetwork
from ppl_topics.errors import InputError, name_of
from ppl_topics.inference import tracing
from ppl_topics.inference.method import Estimate, Method, Starts
from ppl_topics.inference.problem import Point, Problem
from ppl_topics.inference.structure import LinkFactor, word_likelihoods
from ppl_topics.io.columns import find_column, listed
from ppl_topics.models import BUILT_IN
from ppl_topics.models.likelihoods import BurstyWords, WordMixture
from ppl_topics.models.settings import signature_of
from ppl_topics.models.varying_words import VaryingWords
from ppl_topics.results import rankings


class Unsaved:
    """Stands where a saved fit had the user's own code or object."""

    def __init__(self, option: str, name: str, was_callable: bool) -> None:
        self.option, self.__name__, self.was_callable = option, name, was_callable

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        flag = self.option if self.option in ("model", "potential", "method") else "option"
        raise InputError(
            f"This fit was made with {self.option}={self.__name__}, which is not saved: pass it "
            f"again, as in pt.load(path, {self.option}=...), or with --{flag} on the command line."
        )

    def __repr__(self) -> str:
        return f"<unsaved {self.__name__}>"


def require_supplied(problem: Problem) -> None:
    """An unsaved function raises when it is called; any other unsaved option raises here."""
    for value in problem.options.values():
        if isinstance(value, Unsaved) and not value.was_callable:
            value()


class UnsavedMethod(Method):
    """Stands where a saved fit had the user's own method. Stored draws need no more of it."""

    def __init__(self, name: str, is_posterior: bool) -> None:
        vars(self).update(name=name, is_posterior=is_posterior)
        self.unsaved = Unsaved("method", name, True)

    def run(self, problem: Problem, starts: Starts) -> Estimate:
        self.unsaved()

    def fold_in(self, problem: Problem, start: Estimate, new: Tensor) -> Estimate:
        self.unsaved()

    def guide(self, problem: Problem, estimate: Estimate) -> Callable[..., Any]:
        self.unsaved()

    def __repr__(self) -> str:
        return repr(self.unsaved)


def as_table(rows: Tensor) -> np.ndarray:
    """Probabilities in float64, each row summing to 1."""
    table = rows.detach().cpu().numpy().astype(float, order="C")
    table /= table.sum(axis=1, keepdims=True)
    return table


@torch.no_grad()
def table(problem: Problem, point: Point, name: str) -> pd.DataFrame | pd.Series:
    sites = problem.replay(point).sites
    shown = [
        n for n, site in sites.items() if not (site["is_observed"] and tracing.is_scored(site))
    ]
    if name not in shown:
        raise InputError(f"There is no site {name!r}; the sites are {listed(shown, 20)}.")
    values, infer = sites[name]["value"].double().cpu().numpy(), sites[name]["infer"]
    values, latent = np.atleast_1d(values), problem.structure.latents.get(name)
    axes = [*infer.get("axes", ["document"] if latent and latent.per_document else [])]
    labels = {"document": problem.net.ids, **infer.get("labels", {})}
    indexes = [
        pd.Index(labels.get(axis, pd.RangeIndex(size))).rename(axis)
        for axis, size in zip(axes + [None] * values.ndim, values.shape, strict=False)
    ]
    if values.ndim == 1:
        return pd.Series(values, indexes[0], name=name)
    rows = indexes[0] if values.ndim == 2 else pd.MultiIndex.from_product(indexes[:-1])
    return pd.DataFrame(values.reshape(len(rows), -1), rows, indexes[-1])


@torch.no_grad()
def top_words_by(
    problem: Problem, point: Point, column: str, n: int, relevance: float | None
) -> pd.DataFrame:
    """A row for each topic in each group. Words are ranked against the group's own corpus."""
    found = word_likelihoods(problem.replay(point)).values()
    mixtures = [w.as_mixture() if isinstance(w, VaryingWords | BurstyWords) else w for w in found]
    grouped = {
        w.groups.column: (w, w.groups) for w in mixtures if isinstance(w, WordMixture) and w.groups
    }
    if (own := find_column(grouped, column)) is not None:
        words, groups = grouped[own]
        theta, betas = as_table(words.theta), map(as_table, words.beta)
        tables = [
            rankings.top_words(words.net, theta[groups.codes == code], beta, n, relevance)
            for code, beta in enumerate(betas)
        ]
        whole = pd.concat(tables, keys=groups.labels, names=[own]).swaplevel()
        return whole.iloc[np.argsort(whole.index.get_level_values(0), kind="stable")]
    cure = f"they differ by {listed(grouped)}" if grouped else "fit dynamic, or stm with content="
    raise InputError(f"This fit's words do not differ by {column!r}: {cure}.")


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
        """The state that a method's estimate leaves.

        :meta private:
        """
        theta, beta = map(as_table, estimate.tables or problem.tables(estimate.point))
        # As a saved file lays them out. The layout decides the order of a sum, so its last bits.
        point = Point(*({n: x.contiguous() for n, x in part.items()} for part in estimate.point))
        arrays = {name: x.contiguous() for name, x in estimate.arrays.items()}
        estimate = replace(estimate, point=point, arrays=arrays)
        return cls(problem.on(problem.net), method, estimate, seed, theta, beta)

    @property
    def net(self) -> DocumentNetwork:
        """The documents and links that were fitted.

        Examples
        --------
        >>> len(fit.net)
        60
        """
        return self.problem.net

    @property
    def topics(self) -> int:
        """The number of topics.

        Examples
        --------
        >>> fit.topics
        3
        """
        return len(self.beta)

    @property
    def model_name(self) -> str:
        """The name of the model's function.

        Examples
        --------
        >>> fit.model_name
        'itopic'
        """
        return name_of(self.problem.model)

    @property
    def converged(self) -> bool:
        """Whether the method met its stopping rule. If not, `estimate.reason` says why.

        Examples
        --------
        >>> fit.converged
        True
        """
        return self.estimate.converged

    @property
    def interrupted(self) -> bool:
        """Whether Ctrl-C ended the fit.

        Examples
        --------
        >>> fit.interrupted
        False
        """
        return self.estimate.interrupted

    @property
    def options(self) -> dict[str, Any]:
        """The model's options, with what was chosen for it. Passing them back repeats the fit.

        Examples
        --------
        >>> again = pt.fit(pt.models.itopic, net, topics=3, **fit.options)
        >>> again.options == fit.options
        True
        """
        options, model = self.problem.stated_options, self.problem.model
        unset = signature_of(model).parameters.keys() - options.keys()
        if "potential" in unset and model in BUILT_IN.values():
            picked = self.memo(LinkFactor, lambda: tracing.attempt(self._potentials))
            if isinstance(picked, set) and len(picked) == 1:
                (options["potential"],) = picked
        return options

    def _potentials(self) -> set[Any]:
        with tracing.in_turn(), block(), self.opened() as problem:  # it may be asked for in a model
            return {x.potential for x in problem.structure.links.values() if not x.likelihood}

    @property
    def prevalence(self) -> pd.Series:
        """Each topic's mean share of a document.

        Examples
        --------
        >>> fit.prevalence.round(1).tolist()
        [0.3, 0.3, 0.3]
        """
        return pd.Series(self.theta.mean(axis=0), name="prevalence").rename_axis("topic")

    def top_words(
        self, n: int = 10, *, relevance: float | None = None, by: str | None = None
    ) -> pd.DataFrame:
        """The words that are both frequent in each topic and particular to it.

        Words are ranked by `p(word | topic) log(p(word | topic) / p(word))`.

        Parameters
        ----------
        n : int
            How many for each topic.
        relevance : float, optional
            Rank by `log p(word | topic) - (1 - relevance) log p(word)` instead, after Sievert and
            Shirley (2014). 1 gives the most probable words, and 0 the most exclusive.
        by : str, optional
            The column that the topics' words differ by, as in `dynamic`. Each topic then has a
            row for each period or group.

        Returns
        -------
        DataFrame
            A row for each topic, and a column for each rank.

        Examples
        --------
        >>> astronomy = fit.doc_topics.loc["p0"].idxmax()
        >>> "comet" in fit.top_words(10).loc[astronomy].tolist()
        True
        """
        if by is None:
            return rankings.top_words(self.net, self.theta, self.beta, n, relevance)
        with self.opened() as problem:
            return top_words_by(problem, self.estimate.point, by, n, relevance)

    def table(self, site: str) -> pd.DataFrame | pd.Series:
        """The fitted value of any site, labelled with its documents, authors, terms or the like.

        Parameters
        ----------
        site : str
            The name of a latent or deterministic site of the model.

        Returns
        -------
        DataFrame or Series
            A Series for a site with one axis. Otherwise the last axis gives the columns.

        Examples
        --------
        >>> fit.table("theta").index[:2].tolist()
        ['p0', 'p1']
        """
        with self.opened() as problem:
            return table(problem, self.estimate.point, site)

    @contextmanager
    def opened(self) -> Iterator[Problem]:
        """The problem, ready to trace, with its parameters at their fitted values.

        :meta private:
        """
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
        """The problem, knowing which of its sites and options have a row for each document.

        :meta private:
        """

        def describe() -> Problem:
            with self.opened() as problem:
                return problem.on(self.net)

        return self.problem if self.problem.known_per_document else self.memo(Problem, describe)

    def memo(self, key: Hashable, make: Callable[[], Value]) -> Value:
        """`make()`, kept for as long as the fit lives, but never saved.

        :meta private:
        """
        if key not in self._memo:
            self._memo[key] = make()
        return self._memo[key]
