"""Link-LDA (Erosheva, Fienberg and Lafferty, 2004): what a document cites is a second vocabulary.

`fit.table("cited")` has each topic's most cited documents. With `--option column=references`, or
a column of keywords, that column's items take the place of the links.
"""

from ppl_topics import blocks


def model(net, topics, *, column=None):
    cited = blocks.link_targets(net) if column is None else blocks.terms(net, column)
    theta = blocks.doc_topics(net, topics)
    blocks.words(net, theta, blocks.topic_words(net, topics))
    blocks.words(cited, theta, blocks.topic_words(cited, topics, 1.1, name="cited"), name="cites")
