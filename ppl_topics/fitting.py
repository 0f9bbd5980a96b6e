"""`pt.fit`: from a model and a network to a `Fit`."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
import torch

from ppl_topics import _terminal
from ppl_topics.data import DocumentNetwork, pieces
from ppl_topics.errors import ConvergenceWarning, InputError, ModelError, name_of, require_count
from ppl_topics.inference import METHODS, checks, parts, shards
from ppl_topics.inference.init.initialiser import Init, Initialiser, SampleInitialiser
from ppl_topics.inference.link_sites import FittedStarts, link_sites, with_measured_priors
from ppl_topics.inference.method import Checkpoint, Estimate, Method
from ppl_topics.inference.problem import Model, Problem, require_model
from ppl_topics.inference.sampling.sampler import Sampler, centre
from ppl_topics.inference.shards import run
from ppl_topics.limits import check_fit_size
from ppl_topics.models import hints
from ppl_topics.models.settings import (
    WEIGHTS,
    LinkSetting,
    LinkSettings,
    Settings,
    arguments,
    signature_of,
    takes_any_keyword,
)
from ppl_topics.results.describing import summary_of
from ppl_topics.results.fit import Fit
from ppl_topics.results.posterior import with_measured_settings
from ppl_topics.results.storage import checkpoints
from ppl_topics.results.storage.checkpoints import difference, identity


def stays_on_disk(net: DocumentNetwork, method: Method) -> bool:
    """Whether no step of the fit may hold all of the network's counts or links."""
    in_parts = method.in_batches or _terminal.count() > 1
    return in_parts and pieces.is_mapped(net) and pieces.sample_size(net) < len(net)


def _starts_from_sample(problem: Problem, method: Method) -> bool:
    net = problem.net
    if pieces.sample_size(net) == len(net) or not (method.in_batches or problem.outlined):
        return False
    try:
        parts.split(problem)
    except parts.CannotSplitError as error:
        if not problem.outlined:
            return False
        raise ModelError(
            f'{error}, so it cannot be read from disk in parts; use "em" or "vb" in one process.'
        ) from error.__cause__
    return True


class Job:
    def __init__(
        self,
        problem: Problem,
        method: Method,
        init: Init,
        seed: int,
        checkpoint: str | PathLike[str] | None,
    ) -> None:
        several = _terminal.count() > 1
        if checkpoint is not None:
            if not isinstance(checkpoint, str | PathLike):
                raise InputError(f"checkpoint must be the path of a file, not {checkpoint!r}.")
            _require(method, "resumable", "keep a checkpoint")
        if several:
            _require(method, "shardable", "run on several processes")
        sampled = _starts_from_sample(problem, method)
        self.method, self.group = method, shards.joined() if several else None
        self.keeps_checkpoint = checkpoint is not None
        self.file: checkpoints.CheckpointFile | None = None  # the first process has it
        if several or checkpoint is not None:
            owner = identity(problem, method, init, seed)
            self._require_one_fit(owner | {"another checkpoint": self.keeps_checkpoint})
            if checkpoint is not None:
                self._once(lambda: self._open(checkpoint, owner, problem))
        init = self.file.start if self.file and self.file.start else init
        self.starts = (SampleInitialiser if sampled else Initialiser)(problem, init, seed)

    def _open(self, path: str | PathLike[str], owner: dict[str, Any], problem: Problem) -> None:
        self.file = checkpoints.CheckpointFile(path, owner, problem)

    def _once(self, work: Callable[[], Any]) -> Any:
        return self.group.first_says(work) if self.group else work()

    def _require_one_fit(self, owner: dict[str, Any]) -> None:
        if self.group is not None:
            what = difference(self._once(lambda: owner), owner)
            if self.group.each([bool(what)]).any():
                raise InputError(
                    "Every process must make the same call to pt.fit, but one has "
                    f"{what or 'other arguments'}."
                )

    def link_settings(self) -> LinkSettings:
        """For each unset link factor. They are chosen once, however often the fit resumes."""

        def choose() -> LinkSettings:
            if self.file is None:
                return self.starts.link_settings()
            self.file.link_settings = self.file.link_settings or self.starts.link_settings()
            return self.file.link_settings

        # A checkpoint and the other processes get them as JSON, which has only lists.
        return {name: LinkSetting(*each) for name, each in self._once(choose).items()}

    def run(self, problem: Problem) -> Estimate:
        method: Any = self.method
        checkpoint = self.file or Checkpoint() if self.keeps_checkpoint else None
        fitted = FittedStarts(problem, self.starts, self.starts.seed)
        starts = fitted if problem.structure.held else self.starts
        if self.group is not None:
            estimate = run(method, problem, starts, checkpoint, self.group)
        elif isinstance(method, Sampler):
            estimate = centre(problem, starts)  # at which its settings are measured
        else:
            estimate = method.run(problem, starts, *([checkpoint] if checkpoint else []))
        if (first := fitted.unfinished) and estimate.converged and not method.is_posterior:
            return replace(estimate, stop=first.stop, detail=first.detail)
        return estimate


