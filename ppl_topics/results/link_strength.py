"""How much likelier a link is between documents that share topics, for any fit.

A fitted theta cannot answer that. If it has seen the links it flatters them, and its noise shrinks
the estimate. So the proportions are drawn from their posterior given the words alone, and a pair's
rate is averaged over those draws: popularity * mean exp(strength * potential). The strength is then
the maximum of the conditional likelihood in `models.choices`, where the popularity cancels.
"""

from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy import stats
from torch import Tensor

from ppl_topics.data import DocumentNetwork, pieces
from ppl_topics.errors import InputError, ModelError, name_of, require_share
from ppl_topics.inference.link_sites import has_possible, word_posterior
from ppl_topics.inference.tracing import isolated
from ppl_topics.models.choices import (
    ChoiceSets,
    ChoiceTerm,
    Possible,
    choice_sets,
    pairing_log_probabilities,
    pairings,
    require_mostly_possible,
)
from ppl_topics.models.links import Columns, Potential, check_shape, registered
from ppl_topics.models.potentials import Formula
from ppl_topics.results.prediction.link_rates import fitted_terms
from ppl_topics.results.state import FittedState

_SIZE = 5  # of a set of links
_BURN_IN, _RUNS, _DRAWS = 16, 4, 10  # draws left out; runs that follow; and draws a run
_MOST_LINKS, _MOST_NUMBERS = 20_000, 3e7
_FEWEST_LINKS = 20
# For a feature with a standard deviation of 1. It keeps the estimate finite where no link crosses
# two topics.
_PRIOR_SD = 5.0
_IMPUTATIONS = 12
_BOUNDS = "estimate", "lower", "upper"
_RATIOS = "times_likelier", "times_lower", "times_upper"


def link_strength(
    fit: FittedState,
    potential: Potential | None,
    level: float,
    by_topic: bool,
    possible: Possible | None,
) -> pd.DataFrame:
    require_share("level", level)
    if not any(links.count for links in fit.net.link_sets.values()):
        raise InputError("The fit has no links, so there is no strength to measure.")
    if by_topic and potential is not None:
        raise InputError(
            "by_topic divides the inner product among the topics, so give no potential."
        )
    net, draws = fit.memo(draws_from_words, lambda: draws_from_words(fit))
    tables = {}
    # A loaded fit may lack its code, so the model is run only if it has something to give.
    is_needed = possible is None and has_possible(fit.problem)
    is_needed |= not (potential is None or isinstance(potential, Formula))
    cpu = isolated(fit.seed, torch.float32, torch.device("cpu"))
    with fitted_terms(fit) if is_needed else cpu as terms, torch.no_grad():
        rules = {x.network: x.possible for x in terms or () if isinstance(x, ChoiceTerm)}
        for network in net.link_sets:
            rule = rules.get(network) if possible is None else possible
            require_mostly_possible(net, network, rule)
            sets = choice_sets(net, network, _SIZE, rule)
            width = fit.topics if by_topic else 1
            sets = sets.first(int(min(_MOST_LINKS, _MOST_NUMBERS / len(draws) / _SIZE / width)))
            features = _features(net, network, sets, draws, potential, by_topic)
            strength = _strength(features, sets)
            columns = dict(zip(_BOUNDS, strength.interval(level), strict=True))
            if potential is None and not by_topic:
                logs = _log_ratios(draws.argmax(-1), features, sets, strength)
                bounds = np.quantile(logs, [0.5, (1 - level) / 2, (1 + level) / 2])
                columns |= zip(_RATIOS, np.exp(bounds), strict=True)
            tables[network] = pd.DataFrame(columns).assign(links=_count(sets))
    table = pd.concat(tables, names=["network", "topic"])
    return table if by_topic else table.droplevel("topic")


def _count(sets: ChoiceSets) -> int:
    """A heavy link is in several sets, and counts once."""
    return len(np.unique(sets.entries[sets.entries >= 0]))


def sentences(fit: FittedState) -> list[str]:
    """One for each network with links enough."""
    if fit.topics == 1 or not any(x.count >= _FEWEST_LINKS for x in fit.net.link_sets.values()):
        return []
    try:
        table, found = link_strength(fit, None, 0.9, False, None), []
    except InputError:  # the counts are weights, or the code for the possible pairs was not loaded
        return []
    for network, row in table.dropna().iterrows():
        rounded = (float(f"{row[key]:.2g}") for key in _RATIOS)
        ratio, lower, upper = (f"{x:,.10g}" for x in rounded)
        link = f"A link in {network!r}" if len(fit.net.link_sets) > 1 else "A link"
        claim = f"is {ratio} times as likely within a topic as across two"
        if row["times_lower"] <= 1 <= row["times_upper"]:
            claim = f"is not clearly likelier within a topic than across two: the ratio is {ratio}"
        found.append(f"{link} {claim} (90% interval {lower} to {upper}).")
    return found


