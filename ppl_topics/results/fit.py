"""`Fit`: what `pt.fit` returns."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from html import escape
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyro
import torch

from ppl_topics._terminal import printable
from ppl_topics.errors import InputError, name_of
from ppl_topics.inference.guides import WithParams
from ppl_topics.inference.tracing import AtParams, SkipLinks, is_scored
from ppl_topics.report import cautions, tables
from ppl_topics.report.cautions import Caution
from ppl_topics.results import corrections, exports, transform
from ppl_topics.results.describing import headline, run_cautions, settings, summary_of
from ppl_topics.results.rankings import by_document, top_documents
from ppl_topics.results.state import FittedState, Unsaved
from ppl_topics.results.storage import findings, fits

if TYPE_CHECKING:
    from ppl_topics.results.modes import Modes

_MOST_TOPICS_SHOWN = 50


def _topics(fit: FittedState, most: int) -> list[tuple[int, float, str, str]]:
    """Number, share, the user's own name if there is one, and words."""
    summary = summary_of(fit)
    words, shares, names = summary.words, summary.shares, summary.own_names
    shown = range(min(fit.topics, most))
    labels = {k: f"{name}: " for k, name in names.items()}
    labels |= {k: f"(set aside) {labels.get(k, '')}" for k in summary.set_aside or ()}
    return [(k, shares[k], labels.get(k, ""), ", ".join(words[k])) for k in shown]


def as_text(
    fit: FittedState, most: int = _MOST_TOPICS_SHOWN, cautions: Sequence[Caution] | None = None
) -> str:
    lines = [headline(fit), settings(fit)]
    lines += [
        f"{k:>3} {share:>6.1%}  {name}{words}" for k, share, name, words in _topics(fit, most)
    ]
    if fit.topics > most:
        lines.append(f"and {fit.topics - most} more topics")
    lines += map(str, run_cautions(fit) if cautions is None else cautions)
    # A word from a user's tokeniser could hold a terminal's control characters.
    return "\n".join(printable(line, "?") for line in lines)


def as_html(fit: FittedState) -> str:
    topics = _topics(fit, _MOST_TOPICS_SHOWN)
    widest = max(share for _, share, *_ in topics)
    left = 'style="text-align:left;white-space:nowrap"'
    rows = "".join(
        f"<tr><th>{topic}</th><td {left}>"
        f'<span style="display:inline-block;height:.7em;width:{4 * share / widest:.2f}em;'
        f'background:#4c78a8"></span> {share:.1%}</td>'
        f'<td style="text-align:left"><b>{escape(name)}</b>{escape(words)}</td></tr>'
        for topic, share, name, words in topics
    )
    more = fit.topics - len(topics)
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(headline(fit))}</b><br>'
        f"{escape(settings(fit))}</p><table><thead><tr><th>topic</th><th {left}>share</th>"
        f"<th {left}>top words</th></tr></thead><tbody>{rows}</tbody></table>"
        + (f"<p>and {more} more topics</p>" if more else "")
        + "".join(f"<p>{escape(str(caution))}</p>" for caution in run_cautions(fit))
        + "</div>"
    )


