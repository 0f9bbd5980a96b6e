"""ProdLDA (Srivastava and Sutton, 2017): topics mix in their logits, so any one can veto a word.

Memory stays small, but each step works through every document and every word.
"""

import pyro
import pyro.distributions as dist

from ppl_topics import blocks


def model(net, topics, *, spread=2.0):
    size = len(net.vocabulary)
    common = pyro.sample("common", dist.Normal(0.0, 5.0).expand([size]).to_event(1))
    own = pyro.sample("own", dist.Normal(0.0, spread).expand([topics, size]).to_event(2))
    theta = blocks.doc_topics(net, topics, 1.5)
    blocks.link_factor("links", net, theta)
    blocks.words_from_logits(net, theta, common + own)
