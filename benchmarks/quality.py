"""The default fit's topics beside peers', from run to run, and under links that mislead."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import normalize

import ppl_topics as pt
from benchmarks import peers
from benchmarks.common import DATA, Row, main
from ppl_topics import link_builders
from ppl_topics.metrics import coherence, nmi
from ppl_topics.results.rankings import word_scores
from ppl_topics.results.scores import perplexity, split_words

NMI_TARGETS = {
    "cora": 0.61,
    "citeseer": 0.47,
    "cora-abstracts": 0.63,
    "cora-pl": 0.41,
    "m10": 0.47,
    "facebook": 0.35,
    "webkb-wisconsin": 0.45,
    "newsgroups": 0.62,
}
# The sets with real words and their topic counts, with any target for NPMI.
WORDED = {
    ("vis", 12): 0.19,
    ("vis", 30): 0.18,
    ("cora-abstracts", 7): 0.24,
    ("cora-abstracts", 30): 0.22,
    ("wikipedia", 50): 0.31,
    ("cora-r", 10): None,
    ("poliblog", 10): None,
    ("newsgroups", 20): None,
}
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


@cache
def network(name, words=None, embeddings=None):
    """Plain counts, as the peers take them; of each text's first so many `words`."""
    folder, options = DATA / name, {**pt.PLAIN_WORDS, "min_df": 2, "embeddings": embeddings}
    if name == "vis":
        return pt.read_network(folder / "papers.csv", network="citations", **options)
    documents = next(folder.glob("documents.csv*"))
    if words:
        documents = pd.read_csv(documents)
        documents["text"] = documents["text"].str.split().str[:words].str.join(" ")
    return pt.read_network(documents, next(folder.glob("links.csv*"), None), **options)


def mean_nmi(net, labels, seeds, topics=None):
    """Of the default `itopic` fit, by default with a topic for each class."""
    topics = topics or len({label for label in labels if label == label and str(label).strip()})
    fits = (pt.fit(pt.models.itopic, net, topics=topics, seed=seed) for seed in range(seeds))
    return np.mean([nmi(labels, fit) for fit in fits])


def symmetric(sources, targets, size):
    pairs = sparse.csr_array((np.ones(len(sources)), (sources, targets)), shape=(size, size))
    upper = sparse.triu(pairs + pairs.T, k=1).sign()
    return sparse.csr_array(upper + upper.T)


def rewired(links, share, rng):
    """Shuffle one end of this share of the links, which keeps the degrees."""
    ends = np.array(sparse.triu(links).nonzero())
    sources, targets = rng.permuted(ends, axis=0)
    moved = rng.random(len(targets)) < share
    targets[moved] = rng.permutation(targets[moved])
    return symmetric(sources, targets, links.shape[0])


def between_unlike(labels, count, rng):
    sources, targets = rng.integers(len(labels), size=(2, count))
    unlike = labels[sources] != labels[targets]
    return symmetric(sources[unlike], targets[unlike], len(labels))


