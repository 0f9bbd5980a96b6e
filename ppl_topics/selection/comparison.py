"""`pt.compare`: models and potentials, side by side on held-out words and held-out links."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy.optimize import minimize_scalar

from ppl_topics import _terminal, evaluation
from ppl_topics.data import DocumentNetwork
from ppl_topics.errors import InputError, ModelError, name_of, require_choice, require_count
from ppl_topics.fitting import check_data
from ppl_topics.inference import probes
from ppl_topics.inference.init.initialiser import shares_by_words
from ppl_topics.inference.problem import Model
from ppl_topics.models import potentials, tensors
from ppl_topics.models.links import LinkTerm, Potential
from ppl_topics.results.fit import Fit
from ppl_topics.results.prediction.link_rates import (
    REFERENCE_LINKS,
    Pairs,
    PairScores,
    fitted_terms,
    sinkhorn,
)
from ppl_topics.results.prediction.topic_links import TopicLink
from ppl_topics.selection import trials

_HIDDEN_LINKS = 0.15
_MOST_SCORED, _FEWEST_LINKS = 2000, 20
_PSEUDO_COUNT, _WORD_STEPS = 0.1, 25  # for proportions from the words alone
_CANDIDATES = "same_topic dirichlet quadratic hellinger inner_product log_inner_product robust"


def compare(
    models: Mapping[str, Model | tuple[Model, Mapping[str, Any]]],
    net: DocumentNetwork,
    *,
    topics: int,
    on: str = "words",
    baseline: str | None = None,
    splits: int | None = None,
    network: str | None = None,
    held_out: float = 0.1,
    seed: int = 0,
    **options: Any,
) -> pd.DataFrame:
    """Refit several models without some words and some links, and score each on what was hidden.

    All models get the same splits. A model's links are scored by its own potential, times the one
    strength that suits it best, with each document's popularity allowed for.

    Parameters
    ----------
    models : dict
        By name: a model, a `functools.partial` of one, or a (model, options) pair.
    net : DocumentNetwork
        The documents and links.
    topics : int
        How many topics to fit.
    on : {"words", "links"}
        Which score ranks the models. Only links can judge a potential.
    baseline : str, optional
        The model that differences are taken from; by default the best.
    splits : int, optional
        How many splits; by default 3 with links, and 1 without.
    network : str, optional
        The one whose links are hidden and scored. By default it is the first with 20 links or more,
        and citations come before a network that was built from them.
    held_out : float
        The share of the words to hide. Of the links, 15% are hidden.
    seed : int
        Decides the splits and the fits.
    **options
        For every `pt.fit`.

    Returns
    -------
    DataFrame
        A row for each model, the best first. The columns about links are there if it has any.

        - `perplexity`: of the hidden words; lower is better.
        - `link_gain`: the nats a hidden link by which the model beats popularity alone.
        - `potential`: what scored the links. A model with none that can score any pair, such as
          `lda`, gets the best of the built-in ones.
        - `behind`, `behind_se`: how far it trails the baseline on the score that ranks, in nats a
          word or a link, and the paired standard error. A gap under two of those is no gap.
        - `words_behind` or `links_behind`, with `_se`: the same for the other score.
        - `best_on`: whether it wins on words, on links, or on both.
        - `coherence`, `modularity`, `converged`: over the splits.

    Examples
    --------
    >>> rivals = {"lda": pt.models.lda, "itopic": pt.models.itopic}
    >>> table = pt.compare(rivals, net, topics=3, on="links", baseline="lda", splits=1)
    >>> table.loc["itopic", "potential"], float(table.loc["lda", "behind"])
    ('same_topic', 0.0)
    """
    if not isinstance(models, Mapping) or not models:
        raise InputError('compare takes models by name, as in {"lda": pt.models.lda}.')
    for name, entry in models.items():
        if isinstance(entry, potentials.Summable):
            raise InputError(f"{name!r} is a potential, and {_give_a_model(entry)}")
    require_choice("on", on, "words", "links")
    if baseline is not None:
        require_choice("baseline", baseline, *models)
    network = _scored_network(net, network, on)
    splits = (3 if network else 1) if splits is None else splits
    require_count("splits", splits, 1)
    words, links, counts = np.zeros((3, splits, len(models), len(net)))  # by document
    rows, lengths = [], np.zeros((splits, 1, len(net)))
    used: dict[int, list[str]] = {}
    with _terminal.bar("compare", splits * len(models), options.get("progress"), "fit") as bar:
        for split in range(splits):
            # The words go first, as links that were built from them are then built again.
            train, held_words = trials.split(net, held_out, seed + split)
            train, held_links = _split_links(train, network, seed + split)
            data, scored = (train, held_words), []
            for number, (name, entry) in enumerate(models.items()):
                model, own = entry if isinstance(entry, tuple) else (entry, {})
                given = {"topics": topics, "seed": seed + split, **options, **own}
                fit = _fitted(name, model, train, given)
                trial = trials.scored(fit, data)
                words[split, number], lengths[split] = trial.log_likelihood, held_words.sum(axis=1)
                rows.append((name, trial.coherence, trial.modularity, trial.converged))
                scored += [held_links.scores(fit)] if held_links else []
                bar.update()
            for number, (name, gains, owners) in enumerate(_link_gains(scored, held_links)):
                links[split, number] = np.bincount(owners, gains, len(net))
                counts[split, number] = np.bincount(owners, minlength=len(net))
                used.setdefault(number, []).append(name)
    names, scores = pd.Index(list(models), name="model"), {"words": (words, lengths)}
    table = pd.DataFrame({"perplexity": np.exp(-words.sum((0, 2)) / lengths.sum())}, names)
    if network:
        scores["links"] = links, counts
        table["link_gain"] = links.sum((0, 2)) / counts.sum((0, 2))
        table["potential"] = [max(each, key=each.count) for each in used.values()]
    best = {kind: totals.sum((0, 2)).argmax() for kind, (totals, _) in scores.items()}
    for kind in [on, *scores.keys() - {on}]:
        against = best[kind] if baseline is None else names.get_loc(baseline)
        prefix = "" if kind == on else f"{kind}_"
        table[f"{prefix}behind"], table[f"{prefix}behind_se"] = _behind(*scores[kind], against)
    if network:
        table["best_on"] = [
            " and ".join(k for k in best if best[k] == n) for n in range(len(names))
        ]
    others = pd.DataFrame(rows, columns=["model", "coherence", "modularity", "converged"])
    others = others.groupby("model").agg(
        {"coherence": "mean", "modularity": "mean", "converged": "all"}
    )
    return table.join(others).sort_values("behind", kind="stable")


def _give_a_model(potential: Any) -> str:
    return f'compare takes models: give (pt.models.itopic, {{"potential": {name_of(potential)}}}).'


def _fitted(name: str, model: Model, net: DocumentNetwork, options: dict[str, Any]) -> Fit:
    try:
        return trials.quiet_fit(model, net, **options)
    except (TypeError, AttributeError) as error:  # as a potential raises when it gets a network
        error.add_note(f"If {name!r} is a potential, {_give_a_model(model)}")
        raise


def _behind(totals: np.ndarray, counts: np.ndarray, against: int) -> tuple[np.ndarray, np.ndarray]:
    """Both arrays are [splits, models, documents].

    The error is the larger of that from the documents, and that between the splits, which also
    holds the luck of each fit.
    """
    differences = totals[:, [against]] - totals
    mean = differences.sum((0, 2)) / counts.sum((0, 2))
    residuals = (differences - mean[:, None] * counts) / counts.sum((0, 2))[:, None]
    by_document = np.square(residuals.sum(0)).sum(1)
    by_split = np.square(residuals.sum(2)).sum(0) * len(totals) / max(len(totals) - 1, 1)
    return mean, np.sqrt(np.maximum(by_document, by_split))


def _scored_network(net: DocumentNetwork, network: str | None, on: str) -> str | None:
    check_data(net, 1)
    if network is not None:
        require_choice("network", network, *net.link_sets)
    enough = [x for x in evaluation.primary_first(net) if net.link_sets[x].count >= _FEWEST_LINKS]
    if (on == "links" and not enough) or network not in (None, *enough):
        raise InputError(f"Scoring links needs a network with {_FEWEST_LINKS} or more of them.")
    return network or next(iter(enough), None)


class _Scores(NamedTuple):
    """One potential's scores around the hidden links. The reference links are fitted ones."""

    own: np.ndarray  # [hidden]
    outward: np.ndarray  # [hidden, reference]: from a hidden link's source
    inward: np.ndarray  # [hidden, reference]: to a hidden link's target
    among: np.ndarray  # [reference, reference]

    def against(self, kept: np.ndarray) -> "_Scores":
        outward, inward, among = (x[:, kept] for x in self[1:])
        return _Scores(self.own, outward, inward, among[kept])


