"""Scaled minibatches against the whole log joint."""

import numpy as np
import pytest
import torch

import ppl_topics as pt
from ppl_topics.data import pieces
from ppl_topics.inference import SVI, parts, tracing
from ppl_topics.inference.minibatches import Batches
from ppl_topics.inference.problem import Problem
from tests.scaling import zoo


def log_joint(model, latents):
    sites = tracing.replay(model, latents).sites.values()
    return sum(tracing.log_density(site) for site in sites if tracing.is_scored(site))


@pytest.mark.parametrize("name", zoo.splittable())
def test_batches_average_to_the_whole_objective_and_its_gradient(name):
    model, options = zoo.splittable()[name]
    with Problem(model, zoo.network(), zoo.TOPICS, options, dtype=torch.float64).opened() as unset:
        problem = unset.with_priors("mode")
        batches = Batches(parts.split(problem), 13, np.random.default_rng(5))
        latents = {}
        for site in problem.structure.latents.values():
            noise = torch.rand(site.shape) + 0.1
            latents[site.name] = noise / noise.sum(-1, True) if site.is_simplex else noise
        leaves = [
            *(x.requires_grad_() for x in latents.values()),
            *problem.structure.params.values(),
        ]
        whole = log_joint(problem, latents)
        each = torch.stack([log_joint(part, part.taken(latents)) for part in batches])
        assert each.std() > 1
        torch.testing.assert_close(each.mean(), whole, rtol=1e-12, atol=0)
        torch.testing.assert_close(
            torch.autograd.grad(each.mean(), leaves), torch.autograd.grad(whole, leaves)
        )


@pytest.mark.parametrize(
    ("name", "halo", "words"), [("lda", 0, 0), ("slda", 0, 0), ("itopic", 1, 0), ("rtm", 1, 1)]
)
def test_a_batch_carries_no_more_than_the_model_reads(name, halo, words):
    model, options = zoo.splittable()[name]
    with Problem(model, zoo.network(), zoo.TOPICS, options).opened() as unset:
        problem = unset.with_priors("mode")
        part = Batches(parts.split(problem), 10, np.random.default_rng(0))[0]
        assert (len(part.rows) > 10) == halo
        assert (part.problem.net.counts[10:].nnz > 0) == words


@pytest.mark.parametrize("sampled", [False, True])
@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (zoo.balanced, "'balance' is not a sum"),
        (zoo.two_hops, "'far' is not a sum"),
        (zoo.by_size, "'links:friends' is not a sum"),
        (zoo.by_position, "IndexError"),
    ],
)
def test_a_model_that_cannot_be_split_is_refused(model, cause, sampled, monkeypatch):
    if sampled:
        monkeypatch.setattr(pieces, "SAMPLE_DOCUMENTS", 60)
    with pytest.raises(pt.ModelError, match=f"{cause}.*batch_size=90"):
        pt.fit(model, zoo.network(), topics=3, method=SVI(batch_size=30), init="random")


@pytest.mark.filterwarnings("ignore::ppl_topics.ConvergenceWarning")
def test_by_default_such_a_model_takes_whole_steps(monkeypatch):
    monkeypatch.setattr("ppl_topics.inference.svi._BATCH", 30)
    fits = [
        pt.fit(zoo.balanced, zoo.network(), topics=3, method=SVI(max_iter=3, batch_size=size))
        for size in (None, 90)
    ]
    assert fits[0].history.equals(fits[1].history)


def test_a_piece_is_the_subset_with_only_the_first_rows_links():
    net, rows = zoo.network(), np.random.default_rng(0).permutation(90)[:50]
    piece, subset = pieces.piece(net, rows, 30, 20), net.subset(rows)
    assert (piece.counts[:30] != subset.counts[:30]).nnz == piece.counts[30:].nnz == 0
    for name, table in subset.networks.items():
        assert piece.networks[name].equals(table[table.source.isin(subset.ids[:20])])