class Fit(FittedState):
    """A fitted model, as `pt.fit` and `pt.load` return it.

    Print it to see its topics. Everything that it gives, from top words to effects, is about
    those same topics, which are numbered from 0. Slow results are worked out when you first ask
    for them, and are then kept.

    Attributes
    ----------
    theta : ndarray
        Each document's topic shares, [documents, topics]. `doc_topics` adds the labels.
    beta : ndarray
        Each topic's word probabilities, [topics, words]. `topic_words` adds the labels.
    method : Method
        The method that was used, with its settings.
    estimate : Estimate
        What the method returned: its point, why it stopped, and any draws.
    problem : Problem
        The model, bound to its data and settings.
    seed : int
        The seed of the fit, and of everything random that is worked out from it.

    Examples
    --------
    >>> fit = pt.fit(pt.models.itopic, net, topics=3)
    >>> fit.converged, fit.doc_topics.shape
    (True, (60, 3))
    """

    @property
    def history(self) -> pd.Series:
        """The objective at the start and after each step, as a Series.

        Examples
        --------
        >>> bool(fit.history.iloc[-1] > fit.history.iloc[0])
        True
        """
        return pd.Series(self.estimate.history, name="objective", dtype=float).rename_axis("step")

    @cached_property
    def doc_topics(self) -> pd.DataFrame:
        """A row for each document, by id, and a column for each topic. Rows sum to 1.

        Examples
        --------
        >>> fit.doc_topics.loc[["p0", "p1"]].shape
        (2, 3)
        """
        return by_document(self.theta, self.net.ids)

    @cached_property
    def topic_words(self) -> pd.DataFrame:
        """A row for each topic, and a column for each word. Rows sum to 1.

        Examples
        --------
        >>> bool(fit.topic_words["comet"].idxmax() == fit.doc_topics.loc["p0"].idxmax())
        True
        """
        topics = pd.RangeIndex(self.topics, name="topic")
        return pd.DataFrame(self.beta, topics, self.net.vocabulary.rename("word"), copy=True)

    @property
    def topic_names(self) -> pd.Series:
        """By topic number: its top words, until you assign your own. A saved fit keeps them.

        Assign a dict, a list, or a table or file with the columns topic and name. Topics that it
        leaves out keep their names, and a blank name brings back the automatic one.

        Examples
        --------
        >>> fit.topic_names = {0: "Baking"}
        >>> fit.topic_names[0]
        'Baking'
        """
        return summary_of(self).topic_names

    @topic_names.setter
    def topic_names(self, names: Any) -> None:
        summary_of(self).rename(names)

    @property
    def topics_set_aside(self) -> list[int]:
        """Assign the numbers of topics to leave out of the review's tables, figures and page.

        They stay in the model, so the other topics' shares do not change.

        Examples
        --------
        >>> fit.topics_set_aside = [2]
        >>> fit.tables()["topics"]["set_aside"].tolist()
        [False, False, True]
        """
        return list(summary_of(self).set_aside or ())

    @topics_set_aside.setter
    def topics_set_aside(self, topics: Any) -> None:
        summary_of(self).put_aside(topics)

    def merge_topics(self, topics: Sequence[int], **options: Any) -> "Fit":
        """Fit the model again, starting from this fit with some topics as one.

        Parameters
        ----------
        topics : sequence of int
            The topics to merge. The result has the lowest of their numbers. Later topics move
            down to fill the gaps, with their names, seed words and priors.
        **options
            Model options to replace, such as one of your own that has an entry for each topic.

        Returns
        -------
        Fit
            A new fit. This one is unchanged.

        Examples
        --------
        >>> fit.merge_topics([0, 2]).topics
        2
        """
        return corrections.merged(self, topics, options)

    def split_topic(self, topic: int, **options: Any) -> "Fit":
        """Fit the model again, starting from this fit with one topic's documents in two clusters.

        Parameters
        ----------
        topic : int
            The topic to split. Its larger half keeps the number, and the smaller comes last.
        **options
            Model options to replace, as in `merge_topics`.

        Returns
        -------
        Fit
            A new fit, with one more topic. This one is unchanged.

        Examples
        --------
        >>> fit.split_topic(0).topics
        4
        """
        return corrections.split(self, topic, options)

    def tables(self, top: int = 10, *, level: float = 0.95) -> dict[str, pd.DataFrame]:
        """The tables of a review, as `ppl-topics fit` writes them.

        The first call refits the model on halves of the documents, which takes about as long as
        ten fits. That gives each topic's reproducibility and the intervals of its trend.

        Parameters
        ----------
        top : int
            How many documents, authors and sources to list for each topic.
        level : float
            The level of the trends' intervals.

        Returns
        -------
        dict of DataFrame
            By name: `topics`, `top_documents`, `top_authors`, `top_sources`, `trends`,
            `trends_pooled`, `topic_links` and `leading_topics`. A table is left out if the
            network lacks the column or the links that it needs.

        Examples
        --------
        >>> topics = fit.tables()["topics"]
        >>> topics[["name", "share", "reproducibility", "trend"]].shape
        (3, 4)
        """
        summary = summary_of(self)
        return tables.tables(summary, cautions.cautions(summary, run_cautions(self)), top, level)

    def cautions(self) -> list[str]:
        """Check the fit as the report does, such as for topics that do not recur in refits.

        Returns
        -------
        list of str
            Each finding, with what to do about it. It is empty if nothing was found.

        Examples
        --------
        >>> too_many = pt.fit(pt.models.lda, net.subset(slice(12)), topics=5)
        >>> len(too_many.cautions()) > 0
        True
        """
        return list(map(str, cautions.cautions(summary_of(self), run_cautions(self))))

    def changes_from(self, earlier: "Fit") -> pd.DataFrame:
        """Compare each topic with the one of the same number in an earlier fit.

        Parameters
        ----------
        earlier : Fit
            The fit that this one had as its `init`, so that their topics correspond.

        Returns
        -------
        DataFrame
            A row for each topic: whether it `changed` much, the `change` in words, its share
            before and now, the share of its documents that it kept, and its new and lost words.

        Examples
        --------
        >>> later = pt.fit(pt.models.itopic, net, topics=3, init=fit)
        >>> later.changes_from(fit)["changed"].tolist()
        [False, False, False]
        """
        if not isinstance(earlier, Fit):
            raise InputError(f"Expected the earlier Fit, not {name_of(earlier)}.")
        return tables.changes(summary_of(self), summary_of(earlier))

    def top_documents(self, n: int = 5) -> pd.DataFrame:
        """The documents with the largest share of each topic.

        Parameters
        ----------
        n : int
            How many for each topic.

        Returns
        -------
        DataFrame
            The columns are `topic`, `id` and `share`, then `title` if the documents have one,
            and `name` if you have named any topic.

        Examples
        --------
        >>> fit.top_documents(2).columns.tolist()
        ['topic', 'id', 'share', 'title']
        """
        table = top_documents(self.net, self.theta, n)
        return self._with_own_names(table, table["topic"])

    def _with_own_names(self, table: pd.DataFrame, topics: Any) -> pd.DataFrame:
        summary = summary_of(self)
        if summary.own_names:
            names = np.array(summary.names, object)[topics]
            table.insert(table.shape[1], "name", names, allow_duplicates=True)
        return table

    def log_joint(self) -> pd.Series:
        """Split the log joint density at the fitted values into its terms.

        Returns
        -------
        Series
            The log density of each site and factor of the model, by name.

        Examples
        --------
        >>> sorted(fit.log_joint().index)
        ['beta', 'links', 'theta', 'words']
        """
        with self.opened() as problem:
            shares = problem.shares(self.estimate.point)
        return pd.Series(shares, name="log density").rename_axis("site")

    @property
    def values(self) -> dict[str, torch.Tensor]:
        """The fitted value of every latent site, deterministic site and `pyro.param`, by name.

        Examples
        --------
        >>> fit.values["beta"].shape
        torch.Size([3, 30])
        """
        point, others = self.estimate.point, {}
        if point.params or not isinstance(self.problem.model, Unsaved):
            others = self.memo("values", self._derived_values)
        return {name: value.detach().clone() for name, value in (others | point.latents).items()}

    def _derived_values(self) -> dict[str, torch.Tensor]:
        with self.opened() as problem, SkipLinks(), torch.no_grad():
            sites = problem.replay(self.estimate.point).sites
            derived = {name: site["value"] for name, site in sites.items() if not is_scored(site)}
            return {
                n: x.clone() for n, x in (derived | dict(pyro.get_param_store().items())).items()
            }

    @cached_property
    def model(self) -> Callable[..., Any]:
        """Exactly what was fitted, as a Pyro model for stock `SVI` or `MCMC`. It takes no data.

        Its `pyro.param` sites are held at their fitted values, apart from the parameter store.

        Examples
        --------
        >>> "theta" in pyro.poutine.trace(fit.model).get_trace()
        True
        """
        with self.opened():
            params = {name: x.detach().clone() for name, x in pyro.get_param_store().items()}
        return AtParams(params, self.problem.dtype)(self.problem)

    @cached_property
    def guide(self) -> Callable[..., Any]:
        """A Pyro guide at the fitted values, for `SVI`, `Predictive` or an ELBO.

        Examples
        --------
        >>> loss = pyro.infer.Trace_ELBO().loss(fit.model, fit.guide)
        >>> bool(np.isfinite(loss))
        True
        """
        with self.opened() as problem:
            guide = self.method.guide(problem, self.estimate)
            return (
                WithParams(guide, problem.structure.module_params)
                if self.estimate.point.params
                else guide
            )

    def transform(self, new: Any, links: Any = None, **options: Any) -> pd.DataFrame:
        """Find the topic shares of new documents. The topics and fitted documents stay as they are.

        Parameters
        ----------
        new : str, list, dict, DataFrame, path, array or DocumentNetwork
            A text, texts (in a dict or Series, by id), a table or file like the fitted one, or
            counts of the fitted words. Words that the fit has not seen are ignored.
        links : optional
            Links in any form that `read_network` takes, between new ids and new or fitted ones.
            By default, a table's references to fitted documents are used.
        **options
            The new documents' rows of any model option that has a row for each document, and
            their `embeddings` if the fit had an array of them.

        Returns
        -------
        DataFrame
            A row for each new document, by id, and a column for each topic. Rows sum to 1.

        Examples
        --------
        >>> shares = fit.transform({"new": "a comet and its orbit"}, links=[("new", "p0")])
        >>> bool(shares.loc["new"].idxmax() == fit.doc_topics.loc["p0"].idxmax())
        True
        """
        return transform.transform(self, new, links, options)

    def predict(
        self,
        new: Any,
        links: Any = None,
        *,
        response: Any = None,
        family: str | None = None,
        using: str = "combined",
        **options: Any,
    ) -> pd.Series | pd.DataFrame:
        """Predict a response, such as a rating or a label, for new documents.

        The new documents' own responses are never read.

        Parameters
        ----------
        new, links, **options
            As in `transform`.
        response : str, optional
            Which response. It is needed unless the model observes exactly one. A column that
            the model did not observe is regressed on the fitted topic shares.
        family : {"gaussian", "binary", "categorical", "count"}, optional
            The kind of response. By default it follows from the column's values.
        using : {"combined", "topics"}
            "topics" gives the model's own expectation. For a `blocks.response`, as in `slda`,
            "combined" adds what single words say beyond that, if cross-validation favours it.

        Returns
        -------
        Series or DataFrame
            The expected response, by id. A binary response gives the probability of its later
            label, and a categorical one a column of probabilities for each label.

        Examples
        --------
        >>> fit.predict(["bread with butter"], response="venue").idxmax(axis=1).tolist()
        ['Cookery']
        """
        from ppl_topics.results.responses import predict

        return predict(self, new, links, response, family, using, options)

    def coefficients(
        self, response: Any = None, *, family: str | None = None, words: int = 5
    ) -> pd.DataFrame:
        """What each topic adds to a response.

        Parameters
        ----------
        response, family
            As in `predict`.
        words : int
            How many top words to show for each topic.

        Returns
        -------
        DataFrame
            A row for each topic, with the largest `coefficient` first. That is in the response's
            own units, in log odds, or in log counts. `expected` is the response of a document
            wholly about the topic. A categorical response has a column for each label instead.

        Examples
        --------
        >>> fit.coefficients("cited_by", family="count").columns.tolist()
        ['coefficient', 'expected', 'words']
        """
        from ppl_topics.results.responses import coefficients

        table = coefficients(self, response, family, words)
        return self._with_own_names(table, table.index)

    def plot_coefficients(self, response: Any = None, *, ax: Any = None, **options: Any) -> Any:
        """Draw the topics in the order of their `coefficients`.

        Parameters
        ----------
        response : str, optional
            As in `predict`.
        ax : matplotlib Axes, optional
            Where to draw. By default, a new figure.
        **options
            Passed to `coefficients`.

        Returns
        -------
        matplotlib Axes

        Examples
        --------
        >>> ax = fit.plot_coefficients("cited_by")
        """
        from ppl_topics.results import figures

        table = self.coefficients(response, **options)
        if summary_of(self).own_names:  # the last column labels the rows, in place of the words
            table = table.iloc[:, np.r_[: table.shape[1] - 2, -1]]
            table.columns = [*table.columns[:-1], "words"]
        return figures.plot_coefficients(table, ax)

    def to_networkx(self) -> Any:
        """The network as a NetworkX graph, with the topics and all the metadata on its nodes.

        Returns
        -------
        networkx.Graph or networkx.DiGraph
            Each node has its largest `topic`, that `topic_name`, and its shares as `topic_0`,
            `topic_1` and so on.

        Examples
        --------
        >>> fit.to_networkx().nodes["p0"]["venue"]
        'Astronomy'
        """
        return exports.to_networkx(self)

    def to_gexf(self, path: str | PathLike[str]) -> None:
        """Write `to_networkx()` as a file for Gephi, with titles as labels and the topics' colours.

        Parameters
        ----------
        path : str or path
            The file to write.

        Examples
        --------
        >>> fit.to_gexf("network.gexf")
        """
        exports.to_gexf(self, path)

    def to_pyldavis(self, **options: Any) -> Any:
        """Prepare the fit for pyLDAvis, which must be installed. Topics keep their numbers.

        Parameters
        ----------
        **options
            Passed to `pyLDAvis.prepare`.

        Returns
        -------
        pyLDAvis.PreparedData
            What `pyLDAvis.display` and `pyLDAvis.save_html` take.

        Examples
        --------
        >>> import pyLDAvis  # doctest: +SKIP
        >>> pyLDAvis.save_html(fit.to_pyldavis(), "ldavis.html")  # doctest: +SKIP
        """
        return exports.to_pyldavis(self, **options)

    def suggest_links(
        self,
        new: Any = None,
        top: int = 20,
        *,
        using: str = "combined",
        links: Any = None,
        sources: Any = None,
        explain: bool = True,
        **options: Any,
    ) -> pd.DataFrame:
        """Find the fitted documents that each new one is likeliest to link to.

        Parameters
        ----------
        new : optional
            New documents, as in `transform`. Without any, the suggestions are links that are
            missing among the fitted documents.
        top : int
            How many suggestions for each document.
        using : {"combined", "topics"}
            "combined" weighs topics, popularity, shared words and the graph. "topics" is the
            model's own probability of a link or, if it has none, a regression on its topics.
        links, **options
            As in `transform`.
        sources : list of str, optional
            Without `new`, the fitted documents to make suggestions for. By default, all.
        explain : bool
            Whether to add the topics and words that each pair shares.

        Returns
        -------
        DataFrame
            A row for each suggestion, each source's best first: `source`, `target` and `score`,
            with the titles if there are any.

        Examples
        --------
        >>> found = fit.suggest_links("the orbit of a comet", top=3)
        >>> net.metadata.loc[found["target"], "venue"].tolist()
        ['Astronomy', 'Astronomy', 'Astronomy']
        """
        from ppl_topics.results.prediction import suggesting

        table = suggesting.suggest_links(self, new, top, using, links, sources, explain, options)
        if explain and (summary := summary_of(self)).own_names:
            names, pairs = summary.names, table["topics"].unique()
            spelled = ["; ".join(names[int(k)] for k in pair.split(",") if k) for pair in pairs]
            table["topic_names"] = table["topics"].map(dict(zip(pairs, spelled, strict=True)))
        return table

    def score_links(self, sources: Any, targets: Any, *, using: str = "combined") -> np.ndarray:
        """Score how likely some pairs of fitted documents are to be linked.

        Parameters
        ----------
        sources, targets : str or list of str
            The ids at the two ends of each pair. A single id is paired with every one of the
            others.
        using : {"combined", "topics"}
            As in `suggest_links`.

        Returns
        -------
        ndarray
            A score from 0 to 1 for each pair.

        Examples
        --------
        >>> same_subject, other_subject = fit.score_links("p0", ["p3", "p1"])
        >>> bool(same_subject > other_subject)
        True
        """
        from ppl_topics.results.prediction import suggesting

        return suggesting.score_links(self, sources, targets, using)

    def suggest_words(
        self, linked_ids: Any, top: int = 20, *, using: str = "combined"
    ) -> pd.DataFrame:
        """Predict the words of a document from what it links to.

        Parameters
        ----------
        linked_ids : list of str
            The fitted documents that it links to.
        top : int
            How many words to give.
        using : {"combined", "topics"}
            "topics" uses only the topics of those documents, and "combined" their words too.

        Returns
        -------
        DataFrame
            The columns `word` and `score`, with the likeliest word first.

        Examples
        --------
        >>> fit.suggest_words(["p0", "p3"], top=5).shape
        (5, 2)
        """
        from ppl_topics.results.prediction import suggesting

        return suggesting.suggest_words(self, linked_ids, top, using)

    def link_strength(
        self,
        potential: Any = None,
        level: float = 0.9,
        *,
        by_topic: bool = False,
        possible: Any = None,
    ) -> pd.DataFrame:
        """Measure how strongly the links follow the topics.

        The strength is the `s` in::

            P(i links to j) ∝ popularity_j · exp(s · potential(θ_i, θ_j))

        Here θ is drawn from the words alone, so the links cannot vouch for themselves. A
        strength of 0 means that links ignore the topics.

        Parameters
        ----------
        potential : callable, optional
            What makes two documents alike. By default, the inner product of their shares.
        level : float
            The level of the interval.
        by_topic : bool
            Whether to give each topic a strength of its own.
        possible : optional
            Which pairs could have been linked, as in `blocks.link_choice`. By default, the
            model's own rule.

        Returns
        -------
        DataFrame
            A row for each network, or each topic of each: `estimate`, `lower` and `upper`. With
            the default potential, `times_likelier` compares a link between two documents that
            have the same leading topic with one between documents that do not.

        Examples
        --------
        >>> bool(fit.link_strength().loc["links", "lower"] > 0)
        True
        """
        from ppl_topics.results.link_strength import link_strength

        return link_strength(self, potential, level, by_topic, possible)

    def simulate_links(self, seed: int = 0) -> Any:
        """Draw the target of each link again, for a model that uses `blocks.link_choice`.

        Parameters
        ----------
        seed : int
            The seed of the draw.

        Returns
        -------
        DocumentNetwork
            The same documents, with the simulated links.

        Examples
        --------
        >>> choosing = pt.fit(pt.models.link_choice, net, topics=3)
        >>> len(choosing.simulate_links())
        60
        """
        from ppl_topics.results.prediction.link_rates import simulate_links

        return simulate_links(self, seed)

    def check_links(self, draws: int = 20, level: float = 0.9, seed: int = 0) -> pd.DataFrame:
        """Compare the network with ones simulated from the fit, to see what the model misses.

        The model must use `blocks.link_choice`.

        Parameters
        ----------
        draws : int
            How many networks to simulate.
        level : float
            The share of them that `lower` and `upper` span.
        seed : int
            The seed of the draws.

        Returns
        -------
        DataFrame
            A row for each network and statistic (of degrees, homophily and triangles): its
            `observed` value, and its `mean`, `lower` and `upper` in the simulations.

        Examples
        --------
        >>> choosing = pt.fit(pt.models.link_choice, net, topics=3)
        >>> choosing.check_links(draws=3).columns.tolist()
        ['observed', 'mean', 'lower', 'upper']
        """
        from ppl_topics.results.prediction.link_rates import check_links

        return check_links(self, draws, level, seed)

    def posterior(self, method: Any = None) -> "Fit":
        """Sample the model's posterior, starting from this fit.

        The result is a fit of its own, with its own words, names and tables. Priors, link weights
        and burstiness that you left unset take the values for a posterior, which its `options`
        show. It is kept, and `intervals`, `modes` and `to_arviz` then use it.

        Parameters
        ----------
        method : {"langevin", "nuts"}, Langevin or NUTS, optional
            The sampler. By default the latest posterior is returned, or `Langevin()` is run if
            there is none. Other settings than the last run it again.

        Returns
        -------
        Fit
            A fit that holds draws, whose tables are posterior means. A fit by a sampler is its
            own posterior.

        Examples
        --------
        >>> short = pt.inference.Langevin(chains=1, draws=10, warmup=50, max_steps=0)
        >>> fit.posterior(short).estimate.draws["theta"].shape  # chains, draws, documents, topics
        torch.Size([1, 10, 60, 3])
        """
        from ppl_topics.results.posterior import posterior_of

        return posterior_of(self, method)

    def modes(self) -> "Modes[Fit]":
        """Tell apart the modes that the chains of `posterior()` have settled in, and weigh them.

        Returns
        -------
        Modes
            Its `table` has each mode's chains, held-out score and weight. `words` and
            `documents` list what the modes dispute, `fits` has each mode as a fit, and `stacked`
            is one posterior that draws on them all by their weights.

        Examples
        --------
        >>> short = pt.inference.Langevin(chains=1, draws=10, warmup=50, max_steps=0)
        >>> found = fit.posterior(short).modes()  # one chain has one mode, and so no dispute
        >>> found.table["weight"].tolist(), len(found.words), len(found.documents)
        ([1.0], 0, 0)
        """
        from ppl_topics.results.modes import modes

        return modes(self)

    def intervals(
        self,
        site: str = "theta",
        level: float = 0.9,
        *,
        using: str = "sampler",
        draws: int | None = None,
        max_megabytes: float = 1000,
    ) -> pd.DataFrame:
        """Intervals for the topics' shares of the corpus, or for the entries of any site.

        `intervals("prevalence")` of a fit without draws is about that fit's own topics. It comes
        from refits, and counts both which documents were drawn and which topics were found. Every
        other interval is an equal-tailed credible one, about the topics of `posterior()`.

        Parameters
        ----------
        site : str
            "prevalence", "theta", "beta", or any latent or deterministic site of the model.
        level : float
            The level of the intervals.
        using : {"sampler", "guide"}
            "sampler" takes the draws of `posterior()`, and runs it if need be. "guide" draws
            from a fit by `vb` or `svi`, which is quick and much too narrow.
        draws : int, optional
            How many to take from each chain. By default all, or 1,000 from a guide.
        max_megabytes : float
            The most memory for the draws. They are thinned to stay within it.

        Returns
        -------
        DataFrame
            A row for each entry: `mean`, `sd`, `lower` and `upper`, a sampler's `r_hat`, and the
            topic's `name` where the row is about one. Bounds are left empty, with a warning,
            where chains are still moving, and span all the modes where chains are in several.

        Examples
        --------
        >>> shares = fit.intervals("prevalence")
        >>> bool(fit.prevalence.between(shares["lower"], shares["upper"]).all())
        True
        """
        from ppl_topics.results.effects import prevalence_intervals
        from ppl_topics.results.posterior import intervals

        if (site, using) == ("prevalence", "sampler") and not self.estimate.draws:
            return prevalence_intervals(self, level)
        return intervals(self, site, level, using, draws, max_megabytes)

    def effects(
        self,
        formula: str,
        level: float = 0.9,
        *,
        contrast: tuple[str, Any, Any] | None = None,
        over: str | None = None,
        cluster: str | None = "links",
    ) -> pd.DataFrame:
        """Regress each topic's share of a document on columns of the metadata.

        The intervals count which documents were drawn, that linked ones may depend on each other,
        and the doubt about the topics: from refits or, for a posterior, from its draws.

        Parameters
        ----------
        formula : str
            The columns, as in "year + venue" or, for a curve, "s(year) + venue".
        level : float
            The level of the intervals. There is no correction for their number.
        contrast : (str, value, value), optional
            A column and two of its values. The result is then the share at the first less that
            at the second, averaged over the documents' other columns.
        over : str, optional
            A column of the formula. The result is then the expected share at each of its
            values, averaged likewise.
        cluster : str or None
            Which documents may depend on each other: those in one closed community of the
            "links", those with the same value in this column, or none.

        Returns
        -------
        DataFrame
            A row for each topic and term: `topic`, `term`, `estimate`, `lower`, `upper` and
            `name`. An estimate of 0.01 for `year` is one percentage point a year. With `over`,
            that column's values take the place of `term`.

        Examples
        --------
        >>> fit.effects("year + venue")["term"].unique().tolist()
        ['Intercept', 'year', 'venue[T.Botany]', 'venue[T.Cookery]']
        >>> gap = fit.effects("venue", contrast=("venue", "Botany", "Cookery"))
        >>> sorted(gap["estimate"].round().astype(int))
        [-1, 0, 1]
        """
        from ppl_topics.results.effects import effects

        return effects(self, formula, level, contrast, over, cluster)

    def plot_effects(self, formula: str, level: float = 0.9, **options: Any) -> Any:
        """Draw `effects` with their intervals: a panel for each term, or a curve for each topic.

        Parameters
        ----------
        formula, level
            As in `effects`.
        **options
            `contrast`, `over` or `cluster`, as in `effects`.

        Returns
        -------
        matplotlib Figure

        Examples
        --------
        >>> figure = fit.plot_effects("year + venue", over="year")
        """
        from ppl_topics.results.figures import plot_effects

        table = self.effects(formula, level, **options)
        return plot_effects(table, self.topic_names, options.get("over") is not None)

    def to_arviz(
        self,
        draws: int | None = None,
        *,
        sites: Any = None,
        prior_draws: int = 25,
        max_megabytes: float = 1000,
    ) -> Any:
        """Export the prior, the posterior and their predictions for ArviZ.

        Under `vb` and `svi` the posterior is the guide, as one chain for each restart. Otherwise
        it is that of `posterior()`. Topics have the same numbers in every chain.

        Parameters
        ----------
        draws : int, optional
            How many for each chain. By default all that a sampler kept, or 100 from a guide.
        sites : str or list of str, optional
            The sites to keep in the prior and posterior groups. By default, all.
        prior_draws : int
            How many to draw from the prior, with its link factors. 0 leaves the prior out.
        max_megabytes : float
            The most memory for the result. Draws are thinned to stay within it, and whole count
            matrices are left out if they would take over a quarter.

        Returns
        -------
        arviz.InferenceData or xarray.DataTree
            The first under ArviZ 0.23, and the second under 1.x.

        Examples
        --------
        >>> short = pt.inference.Langevin(chains=1, draws=10, warmup=50, max_steps=0)
        >>> fit.posterior(short).to_arviz(prior_draws=0).posterior["theta"].dims
        ('chain', 'draw', 'document', 'topic')
        """
        from ppl_topics.results.arviz import to_arviz

        return to_arviz(self, draws, sites, prior_draws, max_megabytes)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fit to one file, which `pt.load` opens.

        The file holds the data, the numbers, your names and any refits that have been run, but no
        code. So a fit with code of your own runs its refits first. To keep the draws of
        `posterior()`, save that fit too.

        Parameters
        ----------
        path : str or path
            The file, or a folder to put `fit.npz` in. A failed write leaves an earlier file whole.

        Examples
        --------
        >>> fit.save("fit.npz")
        >>> pt.load("fit.npz").doc_topics.equals(fit.doc_topics)
        True
        """
        if fits.has_own_code(self) and not self.interrupted:
            _ = summary_of(self).refits
        fits.save(self, path, partial(findings.encode, summary_of(self), None))

    def __repr__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str:
        return as_html(self)