class _HeldLinks(NamedTuple):
    net: DocumentNetwork  # with every link
    network: str
    hidden: Pairs
    reference: Pairs

    def scores(self, fit: Fit) -> list[tuple[str, _Scores]]:
        """Under the model's own potential, or else under each of the built-in ones."""
        with fitted_terms(fit) as every:
            terms = [x for x in every if x.net is fit.net and x.network == self.network]
            if terms := [x for x in terms if x.likelihood] or terms:
                name = " + ".join(name_of(x.potential) for x in terms)
                return [(name, self._of_terms(terms, rows)) for rows in _proportions(fit, terms)]
        with fit.opened() as problem, torch.no_grad():
            observing, reading = probes.link_readers(problem)
            with suppress(ModelError):  # a hand-written site may not give every pair a probability
                if observing:
                    sites = problem.replay(fit.estimate.point).sites
                    link = TopicLink.of_site(observing, sites, len(self.net))
                    return [(link.site, self._at(link.fitted, link.log_probability))]
            theta = torch.tensor(fit.theta).to(problem.device, problem.dtype)
            theta = (theta + _from_words(fit, theta)) / 2
            note = " (not its own)" * bool(every or observing or reading)
            return [
                (x + note, self._at(theta, getattr(potentials, x))) for x in _CANDIDATES.split()
            ]

    def _of_terms(self, terms: list[LinkTerm], rows: torch.Tensor | None) -> _Scores:
        ends: dict[str, Any] = {} if rows is None else {"source": rows, "target": rows}
        parts = [self._under(replace(x, net=self.net, weight=x.weight or 1, **ends)) for x in terms]
        return _Scores(*(np.sum(x, 0) for x in zip(*parts, strict=True)))

    def _at(self, rows: torch.Tensor, potential: Potential) -> _Scores:
        return self._under(LinkTerm("", self.net, self.network, rows, rows, potential, 1))

    def _under(self, term: LinkTerm) -> _Scores:
        scores, hidden, reference = PairScores.of(term), self.hidden, self.reference
        outward, inward = hidden.crossed(scores, reference), reference.crossed(scores, hidden).T
        found = _Scores(scores(*hidden), outward, inward, reference.crossed(scores, reference))
        if any(np.isnan(x).any() for x in found):
            raise ModelError(
                f"The potential {name_of(term.potential)} is NaN for some unlinked pairs."
            )
        return found