def draws_from_words(fit: FittedState) -> tuple[DocumentNetwork, Tensor]:
    """A sample of the network, and [draws, its documents, topics]."""
    rng = np.random.default_rng(fit.seed)
    rows = pieces.sample(fit.net, pieces.sample_size(fit.net), rng)
    net = fit.net if len(rows) == len(fit.net) else fit.net.subset(rows)
    chain = word_posterior(net.counts, fit.theta[rows], fit.beta, rng)
    gammas = [
        rng.standard_gamma(x.concentration).astype(np.float32)
        for x in islice(chain, _BURN_IN, _BURN_IN + _RUNS * _DRAWS)
    ]
    draws = torch.from_numpy(np.array(gammas) + np.float32(1e-12))
    return net, draws / draws.sum(-1, keepdim=True)


def _features(
    net: DocumentNetwork,
    network: str,
    sets: ChoiceSets,
    draws: Tensor,
    potential: Potential | None,
    by_topic: bool,
) -> Tensor:
    """[draws, sets, pairs, strengths]: what each strength multiplies."""
    pairs = sets.pairs()
    _, sources, targets = (torch.tensor(x.ravel(), device="cpu") for x in pairs)
    shape = len(draws), len(pairs[0]), _SIZE**2, draws.shape[-1] if by_topic else 1
    if potential is None:
        products = (theta[sources] * theta[targets] for theta in draws)
        return torch.stack([x if by_topic else x.sum(-1) for x in products]).reshape(shape)
    draws, found = draws.to(torch.get_default_device(), torch.get_default_dtype()), []
    with registered("links", potential) as scorer:
        columns = Columns.of(potential, net, network, draws).at(*(x.ravel() for x in pairs))
        for theta in draws:
            found.append(scorer(source := theta[sources], theta[targets], **columns))
            check_shape(potential, found[-1], source)
    if not (values := torch.stack(found).cpu().float()).isfinite().all():
        raise ModelError(f"The potential {name_of(potential)} is not finite for some pairs.")
    if values.numel() and draws.shape[-1] > 1 and values.std() <= 1e-5 * values.abs().max():
        raise ModelError(
            f"The potential {name_of(potential)} gives every pair the same score, so it has no "
            "strength. If it has parameters to learn, fit a model with it first."
        )
    return values.reshape(shape)


class _Likelihood:
    """The conditional likelihood at some strengths, with its gradient and curvature."""

    def __init__(self, features: Tensor, allowed: Tensor, strengths: Tensor) -> None:
        logs = features @ strengths.float()
        scores = logs.logsumexp(0)
        weights = (logs - scores).exp_()
        self.slopes = (weights[..., None] * features).sum(0).double()
        chances = pairing_log_probabilities(scores.double().reshape(allowed.shape), allowed)
        used = torch.tensor(pairings(_SIZE, _SIZE), device="cpu")
        self.value = chances[:, 0].sum() - strengths.square().sum() / _PRIOR_SD**2 / 2
        residuals = used[:, 0] - chances.exp() @ used.T
        self.scores = residuals[..., None] * self.slopes  # [sets, pairs, strengths]
        self.gradient = self.scores.sum((0, 1)) - strengths / _PRIOR_SD**2
        sums = used.T @ self.slopes
        centred = (sums - chances.exp()[:, None] @ sums) * (chances / 2).exp()[..., None]
        prior = torch.eye(len(strengths), device="cpu") / _PRIOR_SD**2
        self.information = centred.flatten(0, 1).T @ centred.flatten(0, 1) + prior


def _maximum(features: Tensor, allowed: Tensor, start: Tensor) -> tuple[Tensor, _Likelihood]:
    """By Fisher scoring, with a step halved until it gains."""
    strengths, here = start, _Likelihood(features, allowed, start)
    step = torch.linalg.solve(here.information, here.gradient)
    while step @ here.gradient > 1e-3:
        there = _Likelihood(features, allowed, strengths + step)
        if there.value > here.value:
            strengths, here = strengths + step, there
            step = torch.linalg.solve(here.information, here.gradient)
        else:
            step = step / 2
    return strengths, here


class _Estimate(NamedTuple):
    value: Tensor  # [strengths]
    error: Tensor
    design_effect: Tensor  # the sampling variance over that of independent links

    def interval(self, level: float) -> np.ndarray:
        """[3, strengths]: the estimate, and its lower and upper bounds."""
        reach = stats.norm.ppf((1 + level) / 2) * self.error
        return torch.stack([self.value, self.value - reach, self.value + reach]).numpy()


