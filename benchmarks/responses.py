"""Predicting poliblog's ratings from words: predictive R² over five folds, at 10 topics."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

import ppl_topics as pt
from benchmarks.common import Row, main, network, seconds, timed

TOPICS = 10
FOLDS = 5

Predictor = Callable[[Any, Any], dict[str, Any]]  # (train, test) -> predictions by name


def ratings(net: Any) -> np.ndarray:
    return net.metadata["rating"].to_numpy(float)


def slda(train: Any, test: Any) -> dict[str, Any]:
    fit = pt.fit(pt.models.slda, train, topics=TOPICS, response="rating")
    return {using: fit.predict(test, using=using) for using in ("combined", "topics")}


def two_stages(train: Any, test: Any) -> dict[str, Any]:
    return {"lda": pt.fit(pt.models.lda, train, topics=TOPICS).predict(test, response="rating")}


def ridge(train: Any, test: Any) -> dict[str, Any]:
    from sklearn.feature_extraction.text import TfidfTransformer
    from sklearn.linear_model import RidgeCV
    from sklearn.pipeline import make_pipeline

    model = make_pipeline(TfidfTransformer(sublinear_tf=True), RidgeCV(np.logspace(-1, 1, 9)))
    return {"ridge": model.fit(train.counts, ratings(train)).predict(test.counts)}


def tomotopy_slda(sweeps: int) -> Predictor:
    import tomotopy

    def tokens(net: Any) -> list[list[str]]:
        counts, words = net.counts, net.vocabulary.to_numpy()
        return [
            words[counts.indices[a:b]].repeat(counts.data[a:b].astype(int)).tolist()
            for a, b in zip(counts.indptr, counts.indptr[1:], strict=False)
        ]

    def predict(train: Any, test: Any) -> dict[str, Any]:
        y = ratings(train)  # its priors suit a standardised response
        model = tomotopy.SLDAModel(k=TOPICS, vars=["l"], seed=1)
        for words, value in zip(tokens(train), (y - y.mean()) / y.std(), strict=True):
            if words:
                model.add_doc(words, y=[value])
        model.train(sweeps, workers=1)
        predicted = np.zeros(len(test))
        for row, words in enumerate(tokens(test)):
            if words:
                document = model.make_doc(words)
                model.infer(document, workers=1)
                predicted[row] = model.estimate(document)[0]
        return {"tomotopy": y.mean() + y.std() * predicted}

    return predict


def measure(quick: bool = False) -> list[Row]:
    net = network("poliblog")
    y, fold = ratings(net), np.random.default_rng(0).permutation(len(net)) % FOLDS
    tested = fold < (1 if quick else FOLDS)
    predicted: dict[str, np.ndarray] = {}
    clock: dict[str, float] = {}
    for predictor in (slda, two_stages, ridge, tomotopy_slda(50 if quick else 1000)):
        for held in np.unique(fold[tested]):
            halves = net.subset(fold != held), net.subset(fold == held)
            with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
                took, found = timed(lambda: predictor(*halves))  # noqa: B023
            for name, values in found.items():
                predicted.setdefault(name, np.zeros(len(net)))[fold == held] = values
                clock[name] = clock.get(name, 0.0) + took

    def r2(name: str) -> str:
        return f"{1 - np.mean((predicted[name] - y)[tested] ** 2) / y[tested].var():.2f}"

    peer = f"tomotopy's sLDA {r2('tomotopy')}"
    return [
        Row(
            "poliblog R², `slda`, topics and words (the default)",
            r2("combined"),
            f"ridge on tf-idf {r2('ridge')}",
            target="≥ 0.35",
        ),
        Row('poliblog R², `slda`, `using="topics"`', r2("topics"), peer, target="≥ 0.30"),
        Row("poliblog R², `lda`, then a regression", r2("lda")),
        Row(
            "poliblog, `slda`: fitting and predicting every fold",
            seconds(clock["combined"]),
            f"tomotopy {seconds(clock['tomotopy'])}",
            f"{clock['tomotopy'] / clock['combined']:.1f}×",
        ),
    ]


if __name__ == "__main__":
    main(measure)