def _from_words(fit: Fit, like: torch.Tensor) -> torch.Tensor:
    beta = torch.tensor(fit.beta).to(like)
    return shares_by_words(tensors.counts(fit.net, like), beta, _PSEUDO_COUNT, _WORD_STEPS)


def _proportions(fit: Fit, terms: list[LinkTerm]) -> list[torch.Tensor | None]:
    """The rows to try a potential on; None for the model's own.

    A link weight is chosen to find clusters, and may bend theta too far for predicting links. That
    is no fault of the potential, so it is also tried half and all the way back to the words' theta.
    """
    rows = terms[0].source.detach()
    if any(x.source is not terms[0].source for x in terms) or rows.shape != fit.theta.shape:
        return [None]
    if not torch.allclose(rows, torch.tensor(fit.theta).to(rows), atol=1e-3):
        return [None]
    words = _from_words(fit, rows)
    return [None, (rows + words) / 2, words]


def _split_links(
    net: DocumentNetwork, network: str | None, seed: int
) -> tuple[DocumentNetwork, _HeldLinks | None]:
    if network is None:
        return net, None
    made = evaluation.split_links(net, _HIDDEN_LINKS, seed, network=network)
    links = net.link_sets[network]  # an undirected link is scored from both of its ends
    is_hidden = made.hidden[links.sources, links.matrix.indices] > 0
    hidden = Pairs.of(links, np.flatnonzero(is_hidden), _MOST_SCORED)
    kept = np.flatnonzero(~is_hidden)
    return made.train, _HeldLinks(net, network, hidden, Pairs.of(links, kept, REFERENCE_LINKS))