def _strength(features: Tensor, sets: ChoiceSets) -> _Estimate:
    if _count(sets) < _FEWEST_LINKS or not features.std() > 0:
        return _Estimate(*torch.full((3, features.shape[-1]), np.nan, device="cpu"))
    scale = features[0].std().clamp(min=1e-30)  # so that the prior is weak in any units
    features, allowed = features / scale, torch.from_numpy(sets.allowed)
    start = torch.zeros(features.shape[-1], dtype=torch.float64, device="cpu")
    whole, at = _maximum(features, allowed, start)
    runs = torch.stack([_maximum(run, allowed, whole)[0] for run in features.chunk(_RUNS)])
    # A mean over few draws is noisy, which shrinks the estimate in proportion to 1 / draws.
    estimate = whole + (whole - runs.mean(0)) / (_RUNS - 1)
    sampling = _sandwich(at, sets)
    # The runs differ as the topics do from draw to draw; Rubin's rule adds that variance.
    variance = sampling + runs.var(0) * (1 + 1 / _RUNS)
    design_effect = sampling / torch.linalg.inv(at.information).diagonal()
    return _Estimate(estimate / scale, variance.sqrt() / scale, design_effect)


def _log_ratios(
    leading: Tensor, features: Tensor, sets: ChoiceSets, strength: _Estimate
) -> np.ndarray:
    """Draws of the log of how much likelier a link is between documents with one leading topic.

    `leading` is [draws, documents], and `features` are the inner products. The words leave a
    leading topic in doubt, and a link bears on it. So each link picks one of the draws for its two
    ends, in proportion to exp(strength * inner product), and the posteriors of several such
    imputations are pooled. Averaging over the draws, as for a strength, would overstate the ratio:
    it would credit the leading topics with what the smaller ones do.
    """
    if strength.value.isnan().any():
        return strength.value.numpy()
    own = features.reshape(len(features), -1, _SIZE, _SIZE).diagonal(0, 2, 3)
    ends = [torch.tensor(x, dtype=torch.int64, device="cpu") for x in (sets.sources, sets.targets)]
    allowed, rng = torch.from_numpy(sets.allowed), np.random.default_rng(0)
    value, found = torch.zeros_like(strength.value), []
    for deviate in stats.norm.ppf((np.arange(_IMPUTATIONS) + 0.5) / _IMPUTATIONS):
        logs = own * (strength.value + deviate * strength.error)
        picked = (logs + torch.from_numpy(rng.gumbel(size=own.shape))).argmax(0)
        sources, targets = (leading[picked, x] for x in ends)
        same = (sources[:, :, None] == targets[:, None]).float().reshape(1, -1, _SIZE**2, 1)
        value, at = _maximum(same, allowed, value)
        error = (strength.design_effect / at.information[0]).sqrt()
        normal = _Estimate(value, error, strength.design_effect)
        found.append(_quantiles(same.reshape(allowed.shape), allowed, normal))
    return np.concatenate(found)


def _quantiles(same: Tensor, allowed: Tensor, normal: _Estimate) -> np.ndarray:
    """Evenly spaced quantiles of the log ratio's posterior, on a grid around its `normal` curve.

    Where few links cross two topics, the posterior is steep below its mode and flat above.
    That curve itself would then reach down to no effect, just where the effect is plainest.
    """
    chances = pairing_log_probabilities(torch.zeros_like(same).double(), allowed).exp()
    matches = (same.flatten(1).double() @ torch.tensor(pairings(_SIZE, _SIZE), device="cpu")).long()
    by_count = chances.new_zeros(len(same), _SIZE + 1).scatter_add_(1, matches, chances).log()
    grid = normal.value + normal.error * torch.linspace(-6, 8, 141, device="cpu")
    tilts = grid[:, None, None] * torch.arange(_SIZE + 1, device="cpu")
    logs = grid * matches[:, 0].sum() - (by_count + tilts).logsumexp(-1).sum(-1)
    masses = (logs / normal.design_effect - (grid / _PRIOR_SD).square() / 2).softmax(0)
    return np.interp((np.arange(1000) + 0.5) / 1000, masses.cumsum(0) - masses / 2, grid)


def _sandwich(at: _Likelihood, sets: ChoiceSets) -> Tensor:
    """Each strength's sampling variance. Links of one set, or of one document, are dependent."""
    bread = torch.linalg.inv(at.information)
    influence = (at.scores @ bread).unflatten(1, (_SIZE, _SIZE))
    ends = torch.cat([influence.sum(2).flatten(0, 1), influence.sum(1).flatten(0, 1)])
    documents = torch.tensor(np.r_[sets.sources.ravel(), sets.targets.ravel()], device="cpu")
    by_document = ends.new_zeros(int(documents.max()) + 1, ends.shape[1]).index_add_(
        0, documents, ends
    )
    shared = by_document.square().sum(0) - ends.square().sum(0)
    return influence.sum((1, 2)).square().sum(0).maximum(bread.diagonal()) + shared.clamp(min=0)
