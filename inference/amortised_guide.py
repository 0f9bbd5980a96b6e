"""SVI with an amortised guide: a neural network reads a document and gives its topic proportions.

Run it as `python amortised_guide.py`. The guide has no parameter for each document, and once
trained it handles unseen documents in one forward pass.
"""

import pyro
import pyro.distributions as dist
import torch
from torch import nn

import ppl_topics as pt


class Encoder(nn.Module):
    """Only theta is drawn here, so beta keeps the default guide."""

    def __init__(self, words, topics, hidden=32):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(words, hidden), nn.Tanh(), nn.Linear(hidden, topics))

    def concentration(self, net):
        counts = torch.tensor(net.counts.toarray(), dtype=torch.float32)  # one batch's only
        shares = self.layers(counts.log1p()).softmax(-1)
        return 1 + counts.sum(-1, keepdim=True) * shares

    def forward(self, net, topics):
        pyro.module("encoder", self.layers)
        with pyro.plate("documents", len(net)):
            pyro.sample("theta", dist.Dirichlet(self.concentration(net)))


truth = pt.simulation.planted(documents=600, topics=4, seed=0)
seen, unseen = truth.net.subset(slice(500)), truth.net.subset(slice(500, None))

torch.manual_seed(0)
encoder = Encoder(len(seen.vocabulary), topics=4)
fit = pt.fit(
    pt.models.itopic, seen, topics=4, method=pt.inference.SVI(guide=encoder, batch_size=125)
)

print(fit)
found = encoder.concentration(unseen).argmax(-1).numpy()
print(f"NMI on unseen documents: {pt.metrics.nmi(truth.communities[500:], found):.2f}")
