"""A field over words: related words are drawn towards the same topics, which helps rare ones.

`pairs` lists related words, as from a thesaurus. By default they are words that begin alike.
"""

from itertools import pairwise

from ppl_topics import blocks, potentials


def begin_alike(vocabulary):
    return [(a, b) for a, b in pairwise(sorted(vocabulary)) if len(a) > 5 and a[:6] == b[:6]]


def model(net, topics, *, pairs=None, weight=3.0):
    beta, theta = blocks.topic_words(net, topics), blocks.doc_topics(net, topics)
    related = blocks.word_graph(net, begin_alike if pairs is None else pairs)
    by_word = (beta / beta.sum(0)).T
    blocks.link_factor("related", related, by_word, potentials.hellinger, weight=weight)
    blocks.words(net, theta, beta)