def _link_gains(
    scored: list[list[tuple[str, _Scores]]], held: _HeldLinks | None
) -> list[tuple[str, np.ndarray, np.ndarray]]:
    """For each model, its best potential, each hidden link's gain under that, and its owner.

    A pair that any model rules out is left out for all, so that all face the same alternatives.
    """
    if held is None:
        return []
    every = [each for candidates in scored for _, each in candidates]
    allowed = _Scores(*(np.isfinite(parts).all(0) for parts in zip(*every, strict=True)))
    kept = allowed.among.diagonal()  # the reference links that are themselves possible
    allowed = allowed.against(kept)
    counted = allowed.own & allowed.outward.any(1) & allowed.inward.any(1)
    if not counted.any():
        raise InputError("No hidden link is possible under all the models, so none can be scored.")
    # Errors are summed by document, so the two directions of an undirected link go to one end.
    _, sources, targets = held.hidden
    owners = sources if held.net.link_sets[held.network].directed else np.minimum(sources, targets)
    found = []
    for candidates in scored:
        gains = [(name, _gains(each.against(kept), allowed, counted)) for name, each in candidates]
        found.append((*max(gains, key=lambda each: each[1].sum()), owners[counted]))
    return found


def _gains(scores: _Scores, allowed: _Scores, counted: np.ndarray) -> np.ndarray:
    """Each hidden link's log probability among the reference links' targets, over that by chance.

    The potential is multiplied by the one strength that suits the hidden links best, and each
    target's popularity is fitted again under it.
    """
    finite = scores.outward[allowed.outward]
    centre, spread = (finite.mean(), finite.std() or 1) if len(finite) else (0, 1)
    standard = [
        np.where(np.isfinite(x), (x - centre) / spread, 0).astype(np.float32) for x in scores
    ]
    masks = [np.where(x, 0, -np.inf).astype(np.float32) for x in allowed]

    def log_probabilities(strength: float) -> np.ndarray:
        own, outward, inward, among = (
            torch.from_numpy(np.float32(strength) * x + mask)
            for x, mask in zip(standard, masks, strict=True)
        )
        u, v = map(torch.from_numpy, sinkhorn(among.numpy()))
        own = own - (inward + u.float()).logsumexp(1) + np.log(len(u))
        return (own - own.logaddexp((outward + v.float()).logsumexp(1))).numpy()[counted]

    settings = {"bounds": (-5, 10), "method": "bounded", "options": {"xatol": 0.02}}
    strength = minimize_scalar(lambda x: -log_probabilities(x).sum(dtype=float), **settings).x
    gains = log_probabilities(strength) - log_probabilities(0)
    return gains * (gains.sum() > 0)
