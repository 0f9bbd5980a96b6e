"""Merging and splitting topics by hand: a new fit that starts from the corrected tables.

A correction is given as `sources`: for each new topic, the earlier topics that it comes from.
"""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from itertools import chain, combinations
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import torch
from scipy import sparse

from ppl_topics.errors import ConvergenceWarning, InputError
from ppl_topics.inference import checks
from ppl_topics.inference.init.initialiser import Initialiser, match_tables, wanted_counts
from ppl_topics.inference.init.spectral import spectral_start
from ppl_topics.inference.method import settings_of
from ppl_topics.inference.problem import Point, Problem
from ppl_topics.inference.tracing import Failure, attempt
from ppl_topics.models import hints
from ppl_topics.models.node_potentials import KnownTopics, PseudoCounts, SeedWords
from ppl_topics.report.names import topic_numbers
from ppl_topics.results.describing import summary_of
from ppl_topics.results.state import FittedState

State = TypeVar("State", bound=FittedState)
Sources = list[list[int]]

_LEAST_KEPT = 0.8  # of the documents of each merged topic, or of each half
_HOLDS = (0.1, 0.5, 4.0)  # strengths of `KnownTopics`, of which the least that is enough is taken


def merged(fit: State, topics: Any, options: Mapping[str, Any]) -> State:
    chosen = topic_numbers(topics, fit.topics)
    if len(chosen) < 2:
        raise InputError(f"Name two or more topics to merge, such as 3 and 7, not {topics!r:.60}.")
    sources = [chosen if k == chosen[0] else [k] for k in range(fit.topics) if k not in chosen[1:]]
    words = (fit.net.counts.sum(axis=1) @ fit.theta)[:, None] * fit.beta
    theta = np.stack([fit.theta[:, each].sum(axis=1) for each in sources], axis=1)
    beta = np.stack([words[each].sum(axis=0) / words[each].sum() for each in sources])
    return _refitted(fit, sources, theta, beta, options)


def split(fit: State, topic: Any, options: Mapping[str, Any]) -> State:
    (topic,) = topic_numbers([topic], fit.topics)
    rows = summary_of(fit).members[topic]
    rows = rows[np.diff(fit.net.counts.indptr)[rows] > 0]
    if len(rows) < 2:
        raise InputError(f"Topic {topic} leads in too few documents to be split.")
    shares, words = _halves(fit, topic, rows)
    theta, beta = np.c_[fit.theta, fit.theta[:, topic]], np.r_[fit.beta, words[1:]]
    theta[:, [topic, -1]] *= shares
    beta[topic] = words[0]
    return _refitted(fit, [[k] for k in (*range(fit.topics), topic)], theta, beta, options)


