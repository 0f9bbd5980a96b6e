import pandas as pd
import pytest
import torch

import ppl_topics as pt
from ppl_topics import potentials as p
from ppl_topics.models import itopic


@pytest.fixture(scope="module")
def net():
    return pt.simulation.planted(45, 3, 30, purity=0.95).net


def wrong_shape(source, target):
    return (source * target).sum(0)


def shifted_log(source, target):
    return (target * (source - 0.04).log()).sum(-1)


def hidden_root(source, target):
    return torch.where(source > 0.02, (source - 0.02).sqrt() * target, 0).sum(-1)


def wrong_sign(source, target):
    return -p.dirichlet(source, target)


def reciprocal(source, target):
    return 1 / (source * target).sum(-1)


FAULTS = [
    (wrong_shape, "must return a tensor of shape"),
    (shifted_log, r"shifted_log is not finite \(nan\) near the edge"),
    (hidden_root, "gradient of the potential hidden_root is not finite near the edge"),
    (wrong_sign, "wrong_sign is unbounded"),
    (reciprocal, "reciprocal is unbounded"),
]


@pytest.mark.parametrize("weight", [1, None])
@pytest.mark.parametrize(("potential", "message"), FAULTS)
def test_a_fault_is_reported_and_fit_says_the_same(net, potential, message, weight):
    report = pt.check_potential(potential)
    assert not report.ok
    assert pd.Series(report.problems).str.contains(message).any()
    assert report.problems[0] in str(report)
    with pytest.raises(pt.ModelError, match=message):
        pt.fit(itopic, net, topics=3, potential=potential, link_weight=weight)


@pytest.mark.parametrize("name", [name for name in p.__all__ if name.islower()])
@pytest.mark.parametrize("topics", [2, 50])
def test_built_in_potentials_pass(name, topics):
    report = pt.check_potential(getattr(p, name), topics)
    assert report.problems == []
    assert ("asymmetric" in str(report)) == (name == "dirichlet")


@pytest.mark.parametrize(
    ("potential", "message"),
    [
        (lambda s, t: (s.argmax(-1) == t.argmax(-1)).float(), "no gradient"),
        (lambda s, t: (s * t.mean(0)).sum(-1), "depends on the other links"),
        (lambda s, t: -(s - t).square().sum(-1).sqrt(), "when the two ends are equal"),
        (lambda s, t: s @ t, "raises RuntimeError"),
        (lambda s, t: 1.0, "returned float"),
    ],
)
def test_other_mistakes(potential, message):
    assert message in str(pt.check_potential(potential))


def signed(source, target, sign):
    return sign * p.dirichlet(source, target)


def test_link_columns_can_be_tried():
    assert pt.check_potential(signed).ok
    assert "unbounded" in str(pt.check_potential(signed, sign=-1))


def test_fit_finds_links_whose_column_makes_the_objective_unbounded(net):
    table = net.networks["links"].query("source.cat.codes < target.cat.codes")
    table = table.assign(sign=[-30] + [1] * (len(table) - 1))
    with pytest.raises(pt.ModelError, match="signed is unbounded"):
        pt.fit(itopic, net.with_links(table), topics=3, potential=signed, link_weight=1)


def test_what_fits_well_is_not_refused(net):
    each_link = torch.linspace(0.5, 1, net.links.nnz)
    fine = [
        (wrong_sign, {"alpha": 3, "link_weight": 0.05}),  # the prior holds it back
        (lambda s, t: (t * (s - 1e-5).log()).sum(-1), {"alpha": 2, "link_weight": 1}),
        (lambda s, t: each_link * p.hellinger(s, t), {"link_weight": 1}),
    ]
    for potential, options in fine:
        assert pt.fit(itopic, net, topics=3, potential=potential, **options).converged