def _require(method: Method, ability: str, job: str) -> None:
    if not getattr(method, ability):
        able = ", ".join(name for name, kind in METHODS.items() if getattr(kind, ability))
        raise InputError(f"The method {method.name!r} cannot {job}; these can: {able}.")


def fit(
    model: Model,
    net: DocumentNetwork,
    *,
    topics: int,
    method: str | Method = "auto",
    seed: int = 0,
    init: Init | Fit | None = None,
    device: str | torch.device | None = None,
    dtype: torch.dtype | None = None,
    progress: bool | None = None,
    checkpoint: str | PathLike[str] | None = None,
    **model_options: Any,
) -> Fit:
    """Fit the Pyro model `model(net, topics, **model_options)`.

    Ctrl-C returns the fit so far, marked as interrupted and not converged.

    Parameters
    ----------
    model : callable
        One of `pt.models`, or your own.
    net : DocumentNetwork
        The documents and their links.
    topics : int
        How many topics to find.
    method : str or Method
        A name in `pt.inference.METHODS`, or an object such as `pt.inference.EM(restarts=5)`.
        "auto" is "em" where the model has a mode, and otherwise integrates the rows out.
    seed : int
        The same seed gives the same fit, on any number of threads.
    init : str, dict or Fit, optional
        "spectral" (the default), "random", values by site name, or an earlier `Fit`, whose topic
        numbers and own names are kept.
    device : str or torch.device, optional
        Where to fit, such as "cuda".
    dtype : torch.dtype, optional
        `torch.float32` or `torch.float64`; torch's default if not given.
    progress : bool, optional
        Whether long work shows a bar; by default, in notebooks and terminals.
    checkpoint : path, optional
        A file that is kept up to date as the fit runs. If it exists, the fit resumes from it, and
        ends exactly where an unbroken one would.
    **model_options
        The model's own arguments. Any model also takes `seed_words`, {topic: words}, and
        `known_topics`, {id: topic}; see `pt.potentials`.

    Returns
    -------
    Fit
        The topics, and all that can be worked out from them.

    Examples
    --------
    >>> pt.fit(pt.models.itopic, net, topics=3).doc_topics.shape
    (60, 3)
    """
    method = as_method(method)
    require_count("seed", seed, 0)
    seed = int(seed)
    where = _device(device)
    bound = bind(model, net, topics, model_options, _dtype(dtype))
    _require_modules_on(where, {"The model": model, **bound.options})
    bound = replace(bound, device=where, progress=progress, outlined=stays_on_disk(net, method))
    _check_size(bound, method)  # tracing the model already takes memory
    with bound.opened(seed) as problem:
        require_options_used(problem)
        method = method.chosen(problem)
        _check_size(problem, method)
        purpose = "integrated" if method.integrates_rows else "mode"
        problem = problem.with_priors("posterior" if method.is_posterior else purpose)
        held = link_sites(problem, method.is_posterior)
        method.check(problem)
        start = _warm_values(init, problem) if isinstance(init, Fit) else init
        job = Job(problem, method, "spectral" if start is None else start, seed, checkpoint)
        chosen = _inherited_settings(init, problem) if isinstance(init, Fit) else {}
        if problem.unweighted and not chosen:
            chosen = job.link_settings()
        problem = problem.with_link_settings(chosen)
        if held and method.is_posterior:
            theta, beta = (x.cpu() for x in problem.tables(job.starts(0)))
            problem = with_measured_priors(problem, theta, beta, seed)
        if held:
            problem = problem.with_structure(replace(problem.structure, held=held))
        estimate = checks.with_potentials_checked(problem, not method.is_posterior, job.run)
        result = Fit.of(problem, method, estimate, seed)
        if isinstance(method, Sampler) and not estimate.interrupted:
            problem = with_measured_settings(result, problem)
            result = Fit.of(problem, method, method.around(problem, estimate.point), seed)
    if isinstance(init, Fit):
        result.topic_names = summary_of(init).own_names
        summary_of(result).set_aside = summary_of(init).set_aside
    if not result.converged:
        warnings.warn(
            f"The fit has not converged: {result.estimate.reason}.",
            ConvergenceWarning,
            stacklevel=2,
        )
    return result


