"""The fits, checkpoints and folders that `version_2/` holds, and what they answered.

`python -m tests.released.cases_2 FOLDER`, run with release 0.2.0, wrote that folder. It is never
written again: a later format gets a folder of its own.
"""

import json
import sys
import warnings
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import ppl_topics as pt
from ppl_topics.cli import main
from ppl_topics.inference import EM, SVI, VB, VEM, Langevin
from tests.released import cases_1

LANGEVIN = Langevin(chains=2, draws=10, warmup=10, max_steps=40)
METHODS = cases_1.METHODS | {"vem": VEM(max_iter=20), "langevin": LANGEVIN}
RESUMABLE = {"em": EM, "vem": VEM, "vb": VB, "svi": SVI}
RESUMED_STEPS = 12
VECTORS = np.eye(4)[np.arange(12) % 2] + np.random.default_rng(1).normal(0, 0.1, (12, 4)).round(2)
PROSE = {
    "english": [
        "The voles of the salt marsh dig their burrows among the reeds, where a man saw 12 of them",
        "A turbine's blades turn with the tides, and the <b>rotors</b> stand on the sea bed since "
        "the war, as the plan for the plane was",
    ],
    "german": [
        "Die Mäuse und eine Maus graben ihre Gänge in dem Schilf, wo man sie nicht sieht",
        "Der Plan war, dass die Turbinen und eine Turbine sich mit den Gezeiten auf dem Meer "
        "drehen",
    ],
    "french": [
        "Les campagnols d'un marais creusent l'abri dans les roseaux, et le roseau est à la ville",
        "L'hélice et les hélices de la turbine tournent avec les marées qu'on voit dans l'eau",
    ],
    "turkish": [
        "İstanbul'da ve Irmak'ta bir fare için bu sazlık çok daha iyi, ama IŞIK yok",
        "İzmir'in türbinleri ve bu türbin gelgit ile döner, çünkü deniz çok daha derin",
    ],
    "japanese": [
        "湿地のネズミは葦の中に三つの巣穴を掘ります。がんの研究もあります。",
        "潮の流れでタービンの羽根が二十回まわり、海底で電気を作ります。",
    ],
    "chinese": [
        "田鼠在沼泽的芦苇中挖掘洞穴，我们研究它们。",
        "渦輪機的葉片隨著潮汐轉動，並在海底發電。",
    ],
    "korean": [
        "들쥐는 습지의 갈대 속에 굴을 판다 그리고 들쥐가 갈대를 먹는다",
        "터빈은 조류에 따라 돌고 그리고 터빈의 날개가 전기를 만든다",
    ],
    "arabic": [
        "يحفر الفأر في المستنقع بين القصب وهو من فأر الحقل",
        "تدور التوربينات مع المد في البحر وهي من توربينات الطاقة",
    ],
}
WORD_OPTIONS = {
    "phrases": ["salt marsh"],
    "thesaurus": {"sea bed": "seabed", "dig": ""},
    "extra_stop_words": ["saw"],
    "keep_numbers": True,
}
NAMES = {0: "First, by name", 1: "Second"}
COMMAND = (
    "fit papers.csv --links links.csv --topics 2 --report-by habitat --no-authors --title Coast"
)


def table():
    days = pd.date_range("2019-01-15", periods=12, freq="47D")
    authors = ["Reed, A.; Marsh, B.", "Tide, C.; Rotor, D.", "Marsh, B.", "Rotor, D.; Blade, E."]
    return cases_1.table().assign(
        date=days.strftime("%Y-%m-%d"),
        stamp=days,
        day_first=["15/01/2019", "20/06/2020", "25/11/2021"] * 4,
        authors=authors * 3,
        **{"page count": 3 + np.arange(12) * 7 % 10},
    )


def new_documents(name):
    """Texts like those of the fit of that name, with every column that a model may read."""
    languages = name.split("-")[1:] if name.startswith("text-") else []
    texts = [" ".join(PROSE[k][n] for k in languages if k in PROSE) for n in range(2)]
    new = table().iloc[[4, 7]].assign(id=list(cases_1.NEW))
    return new.assign(text=texts if languages else list(cases_1.NEW.values()))


def unset_priors(net, topics):
    beta, theta = pt.blocks.topic_words(net, topics), pt.blocks.doc_topics(net, topics)
    pt.blocks.link_factor("links", net, theta, pt.potentials.hellinger)
    pt.blocks.words(net, theta, beta)


