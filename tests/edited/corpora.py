"""Small planted corpora, and several spellings of the same models."""

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from scipy.special import softmax

import ppl_topics as pt
from ppl_topics import blocks

TOPICS, WORDS = 3, 40


def corpus(chances, rng, length=40, **more):
    counts = np.stack([rng.multinomial(rng.poisson(length), p / p.sum()) for p in chances])
    return pt.DocumentNetwork.from_counts(counts, **more)


def by_period(documents=90, seed=0):
    """The network, and its [periods, topics, words] topics. Periods come unsorted."""
    rng = np.random.default_rng(seed)
    base = np.log(rng.dirichlet(np.full(WORDS, 0.2), TOPICS) + 1e-4)
    beta = softmax(base + rng.normal(0, 0.8, (3, TOPICS, WORDS)), -1)
    theta, period = rng.dirichlet(np.full(TOPICS, 0.3), documents), rng.integers(3, size=documents)
    chances = np.einsum("dk,dkv->dv", theta, beta[period])
    return corpus(chances, rng, 80, metadata={"period": np.array([9, 10, 100])[period]}), beta


def of_products(documents=90, seed=0):
    rng = np.random.default_rng(seed)
    theta = rng.dirichlet(np.full(TOPICS, 0.6), documents)
    return corpus(softmax(theta @ rng.normal(0, 3, (TOPICS, WORDS)), -1), rng, 120)


def dense(net):
    return torch.tensor(net.counts.toarray(), dtype=torch.get_default_dtype())


def _period_tables(net, topics):
    base, theta = blocks.topic_words(net, topics), blocks.doc_topics(net, topics)
    shifts = pyro.sample("shifts", dist.Normal(0.0, 0.5).expand([3, *base.shape]).to_event())
    return theta, (base.log() + shifts).softmax(-1), blocks.groups(net, "period").codes


def grouped(net, topics):
    theta, beta, _ = _period_tables(net, topics)
    blocks.words(net, theta, beta, group="period")


def indexed(net, topics):
    theta, beta, codes = _period_tables(net, topics)
    blocks.words(net, theta, beta[codes])


def site_for_each_group(net, topics):
    theta, beta, codes = _period_tables(net, topics)
    for group in range(3):
        rows = np.flatnonzero(codes == group)
        blocks.words(net.subset(rows), theta[rows], beta[group], name=f"words{group}")


def mask_for_each_group(net, topics):
    theta, beta, codes = _period_tables(net, topics)
    for group in range(3):
        with pyro.poutine.mask(mask=torch.tensor(codes == group)):
            blocks.words(net, theta, beta[group], name=f"words{group}")


def _period_chances(net, topics):
    theta, beta, codes = _period_tables(net, topics)
    return torch.einsum("dk,dkv->dv", theta, beta[codes]), codes


def multinomial_for_each_group(net, topics):
    chances, codes = _period_chances(net, topics)
    for group in range(3):
        fn = dist.Multinomial(10**4, chances[codes == group]).to_event(1)
        pyro.sample(f"words{group}", fn, obs=dense(net)[codes == group])


def token_by_token(net, topics):
    chances, _ = _period_chances(net, topics)
    cells = net.counts.tocoo()
    rows, words = (np.repeat(x, cells.data.astype(int)) for x in (cells.row, cells.col))
    pyro.sample("tokens", dist.Categorical(chances[rows]).to_event(1), obs=torch.tensor(words))


def poisson(net, topics):
    rates = _period_chances(net, topics)[0] * dense(net).sum(1, keepdim=True).clamp(min=1)
    pyro.sample("counts", dist.Poisson(rates).to_event(2), obs=dense(net))


class Product(blocks.WordLikelihood):
    def log_probabilities(self, rows):
        return (self.theta[..., rows, :] @ self.beta.log()).log_softmax(-1)


def prodlda(net, topics):
    logits = dist.Normal(0.0, 3.0).expand([topics, len(net.vocabulary)]).to_event()
    beta = pyro.sample("logits", logits).softmax(-1)
    blocks.observe(Product(net, blocks.doc_topics(net, topics), beta))


def raw_prodlda(net, topics):
    logits = dist.Normal(0.0, 3.0).expand([topics, len(net.vocabulary)]).to_event()
    beta = pyro.deterministic("beta", pyro.sample("logits", logits).softmax(-1))
    fn = dist.Multinomial(10**4, logits=blocks.doc_topics(net, topics) @ beta.log())
    with blocks.documents(net, "words"):
        pyro.sample("words", fn, obs=dense(net))


def presence(net, topics):
    beta, theta = blocks.topic_words(net, topics), blocks.doc_topics(net, topics)
    fn = dist.Bernoulli(1 - (-20 * theta @ beta).exp() * 0.999).to_event(2)
    pyro.sample("present", fn, obs=dense(net).clamp(max=1))
