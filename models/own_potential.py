"""iTopicModel with a potential of your own.

ppl-topics fit documents.csv --links links.csv --topics 8 --model models/own_potential.py --out fit
"""

from ppl_topics import blocks


def cosine(source, target):
    """Two [links, topics] tensors in, one log score for each link out."""
    lengths = source.square().sum(-1) * target.square().sum(-1)
    return (source * target).sum(-1) / lengths.sqrt()


def model(net, topics, *, link_weight=None):
    beta = blocks.topic_words(net, topics)
    theta = blocks.doc_topics(net, topics)
    blocks.link_factor("links", net, theta, cosine, weight=link_weight)
    blocks.words(net, theta, beta)
