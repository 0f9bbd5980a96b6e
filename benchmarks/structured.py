"""stm, dynamic, author_topic and their kin against topica, on `vis` at 20 topics and one thread."""

import runpy
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy import sparse

import ppl_topics as pt
from benchmarks.common import Row, main, network, seconds
from benchmarks.peers import tokens

TOPICS, FORMULA = 20, "year + venue"
DMR = runpy.run_path(str(Path(__file__).parents[1] / "models/dirichlet_regression.py"))["model"]


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    """In CPU time, which also counts any further thread."""
    start = time.process_time()
    result = work()
    return time.process_time() - start, result


def peer_perplexity(model: Any, held: sparse.csr_array, periods: np.ndarray | None) -> float:
    """`periods` is each document's, for a model with topics for each."""
    entries, count = held.tocoo(), 1 if periods is None else periods.max() + 1
    beta = np.zeros((count, held.shape[1], TOPICS))
    for period in range(count):
        words = model.topic_word if periods is None else model.topic_word(period)
        beta[period, np.array(model.vocabulary, int)] = np.transpose(words)
    own = beta[0 if periods is None else periods[entries.row], entries.col]
    chances = (np.asarray(model.doc_topic)[entries.row] * own).sum(1)
    return float(np.exp(-entries.data @ np.log(chances) / entries.data.sum()))


def against_topica(net: Any, held: sparse.csr_array, quick: bool) -> list[Row]:
    import topica

    plain, documents = net.with_links(None), tokens(net.counts)
    x = pt.blocks.design(net, FORMULA).standardised.double().numpy()[:, 1:]
    names, periods = net.authors.names, pt.blocks.periods(net, "year").codes
    authors = [names[row].tolist() or ["nobody"] for row in net.authors.members.tolil().rows]
    cases = {
        "STM": (pt.models.stm, {"prevalence": FORMULA}, [x]),
        "CTM": (pt.models.stm, {}, []),
        "DMR": (DMR, {"prevalence": FORMULA}, [x]),
        "AuthorTopic": (pt.models.author_topic, {}, [authors]),
        "DTM": (pt.models.dynamic, {}, [periods.tolist()]),
    }
    rows = []
    for name, (model, options, given) in cases.items():
        ours, fit = timed(lambda: pt.fit(model, plain, topics=TOPICS, **options))  # noqa: B023
        peer, steps = getattr(topica, name)(TOPICS), {"iters": 2} if quick else {}
        theirs, _ = timed(lambda: peer.fit(documents, *given, **steps))  # noqa: B023
        score = pt.evaluation.held_out_perplexity(fit, held)
        other = peer_perplexity(peer, held, periods if name == "DTM" else None)
        rows += [
            Row(f"{name}: a fit", seconds(ours), seconds(theirs), f"{theirs / ours:.1f}×", "≥ 5×"),
            Row(f"{name}: held-out perplexity", f"{score:,.0f}", f"{other:,.0f}"),
        ]
    return rows


def against_itopic(net: Any) -> list[Row]:
    def cost(model: Any, **options: Any) -> float:
        return min(timed(lambda: pt.fit(model, net, topics=TOPICS, **options))[0] for _ in range(2))

    base = cost(pt.models.itopic)
    costs = {
        "`dynamic`": cost(pt.models.dynamic),
        "`author_topic`": cost(pt.models.author_topic),
        '`stm`, `content="venue"`': cost(pt.models.stm, content="venue"),
    }
    peer = f"`itopic` {seconds(base)}"
    return [
        Row(f"{name}, with citations", seconds(each), peer, f"{each / base:.1f}× as long", "≤ 3×")
        for name, each in costs.items()
    ]


def clusters(seeds: int) -> Row:
    net = network("cora-abstracts")

    def nmi(model: Any) -> str:
        fits = (pt.fit(model, net, topics=7, seed=seed) for seed in range(seeds))
        return f"{np.mean([pt.metrics.nmi(net.metadata['label'], fit) for fit in fits]):.3f}"

    peer = f"`itopic` {nmi(pt.models.itopic)}"
    return Row("cora-abstracts, NMI of `stm`", nmi(pt.models.stm), peer, target="within 0.03")


def measure(quick: bool = False) -> list[Row]:
    torch.set_num_threads(1)
    whole = network("vis")
    whole = whole.subset(np.flatnonzero(whole.column("venue").notna())[:: 8 if quick else 1])
    net, held = pt.evaluation.split_words(whole, 0.2)
    held = sparse.csr_array(held * (net.counts.sum(axis=0) > 0))  # the peer knows no other word
    held.eliminate_zeros()
    with warnings.catch_warnings(action="ignore"):
        pt.fit(pt.models.stm, net.subset(slice(100)), topics=3)  # compiles the kernels
        rows = [*against_topica(net, held, quick), *against_itopic(net)]
        return [*rows, clusters(1 if quick else 3)]


if __name__ == "__main__":
    main(measure)
