"""Splits that do not leak, and scores of a fit on what they hold out."""

from ppl_topics.evaluation.held_out import (
    completion_perplexity,
    held_out_perplexity,
    link_scores,
    word_rank,
)
from ppl_topics.evaluation.measures import (
    auc,
    correlation,
    predictive_r2,
    predictive_rank,
    recall_at,
)
from ppl_topics.evaluation.splits import Split, folds, split_documents, split_links
from ppl_topics.holdout import perplexity, split_words

__all__ = [
    "Split",
    "auc",
    "completion_perplexity",
    "correlation",
    "folds",
    "held_out_perplexity",
    "link_scores",
    "perplexity",
    "predictive_r2",
    "predictive_rank",
    "recall_at",
    "split_documents",
    "split_links",
    "split_words",
    "word_rank",
]