def calls():
    """Name -> the model, the options of `pt.fit`, and what `pt.load` must be given again."""
    models, stm, itopic = pt.models, pt.models.stm, pt.models.itopic
    own = {"slda": {"response": "rating"}, "stm": {"prevalence": "year"}, "dynamic": {"periods": 2}}
    found = {name: (model, own.get(name, {}), {}) for name, model in models.BUILT_IN.items()}
    pairs = [f"{model}-{method}" for model in ("itopic", "rtm") for method in METHODS]
    pairs += ["lda-vb", "lda-vem", "slda-vb", "slda-nuts", "netplsa-map", "plsa-svi"]
    for pair in [*pairs, "stm-svi", "stm-langevin", "dynamic-map", "author_topic-map"]:
        name, method = pair.split("-")
        found[pair] = found[name][0], found[name][1] | {"method": METHODS[method]}, {}
    del found["itopic-em"], found["rtm-em"]  # the default method
    formulas = {
        "splines": "s(year) + habitat + log1p(`page count`)",
        "arithmetic": "poly(year, 2) + I(year > 2005):center(rating) + C(year // 10)",
        "dates": "date + I(stamp**2 / 1000)",
        "day_first": "day_first",
    }
    for name, formula in formulas.items():
        found[f"formula-{name}"] = stm, {"prevalence": formula, "method": METHODS["vem"]}, {}
    texts = [*PROSE, "english-german", "english-options", "english-plain", "english-pattern"]
    return (
        found
        | {name: call for name, call in cases_1.calls().items() if "-" not in name}
        | {f"text-{name}": (models.lda, {}, {}) for name in texts}
        | {
            "content": (stm, {"prevalence": "rating", "content": "habitat"}, {}),
            "periods-dates": (models.dynamic, {"time": "date", "periods": 3}, {}),
            "periods-stamps": (models.dynamic, {"time": "stamp", "periods": 2, "tie": 5}, {}),
            "lam": (models.netplsa, {"lam": 0.3}, {}),
            "balance": (itopic, {"link_weight": 2, "balance": 0.5}, {}),
            "sparse": (itopic, {"alpha": 0.3}, {}),
            "double": (itopic, {"dtype": "float64"}, {}),
            "embeddings": (itopic, {}, {}),
            "embeddings-weight": (models.lda, {"embedding_weight": 3}, {}),
            "networks": (itopic, {}, {}),
            "networks-partial": (itopic, {"link_weight": {"near": 0.5}}, {}),
            "posterior": (itopic, {}, {}),
            "unset": (unset_priors, {}, {"model": unset_priors}),
            "unset-vb": (unset_priors, {"method": METHODS["vb"]}, {"model": unset_priors}),
        }
    )


def network(name):
    kind, *parts = name.split("-")
    if kind == "text":
        options = {
            "options": WORD_OPTIONS,
            "plain": pt.PLAIN_WORDS,
            "pattern": {"token_pattern": r"[a-z]{3,}", "ngram_range": (1, 2), "stop_words": None},
        }
        texts = [text for part in parts for text in PROSE.get(part, [])] * 3
        return pt.DocumentNetwork.from_texts(texts, **options.get(parts[-1], {}))
    links = cases_1.links()
    if kind == "networks":
        links = {"near": links, "far": [(f"d{n}", f"d{n + 4}") for n in range(8)]}
    return pt.read_network(table(), links, embeddings=VECTORS if kind == "embeddings" else None)


def answers(name, fit):
    """Arrays, or numbers by label. A later release may add labels."""
    new, links = new_documents(name), [("n1", "d1")] if fit.net.link_sets else None
    links = {"near": links} if name.startswith("networks") else links
    vectors = {"embeddings": VECTORS[:2]} if name.startswith("embeddings") else {}
    options = pd.json_normalize({k: v for k, v in fit.options.items() if k != "seed_words"})
    found = {
        "theta": fit.theta,
        "beta": fit.beta,
        "history": fit.history.to_numpy()[-3:],
        "log_joint": fit.log_joint(),
        "options": options.select_dtypes("number").iloc[0],
    }
    is_sampled = fit.method.name in ("nuts", "langevin")
    if not is_sampled or fit.model_name == "itopic":  # samplers are slow on new documents
        found["transform"] = fit.transform(new, links=links, **vectors)
    if name.startswith("text"):
        counted = pt.DocumentNetwork.from_texts(new["text"].tolist(), like=fit.net)
        found["counts"] = counted.counts.toarray()
    if fit.model_name == "slda" and not is_sampled:
        found["predict"] = fit.predict(new, using="topics")
    if fit.model_name == "rtm":
        found["score_links"] = fit.score_links("d0", ["d1", "d4"], using="topics")
    if fit.model_name == "stm":
        found["coefficients"] = fit.table("prevalence_coefficients")[0]
    if is_sampled:
        found["draws"] = fit.to_arviz(prior_draws=0).posterior["theta"].mean(["chain", "draw"])
    labelled = ("log_joint", "options", "coefficients")
    return {
        what: x.round(5).to_dict() if what in labelled else np.array(x, float).round(5).tolist()
        for what, x in found.items()
    }


def write_results(folder):
    with TemporaryDirectory() as scratch, chdir(scratch):
        table().drop(columns="stamp").to_csv("papers.csv", index=False)
        cases_1.links().to_csv("links.csv", index=False)
        pd.Series(NAMES, name="name").rename_axis("topic").to_csv("names.csv")
        assert main([*COMMAND.split(), "--out", str(folder)]) == 0
        assert main(["report", str(folder), "--names", "names.csv", "--no-authors"]) == 0


def write(folder):
    pt.write_network(network("network"), folder / "network")
    write_results(folder / "results")
    recorded = {}
    for name, (model, options, supplied) in calls().items():
        fit = pt.fit(model, network(name), topics=2, **options)
        fit = fit.posterior(LANGEVIN) if name == "posterior" else fit
        fit.save(folder / f"{name}.npz")
        loaded = pt.load(folder / f"{name}.npz", **supplied)
        recorded[name] = answers(name, loaded) | {"converged": fit.converged}
    (folder / "answers.json").write_text(json.dumps(recorded, separators=",:") + "\n")
    net, resumed = pt.load(folder / "lda.npz").net, {}
    for name, kind in RESUMABLE.items():
        path = folder / f"checkpoint-{name}.npz"
        pt.fit(pt.models.itopic, net, topics=2, method=kind(max_iter=3), checkpoint=path)
        stored = path.read_bytes()
        method = kind(max_iter=RESUMED_STEPS)
        fit = pt.fit(pt.models.itopic, net, topics=2, method=method, checkpoint=path)
        resumed[name] = fit.theta.round(5).tolist()
        path.write_bytes(stored)
    method = RESUMABLE["em"](max_iter=3)
    pt.fit(pt.models.rtm, net, topics=2, method=method, checkpoint=folder / "checkpoint-rtm.npz")
    (folder / "resumed.json").write_text(json.dumps(resumed, separators=",:") + "\n")


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"):
        write(Path(sys.argv[1]).resolve())
