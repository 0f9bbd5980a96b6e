from functools import partial

import matplotlib
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import ppl_topics as pt
from ppl_topics.results import scores

matplotlib.use("agg")
SHORT = pt.simulation.planted(240, 4, 200, length=10, degree=8)


def test_compare_scores_every_model_on_the_same_held_out_words():
    def repel(source, target):
        return -(source * target).sum(-1)

    models = {
        "repelled": partial(pt.models.itopic, potential=repel, link_weight=5),
        "lda": pt.models.lda,
        "itopic": (pt.models.itopic, {"link_weight": 1}),
    }
    table = pt.compare(models, SHORT.net, topics=4, seed=3, splits=1, held_out=0.2, alpha=1.2)
    train, held = scores.split_words(SHORT.net, 0.2, 3)
    lda = pt.fit(pt.models.lda, train, topics=4, seed=3, alpha=1.2)
    assert list(table.index) == ["itopic", "lda", "repelled"]
    assert table.loc["lda", "perplexity"] == pytest.approx(
        scores.perplexity(lda.theta, lda.beta, held)
    )
    np.testing.assert_allclose(
        table["behind"], np.log(table["perplexity"] / table["perplexity"].min())
    )
    assert table.loc["repelled", "behind"] > 2 * table.loc["repelled", "behind_se"] > 0


def test_modularity_finds_the_planted_count():
    found = []
    for seed in range(10):
        count = 3 + seed % 4
        net = pt.simulation.planted(40 * count, count, 150, length=30, homophily=0.8, seed=seed).net
        choice = pt.choose_topics(pt.models.itopic, net, range(count - 1, count + 3), runs=1)
        found.append(choice.best == count and choice.criterion == "modularity")
    assert sum(found) >= 9


@pytest.mark.parametrize("links", ["none", "random"])
def test_held_out_words_decide_without_useful_links(links):
    net = pt.simulation.planted(160, 4, 150, homophily=0).net
    net = net.with_links(None) if links == "none" else net
    choice = pt.choose_topics(pt.models.itopic, net, range(2, 8), runs=2)
    assert (choice.best, choice.criterion) == (4, "perplexity")
    assert choice.table.loc[4, "stability"] > 0.95
    assert "links" in choice.message
    assert len(choice.plot().axes) == (3 if links == "none" else 4)


def test_it_says_when_there_is_no_clear_best():
    choice = pt.choose_topics(pt.models.itopic, SHORT.net, [2, 3], runs=1)
    assert not choice.clear
    assert "no clear best" in repr(choice)
    noise = pt.DocumentNetwork.from_counts(np.random.default_rng(0).poisson(0.5, (100, 60)))
    assert not pt.choose_topics(pt.models.lda, noise, [2, 3, 4, 5], runs=2).clear


def nested_papers():
    """Two fields of three subfields. Venues serve a field, and authors a subfield."""
    rng = np.random.default_rng(0)
    subfield = np.arange(360) % 6
    field = subfield // 3
    words = np.hstack([np.repeat(np.eye(2)[field], 10, 1), np.repeat(np.eye(6)[subfield], 10, 1)])
    teams = [rng.choice(12, 3, replace=False) + 12 * s for s in subfield]
    metadata = pd.DataFrame(
        {
            "venue": [f"Venue {4 * f + rng.integers(4)}" for f in field],
            "authors": ["; ".join(f"Author {a}" for a in team) for team in teams],
        }
    )
    counts = sparse.csr_array(rng.poisson(1.5 * words + 0.02))
    return pt.DocumentNetwork.from_counts(counts, metadata=metadata), subfield


def test_venues_then_authors_recover_a_planted_hierarchy():
    tree = pt.hierarchy(pt.models.itopic, nested_papers()[0], ["venues", "authors"], range(2, 6))
    assert nx.is_arborescence(tree)
    assert [tree.out_degree(node) for node in ("all", "0", "1")] == [2, 3, 3]
    leaves = [tree.nodes[node] for node in tree if not tree.out_degree(node)]
    groups = sorted(
        sorted({int(id.split()[1]) // 12 for id in leaf["documents"]}) for leaf in leaves
    )
    assert groups == [[0], [1], [2], [3], [4], [5]]
    assert tree.nodes["0"]["kind"] == "venues"
    assert "1.2 (12 authors)" in str(tree)
    assert len(tree.plot().axes[0].texts) == 9


def test_a_hierarchy_of_plain_documents_partitions_each_branch():
    net, subfield = nested_papers()
    net = net.with_links(pt.link_builders.shared_authors(net))
    tree = pt.hierarchy(pt.models.itopic, net, 2, [2, 3])
    leaf_of = {id: n for n in tree if not tree.out_degree(n) for id in tree.nodes[n]["documents"]}
    assert sum(len(tree.nodes[n]["documents"]) for n in set(leaf_of.values())) == len(net)
    assert pt.metrics.nmi(subfield, [leaf_of[id] for id in net.ids]) > 0.8


@pytest.mark.parametrize("candidates", [3, [], ["2"]])
def test_hierarchy_refuses_candidates_that_are_not_counts(candidates):
    with pytest.raises(pt.InputError, match="of topics"):
        pt.hierarchy(pt.models.lda, SHORT.net, candidates=candidates)