def citation_variants(net, rng):
    links, size, labels = net.links, len(net), net.metadata["label"].astype(str).to_numpy()
    kept = sparse.diags_array((rng.random(size) < 0.5) * 1.0)
    hub = symmetric(np.zeros(size, int), np.arange(size), size)
    strangers = np.random.default_rng(1).permutation(size)[np.array(np.triu_indices(150, 1))]
    return {
        "its own links": links,
        "weights times 1,000": links * 1000,
        "a random network added": {"real": links, "random": rewired(links, 1, rng)},
        **{f"{share:.0%} rewired": rewired(links, share, rng) for share in (0.25, 0.5, 0.75, 1)},
        "links between unlike documents": between_unlike(labels, net.links.nnz // 2, rng),
        "a hub linked to all": links.maximum(hub),
        "one weight of 10,000": links + 1e4 * symmetric([0], links.indices[:1], size),
        "one name on 150 random papers": links + symmetric(*strangers, size) / 149,
        "half the documents isolated": kept @ links @ kept,
    }


def simulated_venues(net, rng):
    """Four classes' papers pooled into five venues each. All venues share many authors."""
    classes = np.unique(net.metadata["label"].astype(str), return_inverse=True)[1]
    papers = np.flatnonzero(classes < 4)
    venues = 5 * classes[papers] + rng.integers(5, size=len(papers))
    members = sparse.csr_array((np.ones(len(papers)), (venues, papers)), shape=(20, len(net)))
    labels, sizes = np.arange(20) // 5, rng.lognormal(0, 0.5, 20)
    rates = np.where(labels[:, None] == labels, 300, 100) * np.outer(sizes, sizes)
    shared = np.triu(rng.poisson(rates), 1)
    links = sparse.csr_array(shared + shared.T)
    return pt.DocumentNetwork.from_counts(members @ net.counts), labels, {"shared authors": links}


def robustness_cases(quick):
    """Name, documents, labels, and the links to try on them."""
    rng = np.random.default_rng(0)
    for name in ["cora"] if quick else ["cora", "cora-abstracts"]:
        net = network(name)
        yield name, net, net.metadata["label"], citation_variants(net, rng)
    yield "20 simulated venues", *simulated_venues(network("cora"), rng)
    web = network("webkb-wisconsin")
    yield "webkb-wisconsin", web, web.metadata["label"], {"its own links": web.links}
    vis = network("vis")
    venues = vis.metadata["Conference"].replace("SciVis", "Vis")  # one conference, renamed
    links = {
        "citations": link_builders.citations(vis).matrix,
        "shared authors": link_builders.shared_authors(vis).matrix,
    }
    links["both networks"] = dict(links)
    titles = pt.DocumentNetwork.from_texts(vis.titles, metadata=vis.metadata, ids=vis.ids)
    for name, papers in [("vis, titles only", titles), ("vis", vis)][: 1 if quick else 2]:
        yield name, papers, venues, links
        authors = link_builders.author_network(papers, vis.columns["authors"], min_papers=3)
        usual_venue = (authors.members @ venues.str.get_dummies().to_numpy()).argmax(axis=1)
        yield f"{name}, by author", authors, usual_venue, {"papers in common": authors.links}


def robustness(quick=False, seeds=3):
    for name, net, labels, variants in robustness_cases(quick):
        alone = mean_nmi(net.with_links(None), labels, seeds)
        for variant, links in variants.items():
            score = mean_nmi(net.with_links(links), labels, seeds)
            work, target = f"NMI, {name}: {variant}", f"≥ {alone - 0.02:.3f}"
            yield Row(work, f"{score:.3f}", f"{alone:.3f} (text alone)", target=target)


def smoothed_k_means(net, topics, seed):
    """A simple baseline: k-means on the mean of 16 steps of smoothing over the links."""
    weighted = TfidfTransformer().fit_transform(net.counts)
    steps = [normalize(TruncatedSVD(100, random_state=seed).fit_transform(weighted))]
    walk = normalize(net.links + net.links.T + sparse.eye_array(len(net)), "l1")
    for _ in range(16):
        steps.append(walk @ steps[-1])
    return KMeans(topics, n_init=3, random_state=seed).fit_predict(normalize(sum(steps[1:])))


def clustering(names, seeds, sweeps):
    for name in names:
        net = network(name)
        labels = net.metadata["label"]
        topics = labels.replace("", None).nunique()
        peer = f"{nmi(labels, peers.tomotopy_lda(net.counts, topics, sweeps)[1]):.3f} (tomotopy)"
        if net.links.nnz:
            simple = [nmi(labels, smoothed_k_means(net, topics, seed)) for seed in range(seeds)]
            peer += f"; {np.mean(simple):.3f} (smoothed k-means)"
        ours = f"{mean_nmi(net, labels, seeds):.3f}"
        yield Row(f"NMI, {name}", ours, peer, target=f"≥ {NMI_TARGETS[name]:.2f}")


def two_languages(seeds):
    """Half of the papers get a suffix on every word. The links still follow the subject."""
    folder, clean = DATA / "cora-abstracts", network("cora-abstracts")
    papers = pd.read_csv(folder / "documents.csv", dtype=str)
    other = np.random.default_rng(0).random(len(papers)) < 0.5
    papers.loc[other, "text"] = papers["text"][other].str.replace(r"(\w+)", r"\1ung", regex=True)
    mixed = pt.read_network(papers, folder / "links.csv", **pt.PLAIN_WORDS, min_df=2)
    ours, peer = (mean_nmi(net, net.metadata["label"], seeds) for net in (mixed, clean))
    work = "NMI, cora-abstracts with half of the papers in a made-up language"
    yield Row(work, f"{ours:.3f}", f"{peer:.3f} (one language)", target=f"≥ {peer - 0.1:.3f}")


def share_kept(one, other):
    """Of the documents, with each topic of one fit matched to a topic of the other."""
    table = pd.crosstab(one, other).to_numpy()
    return table[linear_sum_assignment(table, maximize=True)].sum() / len(one)


def leading_topics(net, topics, seed):
    return pt.fit(pt.models.itopic, net, topics=topics, seed=seed).theta.argmax(axis=1)


def steadiness(cases, seeds):
    for name, topics in cases:
        net, shares = network(name), []
        found = [leading_topics(net, topics, seed) for seed in range(max(seeds, 2))]
        for seed in range(seeds):
            order = np.random.default_rng(seed).permutation(len(net))
            parts = order, np.sort(order[: round(0.95 * len(net))])
            pairs = [(found[seed], found[seed - 1])]
            pairs += [(found[seed][x], leading_topics(net.subset(x), topics, seed)) for x in parts]
            shares.append([share_kept(*pair) for pair in pairs])
        work = "Documents that keep their topic: another seed; shuffled rows; 5% fewer"
        ours = "; ".join(f"{share:.2f}" for share in np.mean(shares, axis=0))
        yield Row(f"{work}, {name}, {topics} topics", ours, target="≥ 0.90; ≥ 0.98; ≥ 0.85")


def wording(cases, seeds, sweeps):
    for name, topics in cases:
        net, work = network(name), f"{name}, {topics} topics"
        fits = [pt.fit(pt.models.itopic, net, topics=topics, seed=seed) for seed in range(seeds)]
        peer = peers.tomotopy_lda(net.counts, topics, sweeps)[1:3]
        ours = np.mean([coherence(word_scores(fit.theta, fit.beta), net) for fit in fits])
        cells = f"{ours:.3f}", f"{coherence(word_scores(*peer), net).mean():.3f} (tomotopy)"
        yield Row(f"NPMI, {work}", *cells, target=f"≥ {WORDED[name, topics] or 'tomotopy'}")
        if not net.links.nnz:
            continue
        distinct = np.mean([fit.top_words().stack().nunique() for fit in fits]) / (10 * topics)
        largest = np.mean([fit.prevalence.max() for fit in fits]) * topics
        train, held = split_words(net)
        held = held * (train.counts.sum(axis=0) > 0)  # unseen words would test only the smoothing
        linked, alone = (
            perplexity((fit := pt.fit(model, train, topics=topics)).theta, fit.beta, held)
            for model in (pt.models.itopic, pt.models.lda)
        )
        yield Row(
            f"Distinct top words; largest topic; perplexity over `lda`'s, {work}",
            f"{distinct:.2f}; {largest:.1f}×; {linked / alone:.3f}",
            target="≥ 0.85; ≤ 3×; ≤ 1.03",
        )


def short_texts(seeds):
    for what, encoder, target in [("", None, 0.55), (", with embeddings", ENCODER, 0.60)]:
        net = network("wikipedia", 12, encoder)
        labels = net.metadata["fine_label"]
        ours, alone = (mean_nmi(each, labels, seeds, 50) for each in (net, net.with_links(None)))
        work = f"NMI, wikipedia's first 12 words, 50 topics{what}"
        yield Row(work, f"{ours:.3f}", f"{alone:.3f} (no links)", target=f"≥ {target:.2f}")


def measure(quick):
    seeds, sweeps = (1, 20) if quick else (3, 500)
    with warnings.catch_warnings(action="ignore", category=pt.DataWarning):
        return [
            *clustering(["cora"] if quick else NMI_TARGETS, seeds, sweeps),
            *wording([("cora-r", 10)] if quick else WORDED, seeds, sweeps),
            *steadiness([("cora", 7)] if quick else [("vis", 17), ("wikipedia", 50)], seeds),
            *([] if quick else [*two_languages(seeds), *short_texts(seeds)]),
            *robustness(quick, seeds),
        ]


if __name__ == "__main__":
    main(measure)