def _halves(fit: FittedState, topic: int, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two clusters of these documents, the larger first: each document's shares, and the words."""
    own = sparse.csr_array(fit.net.counts[rows])
    with fit.opened() as problem:
        networks = Initialiser(problem, "spectral", fit.seed).networks
        within = {name: links[rows][:, rows] for name, links in networks.items()}
        within = {name: links for name, links in within.items() if links.nnz}
        sides = spectral_start(own, within, 2, np.random.default_rng(fit.seed)).theta
    sides = sides[:, np.argsort(-sides.sum(axis=0))]
    # Each of the topic's words is divided as its uses are, so that together they are the topic.
    uses = sides.T @ own + 0.5
    words = fit.beta[topic] * uses / uses.sum(axis=0)
    shares = np.tile(words.sum(axis=1), (len(fit.net), 1))
    shares[rows] = sides
    return shares, words / words.sum(axis=1, keepdims=True)


def _refitted(
    fit: State, sources: Sources, theta: np.ndarray, beta: np.ndarray, given: Mapping[str, Any]
) -> State:
    """If the corrected topics lose their documents, it runs again with a prior that holds them."""
    earlier, problem = summary_of(fit), _problem(fit, sources, theta, beta, given)
    changed = [k for k, each in enumerate(sources) if len(each) * sources.count(each) > 1]
    meant = theta.argmax(axis=1)
    rows = np.flatnonzero(np.isin(earlier.main, sources[changed[0]]) & np.isin(meant, changed))
    held = pd.Series(meant[rows], fit.net.ids[rows])
    for strength in (0, *_HOLDS):
        trial = _holding(problem, held, strength) if strength else problem
        result = _climbed(trial, fit, sources, theta, beta)
        stays = pd.Series(result.theta[rows].argmax(axis=1) == meant[rows])
        if not (stays.groupby([earlier.main[rows], meant[rows]]).mean() < _LEAST_KEPT).any():
            break
    else:
        warnings.warn("The refit moved many of the corrected documents elsewhere.", stacklevel=4)
    summary_of(result).continue_from(earlier, sources, is_held=strength > 0)
    if not result.converged:
        reason = result.estimate.reason
        warnings.warn(f"The fit has not converged: {reason}.", ConvergenceWarning, stacklevel=4)
    return result


def _holding(problem: Problem, held: pd.Series, strength: float) -> Problem:
    """With these documents held, beside any that an earlier correction holds."""
    if (earlier := problem.options.get(hints.HELD)) is not None:
        held = held.combine_first(pd.Series(earlier.topics, earlier.labels))
        strength = max(strength, earlier.strength)
    return replace(problem, options={**problem.options, hints.HELD: KnownTopics(held, strength)})


def _climbed(
    problem: Problem, fit: State, sources: Sources, theta: np.ndarray, beta: np.ndarray
) -> State:
    method: Any = fit.method
    if "restarts" in settings_of(method):  # they would all be the same
        method = replace(method, restarts=1)
    with problem.opened(fit.seed) as opened:
        method.check(opened)
        start = _start(opened, fit, sources, theta, beta)
        estimate = checks.with_potentials_checked(
            opened, not method.is_posterior, lambda checked: method.run(checked, lambda _: start)
        )
        if estimate.interrupted:
            raise KeyboardInterrupt
        return fit.of(opened, method, estimate, fit.seed)


def _problem(
    fit: FittedState,
    sources: Sources,
    theta: np.ndarray,
    beta: np.ndarray,
    given: Mapping[str, Any],
) -> Problem:
    """The model with the new topics, and with each option that goes by topic renumbered.

    The blocks declare theirs. Any other is renumbered only if the model fails without that, or
    would give one topic's words or documents to another.
    """
    with fit.opened() as before:
        sites, wanted = before.structure.latents.values(), attempt(_preferences, before)
    wanted = {} if given or isinstance(wanted, Failure) else wanted
    options, candidates = dict(before.options), dict[str, Any]()
    declared = {site.option: site.axes for site in sites if site.option and "topic" in site.axes}
    for name, value in options.items():
        if isinstance(value, PseudoCounts):
            options[name] = _renumbered_hint(value, fit, sources, theta, beta)
        elif name in declared:
            axis = declared[name].index("topic") - len(declared[name])
            if np.shape(value)[::-1][~axis:][:1] == (fit.topics,):
                options[name] = _along(value, [axis], sources)
        elif not isinstance(found := attempt(_by_topic, value, fit.topics, sources), Failure):
            candidates |= {} if found is None else {name: found}
    given = hints.as_potentials(before.model, fit.net, given)

    def tried(names: tuple[str, ...]) -> Problem:
        chosen = options | {name: candidates[name] for name in names} | given
        problem = replace(fit.problem, topics=len(sources), options=chosen)
        problem = replace(problem, encodings=dict(before.encodings), known_per_document=None)
        with problem.opened(fit.seed) as after:
            if after.structure.topics != len(sources):
                raise InputError(f"it has {after.structure.topics} whatever it is asked for")
            if wanted and not _same_preferences(wanted, _preferences(after), sources):
                raise InputError("it tells its topics apart by number, and the numbers change")
        return problem

    subsets = (combinations(candidates, size) for size in range(len(candidates) + 1))
    for names in chain.from_iterable(subsets):
        if not isinstance(outcome := attempt(tried, names), Failure):
            return outcome
        failure = outcome
    cause = str(failure).removeprefix("InputError: ")
    raise InputError(
        f"{fit.model_name} cannot go on with {len(sources)} topics ({cause}). Pass any option "
        "that goes by topic again, as it should be for the new topics."
    ) from failure.error


def _renumbered_hint(
    hint: Any, fit: FittedState, sources: Sources, theta: np.ndarray, beta: np.ndarray
) -> PseudoCounts:
    """A split topic's seed word, or known document, goes to the half that has more of it."""
    if isinstance(hint, SeedWords):
        (labels, places), table = hint.matches(fit.net), beta.T * theta.sum(axis=0)
    else:
        labels, places = np.arange(len(hint.labels)), fit.net.ids.get_indexer(hint.labels)
        table = theta
    amounts = np.full((len(hint.labels), len(sources)), 1e-300)
    np.add.at(amounts, labels[places >= 0], table[places[places >= 0]])
    topics = (amounts * _descent(sources)[hint.topics]).argmax(axis=1)
    if isinstance(hint, SeedWords):
        return SeedWords(hint.labels.groupby(topics), hint.strength)
    return KnownTopics(pd.Series(topics, hint.labels), hint.strength)


def _descent(sources: Sources) -> np.ndarray:
    """[earlier topics, new topics]: whether the one is a source of the other."""
    return np.array([np.isin(range(1 + max(map(max, sources))), each) for each in sources]).T


def _by_topic(value: Any, topics: int, sources: Sources) -> Any:
    """An option as it would be if it went by topic, or None. Lists of words are joined."""
    is_list = isinstance(value, list | tuple) and len(value) == topics
    if is_list and isinstance(np.asarray(value, object).flat[0], float):
        return _by_topic(np.array(value), topics, sources).tolist()
    if is_list or (isinstance(value, Mapping) and value and value.keys() <= {*range(topics)}):
        items = dict(enumerate(value)) if is_list else value
        parts = enumerate([items[k] for k in each if k in items] for each in sources)
        joined = {k: _joined(each) for k, each in parts if each}
        return list(joined.values()) if is_list else joined
    axes = [axis for axis, size in enumerate(getattr(value, "shape", ())) if size == topics]
    return _along(value, axes, sources) if axes else None


def _joined(parts: list[Any]) -> Any:
    if len(parts) > 1 and isinstance(parts[0], list | tuple):
        return list(chain(*parts))
    return parts[0] if len(parts) == 1 else sum(parts) / len(parts)


def _along(value: Any, axes: list[int], sources: Sources) -> Any:
    """Merged topics get the mean of their entries, and both halves of a split one its own."""
    weights = _descent(sources) / _descent(sources).sum(axis=0)
    result = np.asarray(value.detach().cpu() if torch.is_tensor(value) else value, float)
    for axis in axes:
        result = np.moveaxis(np.moveaxis(result, axis, -1) @ weights, -1, axis)
    if isinstance(value, pd.DataFrame):
        kept = (None if {n, n - 2} & {*axes} else each for n, each in enumerate(value.axes))
        return pd.DataFrame(result, *kept)
    return torch.as_tensor(result).to(value) if torch.is_tensor(value) else result


def _preferences(problem: Problem) -> dict[str, np.ndarray]:
    """For each topic, unit vectors of the documents and the words that the model asks of it."""
    latents, found = dict(problem.structure.latents), {}
    for name, site in latents.items():  # random initial values would tell the topics apart too
        onto = torch.distributions.transform_to(site.support)
        latents[name] = replace(site, initial=onto(torch.zeros_like(onto.inv(site.initial))))
    problem.set_params({name: 0 * x for name, x in problem.params().items()})
    for table, counts in wanted_counts(problem.with_latents(latents)).items():
        rows = (counts.T if table == "theta" else counts).double().cpu().numpy()
        centred = rows - rows.mean(axis=1, keepdims=True)
        found[table] = centred / (np.linalg.norm(centred, axis=1)[:, None] + 1e-3 * rows.max())
    return found


def _same_preferences(
    before: dict[str, np.ndarray], after: dict[str, np.ndarray], sources: Sources
) -> bool:
    """Whether each topic's preferences are most like those of its source, and of its heir."""
    likeness = [before[table] @ after[table].T for table in before.keys() & after.keys()]
    return all(
        ((each * _descent(sources)).max(axis) >= each.max(axis) - 0.1).all()
        for each in likeness
        for axis in (0, 1)
    )


def _start(
    problem: Problem, fit: FittedState, sources: Sources, theta: np.ndarray, beta: np.ndarray
) -> Point:
    """The corrected tables. Every other site keeps what it had for the topics that stay."""
    fresh = Initialiser(problem, {"theta": theta, "beta": beta}, fit.seed).first
    tables, structure = problem.tables(fresh), problem.structure
    kept = {k: each[0] for k, each in enumerate(sources) if sources.count(each) == len(each) == 1}
    point = Point(*map(dict, fresh))
    for values, earlier in zip(point, fit.estimate.point, strict=True):
        for name in values.keys() & earlier.keys() - {structure.theta, structure.beta}:
            value, old = values[name].clone(), earlier[name].to(values[name])
            sizes = list(zip(old.shape, value.shape, strict=False))
            if any(pair[0] != pair[1] and pair != (fit.topics, len(sources)) for pair in sizes):
                continue
            new_at, old_at = (
                np.ix_(*(range(one) if one == other else list(side) for one, other in sizes))
                for side in (kept, kept.values())
            )
            value[new_at] = old[old_at]
            site = structure.latents.get(name)
            value = value / value.sum(-1, keepdim=True) if site and site.is_simplex else value
            if site is None or site.support.check(value).all():
                values[name] = value
    return match_tables(problem, point, *tables)