def as_method(method: str | Method) -> Method:
    if isinstance(method, Method):
        if not isinstance(getattr(method, "name", None), str):
            raise InputError(f"The method {type(method).__name__} needs a `name`.")
        return method
    if isinstance(method, str) and method.lower() in METHODS:
        return METHODS[method.lower()]()
    raise InputError(f"method must be one of {', '.join(METHODS)} or a Method, not {method!r}.")


def check_data(net: DocumentNetwork, topics: int) -> None:
    if not isinstance(net, DocumentNetwork):
        raise InputError(
            f"Expected a DocumentNetwork, as from pt.read_network, not {name_of(net)}."
        )
    require_count("topics", topics, 1)
    if topics > len(net):
        raise InputError(f"There are more topics ({topics}) than documents ({len(net)}).")
    if net.counts.nnz == 0:
        raise InputError("There are no words to fit: every document is empty.")


def bind(
    model: Model, net: DocumentNetwork, topics: int, given: dict[str, Any], dtype: torch.dtype
) -> Problem:
    """The model with its data and options, once they are seen to fit together."""
    check_data(net, topics)
    require_model(model)
    signature = signature_of(model)
    own = hints.own_options(model, arguments(model, given, Settings())[0])
    if not takes_any_keyword(signature):
        _require_known(model, [name for name in own if name not in list(signature.parameters)[2:]])
    try:
        signature.bind(None, None, **own)
    except TypeError as error:
        raise InputError(f"{name_of(model)}(net, topics, ...) cannot be called: {error}.") from None
    return Problem(model, net, int(topics), hints.as_potentials(model, net, given), dtype=dtype)


def _require_known(model: Model, unknown: list[str]) -> None:
    if unknown:
        names = list(signature_of(model).parameters)[2:]
        known = f"its options are {', '.join(names)}" if names else "it has none"
        raise InputError(f"{name_of(model)} has no option {unknown[0]!r}; {known}.")


def _check_size(problem: Problem, method: Method) -> None:
    copies = method.copies * problem.dtype.itemsize // 4
    check_fit_size(len(problem.net), len(problem.net.vocabulary), problem.topics, copies=copies)


def require_options_used(problem: Problem) -> None:
    """A setting that the model has no argument for must be one that its blocks ask for."""
    found, passed = problem.structure, arguments(problem.model, problem.options, Settings())[0]
    unused = [name for name in problem.options if name not in passed and name not in found.asked]
    _require_known(problem.model, [name for name in unused if name not in WEIGHTS])
    factors = {n: x for n, x in (found.links | found.other_links).items() if not x.likelihood}
    known = {*factors, *(factor.network for factor in factors.values())}
    for option in ("link_weight", "balance"):
        given = problem.options.get(option)
        if given is not None and option not in passed and problem.net.link_sets and not factors:
            raise InputError(f"{name_of(problem.model)} has no link factor to give {option} to.")
        if factors and isinstance(given, Mapping) and (odd := [n for n in given if n not in known]):
            names = ", ".join(problem.net.link_sets)
            raise InputError(f"{option} names {odd[0]!r}, but the networks are: {names}.")


