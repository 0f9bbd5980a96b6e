"""Default fits of Cora through each interface, beside R's RTM sampler and Python's own start-up."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch

import ppl_topics as pt
from benchmarks import peers
from benchmarks.common import DATA, SEEDS, Row, best_time, main, network, seconds, timed

TOPICS = 7
ROOT = Path(__file__).resolve().parents[1]
RELEASE = "fa17e2e"  # 0.2.0

# It runs in a copy of either version. The release has its `Target` in the folder `draws`.
_GRADIENT = """
import timeit, numpy as np, ppl_topics as pt
from benchmarks.common import network
from ppl_topics.inference.{}.target import Target
net, times = network("cora").subset(slice(500)), []
for seed in range(5):
    fit = pt.fit(pt.models.itopic, net, topics=7, seed=seed)
    with fit.opened() as problem:
        target = Target(problem, fit.estimate.point, dtype=np.float32)
        position = target.start(np.random.default_rng(seed), 1)
        times.append(min(timeit.repeat(lambda: target.log_density(position), number=100)) / 100)
print(np.mean(times))
"""


def _gradient():
    def run(root, folder):
        own = {"OMP_NUM_THREADS": "1", "PYTHONPATH": str(root), "PPL_TOPICS_DATA": str(DATA)}
        command = sys.executable, "-c", _GRADIENT.format(folder)
        return float(subprocess.check_output(command, cwd=root, env=os.environ | own))

    work, ours = "a sampler's gradient of `itopic`, 500 documents", run(ROOT, "sampling")
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True)
    if archive.returncode:
        return Row(work, seconds(ours), "0.2.0 is not in this clone", "", "3×")
    with tempfile.TemporaryDirectory() as copy:
        subprocess.run(["tar", "x"], input=archive.stdout, cwd=copy, check=True)
        theirs = run(copy, "draws")
    return Row(work, seconds(ours), f"0.2.0: {seconds(theirs)}", f"{theirs / ours:.1f}×", "3×")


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
        pt.fit(model, net, topics=TOPICS)  # loads the compiled kernels
        runs = [timed(partial(pt.fit, model, net, topics=TOPICS, seed=seed)) for seed in SEEDS]
        ours, score = np.mean([(time, pt.metrics.nmi(labels, fit)) for time, fit in runs], axis=0)
        about = f"{seconds(ours)}, NMI {score:.2f}"
        ratio = f"{sampler[0] / ours:.1f}×" if sampler else ""
        rows.append(Row(f"default `{model.__name__}`", about, peer, ratio, "3×"))
    direct = best_time(lambda: pt.fit(pt.models.itopic, net, topics=TOPICS), repeats)
    ours = best_time(
        lambda: pt.TopicModel(n_components=TOPICS).fit(net.counts, links=net.links), repeats
    )
    peer = f"`pt.fit`: {seconds(direct)}"
    rows.append(Row("the estimator's `fit`", seconds(ours), peer, f"{ours / direct:.2f}× its time"))
    return [*rows, _gradient(), _whole_process(repeats)]


if __name__ == "__main__":
    main(measure)
