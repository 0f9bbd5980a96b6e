"""The posterior of any fit: its own draws, or those of a sampler that starts from it."""

import inspect
import warnings
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from ppl_topics.errors import ConvergenceWarning, InputError
from ppl_topics.fitted.state import FittedState
from ppl_topics.inference import METHODS, Langevin, Stop
from ppl_topics.inference.draws.sampler import Sampler
from ppl_topics.inference.problem import Problem
from ppl_topics.tables.columns import listed

State = TypeVar("State", bound=FittedState)

_LEAST_CORRELATION = 0.7  # over documents, between a topic's shares in the fit and the posterior
_TRIAL_DRAWS = 25
_MOST_MOVED = 0.25  # of the topics; about as many move in a real corpus without any links
_LEAST_HELD = 1 / 3  # of the topics that move; a smaller gain may be the trial's chance


def posterior(fit: State, method: Any = None, **defaults: Any) -> State:
    """A fit that holds draws. The latest that was sampled is kept, and serves until another is."""
    kept: dict[str, State] = fit.memo("posterior", dict)
    if method is None and (kept or fit.estimate.draws):
        return kept.get("latest", fit)
    sampler = Langevin(**defaults) if method is None else _sampler(method)
    if not kept or kept["latest"].method != sampler:
        kept["latest"] = _sampled(fit, sampler)
    return kept["latest"]


def _sampler(method: Any) -> Sampler:
    sampler = METHODS[method]() if isinstance(method, str) and method in METHODS else method
    if not isinstance(sampler, Sampler):
        raise InputError(f'method must be "langevin", "nuts" or their settings, not {method!r}.')
    return sampler


def _sampled(fit: State, sampler: Sampler) -> State:
    with fit.opened() as fitted:
        problem = replace(fitted, defaults=fitted.defaults_for("posterior"), for_posterior=True)
        sampler.check(problem)
        sampled = _around(fit, _with_link_weights(fit, problem, sampler), sampler)
    if moved := moved_topics(fit, sampled):
        words = sampled.top_words(3).loc[moved].astype(str)
        now = [f"{topic} ({', '.join(row)})" for topic, row in words.iterrows()]
        _warn(
            f"In the posterior, these topics are no longer about the same documents as in the fit: "
            f"{listed(now)}. Read them in fit.posterior(), or fit fewer topics."
        )
    return sampled


def _around(fit: State, problem: Problem, sampler: Sampler) -> State:
    estimate = sampler.around(problem, fit.estimate.point)
    if estimate.interrupted:
        raise KeyboardInterrupt
    return fit.of(problem, sampler, estimate, fit.seed)


def _with_link_weights(fit: FittedState, problem: Problem, sampler: Sampler) -> Problem:
    """Chosen weights fall to what the links' evidence bears, unless only the fit's hold the topics.

    Each sampler has its own trial, so its draws do not depend on what was sampled before.
    """
    weaker = problem.with_sampled_weights()
    if weaker is problem:
        return problem
    own = sampler if isinstance(sampler, Langevin) else Langevin()
    trial = replace(own, chains=1, draws=min(own.draws, _TRIAL_DRAWS), max_steps=0, min_steps=0)
    moved = len(moved_topics(fit, _around(fit, weaker, trial)))
    if moved <= max(1, _MOST_MOVED * fit.topics):
        return weaker
    anyway = len(moved_topics(fit, _around(fit, problem, trial)))
    if moved - anyway <= max(1, _LEAST_HELD * moved):
        return weaker
    _warn(
        f"With the links weighed by their evidence, {moved} of {fit.topics} topics move to other "
        f"documents, against {anyway} under the fit's link weight, so the posterior keeps that "
        "weight. Its intervals for single documents are too narrow unless you trust the links "
        'that far. To weigh them by evidence, fit fewer topics, or fit with method="langevin".'
    )
    return problem


def moved_topics(fit: FittedState, sampled: FittedState) -> list[int]:
    """The topics that the posterior gives to other documents, so that their names may not hold."""
    one, other = fit.theta - fit.theta.mean(0), sampled.theta - sampled.theta.mean(0)
    scales = np.linalg.norm(one, axis=0) * np.linalg.norm(other, axis=0)
    return np.flatnonzero((one * other).sum(0) < _LEAST_CORRELATION * scales).tolist()


def withheld(
    fit: FittedState, sampled: FittedState, unmixed: np.ndarray, complaint: str = ""
) -> np.ndarray:
    """Which results not to give, of those whose chains disagree. It warns of any trouble.

    `complaint` is about the results themselves. A fit by another sampler is reported as it is.
    """
    hidden = np.zeros_like(unmixed)
    if not (reason := sampled.estimate.reason or complaint):
        return hidden
    if sampled is not fit or isinstance(fit.method, Langevin):
        hidden = unmixed | (sampled.estimate.stop is Stop.INACCURATE)
    left = f" {hidden.sum():,} of {hidden.size:,} intervals are left empty." if hidden.any() else ""
    if sampled.estimate.stop is Stop.SEVERAL_MODES:
        cure = " There a chain is still moving, so raise min_steps." if hidden.any() else ""
        left = f" Each interval is widened to span them; more chains may find others.{left}{cure}"
    warn_unconverged(reason, left)
    return hidden


def warn_unconverged(reason: str, more: str = "") -> None:
    _warn(f"The sampler has not converged: {reason}.{more}")


def _warn(text: str) -> None:
    """At the user's own line. The calls that sample reach this module at different depths."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("ppl_topics."):
        frame, level = frame.f_back, level + 1
    warnings.warn(text, ConvergenceWarning, stacklevel=level)
