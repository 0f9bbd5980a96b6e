"""`lda` on newsgroups beside tomotopy and plain Pyro, and what links add, on one thread each."""

import warnings

import numpy as np
import pyro
import torch

import ppl_topics as pt
from benchmarks import peers, plain
from benchmarks.common import Row, best_time, main, network, seconds, step_time, timed
from ppl_topics.inference import EM
from ppl_topics.kernels.mixture import fused_pass
from ppl_topics.models import tensors
from ppl_topics.results import scores


def _to_perplexity(train, held, topics, goal):
    """The fewest steps whose fit is as good as `goal`, or None; no later step is looked at."""
    for steps in (*range(1, 10), *range(10, 30, 2), *range(30, 200, 10)):
        fit = pt.fit(pt.models.lda, train, topics=topics, method=EM(max_iter=steps))
        if scores.perplexity(fit.theta, fit.beta, held) <= goal:
            return steps
        if fit.converged:
            break
    return None


def _against_tomotopy(train, held, topics, sweeps, target):
    theirs, theta, beta, model = peers.tomotopy_lda(train.counts, topics, sweeps)
    goal = scores.perplexity(theta, beta, held)
    peer = f"tomotopy: {seconds(theirs)}, perplexity {goal:,.0f}"
    steps = _to_perplexity(train, held, topics, goal)
    work = f"{topics} topics: to tomotopy's perplexity, start included"
    if steps is None:
        rows = [Row(work, "not reached", peer, "", "30×")]
    else:
        method = EM(max_iter=steps)
        ours = best_time(lambda: pt.fit(pt.models.lda, train, topics=topics, method=method), 2)
        rows = [Row(work, f"{seconds(ours)}, {steps} steps", peer, f"{theirs / ours:.0f}×", "30×")]
    fit = pt.fit(pt.models.lda, train, topics=topics)
    ours = min(timed(lambda: pt.fit(pt.models.lda, train, topics=topics))[0] for _ in range(2))
    score = scores.perplexity(fit.theta, fit.beta, held)
    about = f"{seconds(ours)}, {len(fit.history) - 1} steps, perplexity {score:,.0f}"
    work = f"{topics} topics: whole default fit"
    return [*rows, Row(work, about, peer, f"{theirs / ours:.0f}×", target)], fit, model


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


def _step(fit):
    train, topics = fit.net, fit.topics
    ours = step_time(pt.models.lda, train, topics)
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


def measure(quick: bool = False) -> list[Row]:
    torch.set_num_threads(1)
    warnings.simplefilter("ignore", pt.ConvergenceWarning)
    net = network("newsgroups")
    train, held = scores.split_words(net.subset(slice(0, None, 20)) if quick else net, 0.1, 0)
    sweeps = 20 if quick else 500
    rows, fit, model = _against_tomotopy(train, held, 20, sweeps, "40×")
    rows += _against_tomotopy(train, held, 100, sweeps, "30×")[0]
    return rows + _step(fit) + _new_documents(fit, model) + [_cost_of_links(quick)]


if __name__ == "__main__":
    main(measure)
