"""For links that join unlike documents, as from students to courses.

It learns which topics link to which: see `fit.values["affinity"]`. A little of the robust
potential leans it towards links within a topic.
"""

from ppl_topics import blocks, potentials

POTENTIAL = potentials.affinity + 0.2 * potentials.robust


def model(net, topics, *, link_weight=None):
    beta = blocks.topic_words(net, topics)
    theta = blocks.doc_topics(net, topics)
    blocks.link_factor("links", net, theta, POTENTIAL, weight=link_weight)
    blocks.words(net, theta, beta)
