"""`lda` on newsgroups beside other tools and plain Pyro, and what links add, on one thread each."""

import warnings
from collections.abc import Iterator
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np
import pyro
import torch

import ppl_topics as pt
from benchmarks import peers, plain
from benchmarks.common import SEEDS, Row, best_time, clocked_fit, main, network, seconds, timed
from ppl_topics.inference import EM
from ppl_topics.kernels.mixture import fused_pass
from ppl_topics.models import tensors
from ppl_topics.results import scores


class Fits(NamedTuple):
    """Means over some seeds' `lda` fits, and the last fit."""

    time: float
    step: float
    steps: float
    perplexity: float
    last: pt.Fit

    @classmethod
    def of(cls, train, held, topics, seeds, **arguments):
        runs = []
        for seed in seeds:
            elapsed, step, fit = clocked_fit(pt.models.lda, train, topics, seed=seed, **arguments)
            score = scores.perplexity(fit.theta, fit.beta, held)
            runs.append((elapsed, step, len(fit.history) - 1, score))
        return cls(*np.mean(runs, axis=0), fit)

    def __str__(self):
        return f"{seconds(self.time)}, {self.steps:.0f} steps, perplexity {self.perplexity:,.0f}"


def _to_perplexity(train, held, topics, seeds, goal):
    """Fits that stop at a number of steps at which their mean perplexity is as good as `goal`."""
    for steps in (4, 6, 8, 12, 16, 24, 32, 48):
        tries = (
            Fits.of(train, held, topics, some, method=EM(steps)) for some in (seeds[:1], seeds)
        )
        if next(tries).perplexity <= goal and (fits := next(tries)).perplexity <= goal:
            return fits
    return None


def _against_peers(train, held, topics, seeds, quick, target):
    """Yields rows, and returns our fits and tomotopy's model."""
    ours = Fits.of(train, held, topics, seeds)
    work, share = f"{topics} topics: whole default fit", 25 if quick else 1

    def beside(name, elapsed, theta, beta):
        score = scores.perplexity(theta, beta, held)
        return score, f"{name}: {seconds(elapsed)}, perplexity {score:,.0f}"

    theirs, *tables, model = peers.tomotopy_lda(train.counts, topics, 500 // share)
    goal, peer = beside("tomotopy", theirs, *tables)
    yield Row(work, str(ours), peer, f"{theirs / ours.time:.0f}×", target)
    early = _to_perplexity(train, held, topics, seeds, goal)
    ratio = f"{theirs / early.time:.0f}×" if early else ""
    about = str(early or "not reached")
    yield Row(f"{topics} topics: to tomotopy's perplexity", about, peer, ratio, "30×")
    for name, run, rounds in ("WarpLDA", peers.warp_lda, 200), ("BigARTM", peers.bigartm, 40):
        if name == "WarpLDA" or find_spec("artm"):  # it is built only for Linux on x86-64
            theirs, *tables = run(train.counts, topics, rounds // share)
            peer = beside(name, theirs, *tables)[1]
            yield Row(work, str(ours), peer, f"{theirs / ours.time:.0f}×")
    return ours, model


def _many_topics(train, held, hundred, quick):
    for topics, target in (500, "≤ 3×"), (1000, ""):
        ours = Fits.of(train, held, topics // 10 if quick else topics, SEEDS[:1])
        work = f"{ours.last.topics:,} topics: whole default fit, one seed"
        ratio = f"{ours.time / hundred.time:.1f}× its time, {ours.step / hundred.step:.1f}× a step"
        yield Row(work, str(ours), f"100 topics: {seconds(hundred.time)}", ratio, target)


def _cost_of_links(quick):
    net, topics = network("wikipedia"), 50
    net = net.subset(slice(0, None, 10)) if quick else net
    linked, alone = (
        best_time(lambda model=model: pt.fit(model, net, topics=topics), 2)
        for model in (pt.models.itopic, pt.models.lda)
    )
    work = f"wikipedia, {topics} topics: whole default `itopic` fit"
    ratio = f"{linked / alone:.2f}× its time"
    return Row(work, seconds(linked), f"`lda`: {seconds(alone)}", ratio, "≤ 2×")


def _step(fit, ours):
    train, topics = fit.net, fit.topics
    theta, beta = fit.estimate.point.latents["theta"], fit.estimate.point.latents["beta"]
    kernel = best_time(lambda: fused_pass(tensors.counts(train, theta), theta, beta), 10)
    with pyro.get_param_store().scope(), pyro.validation_enabled(False):
        model = plain.plain_model(train, topics, fit.options["alpha"], fit.options["eta"])
        svi = best_time(plain.adam(model, fit.values, 0.05)[0].step)
    work = f"{topics} topics: one EM step"
    return [
        Row(work, seconds(ours), f"plain Pyro: {seconds(svi)}", f"{svi / ours:.0f}×", "25×"),
        Row(
            work,
            seconds(ours),
            f"bare kernel: {seconds(kernel)}",
            f"{ours / kernel:.2f}× its time",
            "≤ 2×",
        ),
    ]


def _new_documents(fit, model):
    new = fit.net.subset(np.flatnonzero(np.diff(fit.net.counts.indptr))[::4])
    documents = [model.make_doc(words) for words in peers.tokens(new.counts)]
    theirs, _ = timed(lambda: model.infer(documents, workers=1))
    text = " ".join(new.vocabulary[new.counts[[0]].indices])
    peer, rows = f"tomotopy's infer: {seconds(theirs)}", []
    for name in ("transform", "suggest_links"):
        call = getattr(fit, name)
        ours = best_time(lambda call=call: call(new), 2)
        one = best_time(lambda call=call: call([text]), 10)
        work = f"`{name}`, {len(new):,} documents"
        rows.append(Row(work, seconds(ours), peer, f"{theirs / ours:.1f}×", "10×"))
        rows.append(Row(f"`{name}`, one document", seconds(one), target="20 ms"))
    return rows


def measure(quick: bool = False) -> Iterator[Row]:
    torch.set_num_threads(1)
    warnings.simplefilter("ignore", pt.ConvergenceWarning)
    net, seeds = network("newsgroups"), SEEDS[:1] if quick else SEEDS
    train, held = scores.split_words(net.subset(slice(0, None, 20)) if quick else net, 0.1, 0)
    pt.fit(pt.models.lda, train, topics=20, method=EM(2))  # loads the compiled kernels
    twenty, model = yield from _against_peers(train, held, 20, seeds, quick, "50×")
    hundred, _ = yield from _against_peers(train, held, 100, seeds, quick, "30×")
    yield from _many_topics(train, held, hundred, quick)
    yield from _step(twenty.last, twenty.step)
    yield from _new_documents(twenty.last, model)
    yield _cost_of_links(quick)


if __name__ == "__main__":
    main(measure)