def _dtype(dtype: Any) -> torch.dtype:
    dtype = torch.get_default_dtype() if dtype is None else dtype
    if isinstance(dtype, str):
        dtype = getattr(torch, dtype, dtype)
    if dtype not in (torch.float32, torch.float64):
        raise InputError(f"dtype must be torch.float32 or torch.float64, not {dtype!r}.")
    return dtype


def _device(device: str | torch.device | None) -> torch.device:
    try:
        trial = torch.zeros(1, dtype=torch.float64, device=device)  # sums need it; "mps" has none
        trial.cpu()  # "meta" holds no numbers to read back
        return trial.device
    except (AssertionError, ImportError, RuntimeError, TypeError) as error:
        cause = str(error).splitlines()[0].partition(". ")[0].rstrip(".!")
        raise InputError(f"The device {str(device)!r} cannot be used: {cause}.") from None


def _require_modules_on(device: torch.device, given: dict[str, Any]) -> None:
    for name, value in given.items():
        for summand in getattr(value, "summands", ()):
            _require_modules_on(device, {name: summand})
        for weights in value.parameters() if isinstance(value, torch.nn.Module) else ():
            if weights.device != device:
                raise InputError(
                    f"{name} has parameters on {str(weights.device)!r}, but the fit runs on "
                    f'{str(device)!r}: move it there with .to("{device}").'
                )


def _warm_values(earlier: Fit, problem: Problem) -> dict[str, Any]:
    """An earlier fit's values, with documents matched by id and words in any form."""
    net, topics = problem.net, problem.structure.topics
    if earlier.topics != topics:
        raise InputError(f"init is a fit with {earlier.topics} topics, not {topics}.")
    rows = earlier.net.ids.get_indexer(net.ids)
    columns = earlier.net.word_positions(net.vocabulary)
    if (columns < 0).all():
        raise InputError("init is a fit that shares no word with these documents.")
    theta, beta = earlier.theta[rows], earlier.beta[:, columns]
    theta[rows < 0] = 1 / topics
    beta[:, columns < 0] = net.counts.sum(axis=0)[columns < 0] / problem.tokens
    # Ids such as 0, 1, 2 can name other documents now: a changed one starts from its words.
    changed = np.diff(earlier.net.counts.indptr)[rows] != np.diff(net.counts.indptr)
    if changed.mean() > 0.5:
        theta[:] = 1 / topics
    point = earlier.estimate.point
    values = {f"{name}_unconstrained": value for name, value in point.params.items()}
    same_rows = earlier.net.ids.equals(net.ids) and changed.mean() <= 0.5
    for name, site in problem.structure.latents.items():
        if name in point.latents and (same_rows or not site.per_document):
            values[name] = point.latents[name]
    return {**values, "theta": theta, "beta": beta}


def _inherited_settings(earlier: Fit, problem: Problem) -> LinkSettings:
    """A fit that continues an earlier one climbs the same objective, but for a given balance."""
    before = earlier.problem
    same = before.model is problem.model and before.net is problem.net
    same = same and before.options.get("potential") is problem.options.get("potential")
    known = dict(before.settings.links)
    if before.settings.embedding_weight is not None:
        known[hints.SITE] = LinkSetting(before.settings.embedding_weight)
    if not same or not problem.unweighted or not known.keys() >= {*problem.unweighted}:
        return {}
    if len(problem.net.link_sets) > 1 and not _on_same_networks(earlier, problem):
        return {}
    for name, factor in problem.structure.links.items():
        if factor.weight is None and factor.balance is not None:
            known[name] = known[name]._replace(balance=factor.balance)
    return {name: known[name] for name in problem.unweighted}


def _on_same_networks(earlier: Fit, problem: Problem) -> bool:
    """Whether the unweighted factors read the networks that they did. Any option may decide it."""
    try:
        with earlier.opened() as before:
            then = {(name, factor.network) for name, factor in before.structure.links.items()}
    except InputError:  # it was loaded without an option that is not saved
        return False
    return then >= {(n, f.network) for n, f in problem.structure.links.items() if f.weight is None}
