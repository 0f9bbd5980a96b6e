"""Default fits of Cora through each interface, beside R's RTM sampler and Python's own start-up."""

import os
import subprocess
import sys
import tempfile

import torch

import ppl_topics as pt
from benchmarks import peers
from benchmarks.common import DATA, Row, best_time, main, network, seconds

TOPICS = 7


def _whole_process(repeats):
    def run(*arguments):
        environment = os.environ | {"OMP_NUM_THREADS": "1"}
        subprocess.run(
            [sys.executable, *arguments], env=environment, capture_output=True, check=True
        )

    imports = best_time(lambda: run("-c", "import pyro, sklearn.cluster, pandas"), repeats)
    with tempfile.TemporaryDirectory() as out:
        files = DATA / "cora/documents.csv", "--links", DATA / "cora/links.csv"
        command = "-m", "ppl_topics", "fit", *files, "--topics", str(TOPICS), "--out", out
        ours = best_time(lambda: run(*command), repeats)
    peer = f"importing pyro, sklearn.cluster and pandas: {seconds(imports)}"
    return Row(
        "`ppl-topics fit`, whole process",
        seconds(ours),
        peer,
        f"{ours / imports:.2f}× its time",
        "≤ 2×",
    )


def measure(quick: bool = False) -> list[Row]:
    torch.set_num_threads(1)
    net, repeats = network("cora"), 1 if quick else 5
    labels, sampler = net.metadata["label"], peers.r_rtm(net, TOPICS)
    peer = "R is not installed"
    if sampler:
        score = pt.metrics.nmi(labels, sampler[1])
        peer = f"R's RTM, 200 sweeps: {seconds(sampler[0])}, NMI {score:.2f}"
    rows = []
    for model in (pt.models.itopic, pt.models.rtm):

        def fit(model=model):
            return pt.fit(model, net, topics=TOPICS)

        ours = best_time(fit, repeats)
        about = f"{seconds(ours)}, NMI {pt.metrics.nmi(labels, fit()):.2f}"
        ratio = f"{sampler[0] / ours:.1f}×" if sampler else ""
        rows.append(Row(f"default `{model.__name__}`", about, peer, ratio, "3×"))
    direct = best_time(lambda: pt.fit(pt.models.itopic, net, topics=TOPICS), repeats)
    ours = best_time(
        lambda: pt.TopicModel(n_components=TOPICS).fit(net.counts, links=net.links), repeats
    )
    peer = f"`pt.fit`: {seconds(direct)}"
    rows.append(Row("the estimator's `fit`", seconds(ours), peer, f"{ours / direct:.2f}× its time"))
    return [*rows, _whole_process(repeats)]


if __name__ == "__main__":
    main(measure)
