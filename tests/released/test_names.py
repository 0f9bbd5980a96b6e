"""Every name and argument that the first release's manual showed is still there."""

import inspect
from operator import attrgetter
from pkgutil import resolve_name

import pytest

import ppl_topics as pt

# Name -> the keyword arguments that were shown.
SHOWN = {
    "ConvergenceWarning DataWarning InputError ModelError is_main_process": "",
    "read_network": "links directed id text references authors format encoding like",
    "DocumentNetwork.from_texts": "links ids metadata directed vocabulary like",
    "DocumentNetwork.from_counts": "links vocabulary ids metadata directed",
    "DocumentNetwork.subset DocumentNetwork.with_links DocumentNetwork.with_counts": "",
    "DocumentNetwork.with_vocabulary DocumentNetwork.to_networkx": "",
    "fit": "topics method seed init device dtype progress checkpoint",
    "load": "model",
    "compare": "topics held_out seed",
    "choose_topics": "candidates criterion runs",
    "hierarchy": "levels candidates min_documents max_groups",
    "stability": "topics restarts vary",
    "check_potential": "topics",
    "write_report": "by title",
    "write_network open_network NetworkWriter.add_links": "",
    "NetworkWriter": "directed",
    "NetworkWriter.add_documents": "ids metadata",
    "TopicModel TopicModel.fit TopicModel.transform datasets.scipy_docs datasets.load": "",
    "models.plsa models.lda": "alpha eta",
    "models.netplsa": "alpha eta lam link_weight potential",
    "models.itopic": "alpha eta link_weight potential",
    "models.rtm": "alpha eta link rho link_weight potential",
    "models.slda": "alpha eta response family coefficient_scale noise",
    "blocks.topic_words": "eta name",
    "blocks.doc_topics": "alpha name",
    "blocks.words": "theta beta name",
    "blocks.link_factor": "weight network",
    "blocks.node_factor": "weight",
    "blocks.zbar blocks.documents blocks.response blocks.observed_links": "",
    "models.priors:default models.responses:read": "",
    "potentials.dirichlet potentials.quadratic potentials.hellinger potentials.robust": "",
    "potentials.log_inner_product potentials.affinity": "",
    "potentials.Robust": "outliers",
    "potentials.Affinity": "name",
    "potentials.Sum": "weights",
    "potentials.SeedWords potentials.KnownTopics": "strength",
    "inference.EM": "max_iter tol restarts neighbours",
    "inference.MAP": "max_iter tol learning_rate neighbours",
    "inference.VB": "max_iter tol restarts warm_up draws",
    "inference.SVI": "batch_size max_iter tol learning_rate guide optimiser",
    "inference.NUTS": "chains draws warmup target_accept max_tree_depth max_megabytes",
    "inference.fixed_neighbours": "",
    "inference.reference_em": "theta beta steps",
    "inference.variational_reference:lda inference.variational_reference:rtm": "",
    "inference.variational_reference:slda": "",
    "simulation.planted": "documents topics words affinity degree",
    "simulation.from_prior": "topics warmup",
    "simulation.prior_draws": "topics draws warmup",
    "metrics.nmi metrics.modularity metrics.align_topics": "",
    "metrics.link_text_correlation": "network",
    "metrics.coherence": "n",
    "Fit.top_words": "n relevance",
    "Fit.top_documents": "n",
    "Fit.transform": "links",
    "Fit.predict": "response using",
    "Fit.suggest_links": "new top using links sources explain",
    "Fit.score_links Fit.suggest_words": "using",
    "Fit.intervals": "site level",
    "Fit.to_arviz": "sites max_megabytes",
    "Fit.log_joint Fit.coefficients Fit.plot_coefficients Fit.save": "",
    "Fit.to_networkx Fit.to_gexf Fit.to_pyldavis": "",
    "evaluation.auc evaluation.completion_perplexity evaluation.correlation": "",
    "evaluation.folds evaluation.link_scores evaluation.perplexity evaluation.predictive_r2": "",
    "evaluation.predictive_rank evaluation.recall_at evaluation.split_documents": "",
    "evaluation.split_links evaluation.split_words evaluation.word_rank": "",
    "link_builders.author_network link_builders.bibliographic_coupling": "",
    "link_builders.citations link_builders.co_citation link_builders.pool": "",
    "link_builders.shared_authors link_builders.shared_groups link_builders.shared_words": "",
    "link_builders.top_k link_builders.venue_network": "",
    "plots.disagreements plots.history plots.network_map plots.prevalence plots.shares": "",
    "plots.topic_links plots.words": "",
}
ATTRIBUTES = """doc_topics topic_words theta beta prevalence converged interrupted history options
    method seed values guide problem estimate.reason estimate.arrays net.counts net.ids net.links
    net.link_sets net.networks net.vocabulary net.metadata net.notes net.columns net.directed"""


@pytest.mark.parametrize("names", SHOWN)
def test_the_name_takes_what_it_took(names):
    for name in names.split():
        found = resolve_name(f"ppl_topics{'.' if ':' in name else ':'}{name}")
        assert callable(found)
        if SHOWN[names]:
            inspect.signature(found).bind_partial(**dict.fromkeys(SHOWN[names].split()))


def test_a_fit_has_what_it_had():
    fit = pt.fit(pt.models.itopic, pt.simulation.planted(documents=20, topics=2).net, topics=2)
    assert all(attrgetter(name)(fit) is not None for name in ATTRIBUTES.split())
