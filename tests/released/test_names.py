"""Every name, argument and flag that a release's manual showed is still there."""

import inspect
import re
from operator import attrgetter
from pkgutil import resolve_name

import pytest

import ppl_topics as pt
from ppl_topics.cli import main

# Name -> the keyword arguments that were shown.
SHOWN_IN_0_1 = {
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
SHOWN_IN_0_2 = {
    "read_network": "network source target weight vocabulary embeddings",
    "DocumentNetwork.from_texts DocumentNetwork.from_counts": "embeddings",
    "DocumentNetwork.column DocumentNetwork.with_embeddings": "",
    "DocumentNetwork.with_links": "directed",
    "NetworkWriter.add_links": "weights network",
    "load": "method",
    "suggest_topics": "seed progress",
    "choose_topics": "held_out seed",
    "hierarchy": "runs seed",
    "write_report write_results": "by title authors",
    "TopicModel": "n_components model method alpha eta potential link_weight options random_state",
    "TopicModel.fit TopicModel.fit_transform": "links ids directed embeddings",
    "TopicModel.transform": "links ids embeddings",
    "TopicModel.score TopicModel.get_feature_names_out TopicModel.set_output": "",
    "datasets.load": "directed cache",
    "datasets.about": "",
    "models.netplsa models.itopic models.rtm": "balance",
    "models.stm": "prevalence content tie eta potential link_weight balance",
    "models.dynamic": "time periods tie alpha eta potential link_weight balance",
    "models.author_topic": "authors alpha eta potential link_weight balance",
    "blocks.link_factor": "potential balance",
    "blocks.words blocks.zbar": "group",
    "blocks.regression": "scale",
    "blocks.logistic_normal": "spread",
    "blocks.varying_words": "tie",
    "blocks.WordLikelihood blocks.observe blocks.inferred_zbar blocks.glm blocks.steer": "",
    "blocks.design blocks.groups blocks.periods blocks.terms blocks.link_targets": "",
    "blocks.authors blocks.row_topics blocks.graph blocks.word_graph blocks.word_vectors": "",
    "blocks.words_from_logits potentials.same_topic": "",
    "inference.Auto inference.VEM": "max_iter tol restarts",
    "inference.Langevin": "chains draws warmup max_steps min_steps effective_draws step_size",
    "inference.reference_em": "alpha eta",
    "simulation.planted": "length homophily purity directed seed",
    "metrics.topic_similarity evaluation.held_out_perplexity": "",
    "evaluation.split_documents evaluation.split_links evaluation.split_words": "share seed",
    "evaluation.completion_perplexity": "share seed",
    "evaluation.folds": "k seed",
    "evaluation.link_scores": "top using",
    "link_builders.bibliographic_coupling link_builders.co_citation": "top weight",
    "link_builders.shared_authors link_builders.shared_words": "top weight",
    "link_builders.author_network link_builders.venue_network": "column links min_papers top",
    "link_builders.shared_groups": "top huge",
    "link_builders.citations link_builders.top_k": "directed",
    "plots.words": "n distinctive topics",
    "plots.prevalence": "by topics",
    "Fit.top_words": "by",
    "Fit.tables": "top level",
    "Fit.posterior": "method",
    "Fit.intervals": "using draws max_megabytes",
    "Fit.effects": "level contrast over cluster",
    "Fit.to_arviz": "draws prior_draws",
    "Fit.predict": "links family",
    "Fit.coefficients": "response family words",
    "Fit.table Fit.cautions Fit.changes_from Fit.plot_effects": "",
}
NEW_DOCUMENTS = "links id text format encoding embeddings out"
OWN_CODE = "model potential method option"
PAGE = "title report-by no-authors"
FITTING = f"""{NEW_DOCUMENTS} {OWN_CODE} topics network directed references authors source target
    weight skip-blank language stop-words extra-stop-words phrases thesaurus keep-plurals
    keep-numbers keep-markup min-df max-df max-features token-pattern vocabulary alpha eta
    link-weight balance lam link rho response family prevalence content time periods max-iter
    batch-size restarts neighbours init seed device"""
FLAGS = {
    "fit": f"{FITTING} {PAGE} checkpoint",
    "transform": f"{NEW_DOCUMENTS} {OWN_CODE}",
    "suggest-links": f"{NEW_DOCUMENTS} {OWN_CODE} top using for",
    "predict": f"{NEW_DOCUMENTS} {OWN_CODE} using response family",
    "effects": f"{OWN_CODE} out level contrast over cluster max-steps plot",
    "report": f"{PAGE} names out",
    "choose-topics": f"{FITTING} candidates runs",
    "hierarchy": f"{FITTING} candidates levels",
    "compare": f"{FITTING} models potentials",
    "demo": f"{PAGE} topics seed out",
}
ATTRIBUTES = """doc_topics topic_words theta beta prevalence converged interrupted history options
    method seed values guide problem estimate.reason estimate.arrays net.counts net.ids net.links
    net.link_sets net.networks net.vocabulary net.metadata net.notes net.columns net.directed
    topic_names topics"""


@pytest.mark.parametrize(("names", "arguments"), [*SHOWN_IN_0_1.items(), *SHOWN_IN_0_2.items()])
def test_the_name_takes_what_it_took(names, arguments):
    for name in names.split():
        found = resolve_name(f"ppl_topics{'.' if ':' in name else ':'}{name}")
        assert callable(found)
        if arguments:
            inspect.signature(found).bind_partial(**dict.fromkeys(arguments.split()))


def test_a_fit_has_what_it_had():
    fit = pt.fit(pt.models.itopic, pt.simulation.planted(documents=20, topics=2).net, topics=2)
    assert all(attrgetter(name)(fit) is not None for name in ATTRIBUTES.split())
    assert all(hasattr(fit.net, name) for name in ("authors", "citations", "titles", "references"))
    assert pt.PLAIN_WORDS["language"] == "english"


@pytest.mark.parametrize("command", FLAGS)
def test_the_command_has_the_flags_it_had(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    assert set(FLAGS[command].split()) <= set(re.findall(r"--([\w-]+)", capsys.readouterr().out))
