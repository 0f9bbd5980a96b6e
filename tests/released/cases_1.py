"""The fits, network folder and checkpoints that `version_1/` holds, and what they answered.

`python tests/released/cases_1.py FOLDER`, run on commit d642598, wrote that folder. It is never
written again: a later format gets a folder of its own.
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import torch

import ppl_topics as pt
from ppl_topics.inference import EM, MAP, NUTS, SVI, VB

THEMES = [
    ["vole", "voles", "reed", "reeds", "marsh", "burrow", "1984"],
    ["turbine", "turbines", "blade", "tide", "rotor", "seabed", "2020"],
]
NEW = {"n1": "voles in the reeds of a marsh", "n2": "turbines, a blade and the tide of 2020"}
METHODS = {
    "em": EM(),
    "map": MAP(max_iter=40),
    "vb": VB(restarts=2),
    "svi": SVI(max_iter=20),
    "nuts": NUTS(chains=2, draws=10, warmup=10, max_tree_depth=4),
}
RESUMABLE = {"em": EM, "vb": VB, "svi": SVI}


def table():
    rng = np.random.default_rng(0)
    themes = np.arange(12) % 2
    texts = [" ".join([*rng.choice(THEMES[t], 9), *rng.choice(THEMES[1 - t], 2)]) for t in themes]
    return pd.DataFrame(
        {
            "id": [f"d{n}" for n in range(12)],
            "text": texts,
            "year": 2000 + np.arange(12),
            "habitat": np.array(["marsh", "sea"])[themes],
            "rating": (themes + rng.normal(0, 0.3, 12)).round(2),
        }
    )


def links():
    return pd.DataFrame(
        {"source": [f"d{n}" for n in range(10)], "target": [f"d{n + 2}" for n in range(10)]}
    )


def overlap(source, target):
    return source.minimum(target).sum(-1)


def with_background(net, topics, *, share=0.3):
    beta, theta = pt.blocks.topic_words(net, topics), pt.blocks.doc_topics(net, topics)
    background = pyro.sample("background", dist.Dirichlet(torch.full((len(net.vocabulary),), 1.1)))
    pt.blocks.link_factor("links", net, theta, pt.potentials.dirichlet)
    pt.blocks.words(net, theta, (1 - share) * beta + share * background)


def own_guide(net, topics):
    first = torch.ones(len(net), topics)
    concentration = pyro.param("concentration", first, constraint=dist.constraints.positive)
    with pyro.plate("documents", len(net)):
        pyro.sample("theta", dist.Dirichlet(concentration))


def calls():
    """Name -> the model, the options of `pt.fit`, and what `pt.load` must be given again."""
    found = {}
    for name in ("plsa", "lda", "netplsa", "itopic", "rtm", "slda"):
        options = {"response": "rating"} if name == "slda" else {}
        for kind, method in METHODS.items():
            found[f"{name}-{kind}"] = getattr(pt.models, name), options | {"method": method}, {}
    itopic, potentials = pt.models.itopic, pt.potentials
    return found | {
        "paper": (itopic, {"alpha": 1, "eta": 1, "link_weight": 1}, {}),
        "sum": (itopic, {"potential": potentials.affinity + 0.5 * potentials.robust}, {}),
        "hints": (itopic, {"seed_words": {1: ["voles"]}, "known_topics": {"d1": 0}}, {}),
        "rows": (pt.models.lda, {"alpha": 1 + np.arange(24).reshape(12, 2) / 24}, {}),
        "field": (pt.models.rtm, {"link": "sigmoid", "potential": potentials.quadratic}, {}),
        "labels": (pt.models.slda, {"response": "habitat"}, {}),
        "potential": (itopic, {"potential": overlap}, {"potential": overlap}),
        "model": (with_background, {"share": 0.4}, {"model": with_background}),
        "guide": (itopic, {"method": SVI(guide=own_guide, max_iter=9)}, {"own_guide": own_guide}),
    }


def answers(fit):
    found = {
        "theta": fit.theta,
        "beta": fit.beta,
        "history": fit.history,
        "log_joint": fit.log_joint().sort_index(),
        "transform": fit.transform(NEW, links=[("n1", "d1")]),
    }
    if fit.model_name == "slda":
        found["predict"] = fit.predict(NEW, using="topics")
    if fit.model_name == "rtm":
        found["score_links"] = fit.score_links("d0", ["d1", "d4"], using="topics")
    if fit.method.name == "nuts":
        found["intervals"] = fit.intervals("prevalence")[["lower", "upper"]]
    return {name: np.asarray(values).round(6).tolist() for name, values in found.items()}


def write(folder):
    net = pt.read_network(table(), links())
    pt.write_network(net, folder / "network")
    recorded = {}
    for name, (model, options, _) in calls().items():
        fit = pt.fit(model, net, topics=2, **options)
        fit.save(folder / f"{name}.npz")
        recorded[name] = answers(fit) | {"converged": fit.converged}
    (folder / "answers.json").write_text(json.dumps(recorded, separators=",:") + "\n")
    for name, kind in RESUMABLE.items():
        path = folder / f"checkpoint-{name}.npz"
        pt.fit(pt.models.itopic, net, topics=2, method=kind(max_iter=3), checkpoint=path)


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"):
        write(Path(sys.argv[1]))
