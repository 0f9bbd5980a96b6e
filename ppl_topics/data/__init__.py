"""Documents as word counts, with the links between them."""

from ppl_topics.data.links import Links
from ppl_topics.data.network import DocumentNetwork, References
from ppl_topics.data.tokeniser import Tokeniser
from ppl_topics.data.word_options import PLAIN_WORDS

__all__ = ["PLAIN_WORDS", "DocumentNetwork", "Links", "References", "Tokeniser"]
