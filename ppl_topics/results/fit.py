"""`Fit`: what `pt.fit` returns."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from html import escape
from os import PathLike
from typing import Any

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
from ppl_topics.results.rankings import by_document
from ppl_topics.results.state import FittedState, Unsaved
from ppl_topics.results.storage import findings, fits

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
    """A fitted model. Each call here is a front for a function of the plain `FittedState`."""

    @property
    def history(self) -> pd.Series:
        """The objective at the start and after each step."""
        return pd.Series(self.estimate.history, name="objective", dtype=float).rename_axis("step")

    @cached_property
    def doc_topics(self) -> pd.DataFrame:
        """A row for each document, by id, and a column for each topic. Rows sum to 1."""
        return by_document(self.theta, self.net.ids)

    @cached_property
    def topic_words(self) -> pd.DataFrame:
        """A row for each topic, and a column for each word. Rows sum to 1."""
        topics = pd.RangeIndex(self.topics, name="topic")
        return pd.DataFrame(self.beta, topics, self.net.vocabulary.rename("word"), copy=True)

    @property
    def topic_names(self) -> pd.Series:
        """By topic number: its top words, until you assign your own. A saved fit keeps them.

        Assign a dict, a list, or a table or file with the columns topic and name. Topics that it
        leaves out keep their names, and a blank name brings back the automatic one.
        """
        return summary_of(self).topic_names

    @topic_names.setter
    def topic_names(self, names: Any) -> None:
        summary_of(self).rename(names)

    @property
    def topics_set_aside(self) -> list[int]:
        """Assign the numbers of topics to leave out of the review's tables, figures and page.

        They stay in the model, so the other topics' shares do not change.
        """
        return list(summary_of(self).set_aside or ())

    @topics_set_aside.setter
    def topics_set_aside(self, topics: Any) -> None:
        summary_of(self).put_aside(topics)

    def merge_topics(self, topics: Sequence[int], **options: Any) -> "Fit":
        """A new fit, started from this one with these topics as one. It has their lowest number.

        Later topics move down to fill the gaps, with their names, seed words and priors.
        `options` replace model options, as for one of your own that cannot be renumbered.
        """
        return corrections.merged(self, topics, options)

    def split_topic(self, topic: int, **options: Any) -> "Fit":
        """A new fit, started from this one with the topic's documents in two clusters.

        The larger keeps the number, and the smaller is the last topic. `options` are as in
        `merge_topics`.
        """
        return corrections.split(self, topic, options)

    def tables(self, top: int = 10, *, level: float = 0.95) -> dict[str, pd.DataFrame]:
        """The tables of a review, by name, as `ppl-topics fit` writes them.

        They are topics, top_documents, top_authors, top_sources, trends, topic_links and
        leading_topics; one that needs a column or links is left out without them. `top` is the
        length of each topic's lists, and `level` that of the trends' intervals.
        """
        summary = summary_of(self)
        return tables.tables(summary, cautions.cautions(summary, run_cautions(self)), top, level)

    def cautions(self) -> list[str]:
        """What the report's checks find wrong with the fit, each with a next step."""
        return list(map(str, cautions.cautions(summary_of(self), run_cautions(self))))

    def changes_from(self, earlier: "Fit") -> pd.DataFrame:
        """How each topic differs from that of the fit which this one had as its `init`."""
        if not isinstance(earlier, Fit):
            raise InputError(f"Expected the earlier Fit, not {name_of(earlier)}.")
        return tables.changes(summary_of(self), summary_of(earlier))

    def top_documents(self, n: int = 5) -> pd.DataFrame:
        """Each topic's `n` purest documents: topic, id, share, and title if there is one."""
        table = super().top_documents(n)
        return self._with_own_names(table, table["topic"])

    def _with_own_names(self, table: pd.DataFrame, topics: Any) -> pd.DataFrame:
        summary = summary_of(self)
        if summary.own_names:
            names = np.array(summary.names, object)[topics]
            table.insert(table.shape[1], "name", names, allow_duplicates=True)
        return table

    def log_joint(self) -> pd.Series:
        """Each site's and factor's share of the log joint density, at the fitted values."""
        with self.opened() as problem:
            shares = problem.shares(self.estimate.point)
        return pd.Series(shares, name="log density").rename_axis("site")

    @property
    def values(self) -> dict[str, torch.Tensor]:
        """The fitted value of every latent site, deterministic site and `pyro.param`, by name."""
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
        """
        with self.opened():
            params = {name: x.detach().clone() for name, x in pyro.get_param_store().items()}
        return AtParams(params, self.problem.dtype)(self.problem)

    @cached_property
    def guide(self) -> Callable[..., Any]:
        """A Pyro guide at the fitted values, for `SVI`, `Predictive` or an ELBO."""
        with self.opened() as problem:
            guide = self.method.guide(problem, self.estimate)
            return (
                WithParams(guide, problem.structure.module_params)
                if self.estimate.point.params
                else guide
            )

    def transform(self, new: Any, links: Any = None, **options: Any) -> pd.DataFrame:
        """Topic proportions of new documents: texts, a table, a path or a network.

        Words are matched by spelling. `links` may name new and fitted ids; fitted documents and
        the topics stay as they are. `options` gives per-document model options for the new rows.
        Without `links`, a table's references to fitted documents are used.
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
        """The expected response of new documents, by id. Their own responses are never read.

        A binary response gives the probability of its later label, and a categorical one a column
        of probabilities for each label. Naming a column that the model did not observe, as
        `response`, regresses it on the fitted proportions.

        using: "topics" is the model's own expectation. For a `blocks.response`, as in `slda`,
            "combined" adds what single words say beyond that, where cross-validation favours it.
        """
        from ppl_topics.results.responses import predict

        return predict(self, new, links, response, family, using, options)

    def coefficients(
        self, response: Any = None, *, family: str | None = None, words: int = 5
    ) -> pd.DataFrame:
        """Topics by their coefficient, largest first, with their top words.

        A coefficient is in the response's own units, in log odds, or in log counts; `expected` is
        the response of a document wholly about the topic. Each category has a column of its own.
        """
        from ppl_topics.results.responses import coefficients

        table = coefficients(self, response, family, words)
        return self._with_own_names(table, table.index)

    def plot_coefficients(self, response: Any = None, *, ax: Any = None, **options: Any) -> Any:
        """Draw `coefficients(response, **options)`, and return the matplotlib axes."""
        from ppl_topics.results import figures

        table = self.coefficients(response, **options)
        if summary_of(self).own_names:  # the last column labels the rows, in place of the words
            table = table.iloc[:, np.r_[: table.shape[1] - 2, -1]]
            table.columns = [*table.columns[:-1], "words"]
        return figures.plot_coefficients(table, ax)

    def to_networkx(self) -> Any:
        """The network, with `topic` (the largest), `topic_name` and `topic_0`, ... on each node."""
        return exports.to_networkx(self)

    def to_gexf(self, path: str | PathLike[str]) -> None:
        """Write `to_networkx()` for Gephi, with titles as labels and the report's colours."""
        exports.to_gexf(self, path)

    def to_pyldavis(self, **options: Any) -> Any:
        """The data for `pyLDAvis.display` or `save_html`. `options` go to `pyLDAvis.prepare`."""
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
        """Each new document's `top` likeliest links to fitted ones: source, target and score.

        new, links, options: as in `transform`. Without `new`, the links that are missing among
            the fitted documents, from all of them or from the ids in `sources`.
        using: "combined" weighs topics, popularity, word overlap and the graph. "topics" is the
            model's own link probability or, if it has none, a regression on its topics.
        explain: whether to add the topics and words that each pair shares.
        """
        from ppl_topics.results.prediction import suggesting

        table = suggesting.suggest_links(self, new, top, using, links, sources, explain, options)
        if explain and (summary := summary_of(self)).own_names:
            names, pairs = summary.names, table["topics"].unique()
            spelled = ["; ".join(names[int(k)] for k in pair.split(",") if k) for pair in pairs]
            table["topic_names"] = table["topics"].map(dict(zip(pairs, spelled, strict=True)))
        return table

    def score_links(self, sources: Any, targets: Any, *, using: str = "combined") -> np.ndarray:
        """A score from 0 to 1 for each pair of fitted ids. A single id pairs with every other."""
        from ppl_topics.results.prediction import suggesting

        return suggesting.score_links(self, sources, targets, using)

    def suggest_words(
        self, linked_ids: Any, top: int = 20, *, using: str = "combined"
    ) -> pd.DataFrame:
        """The likeliest words of a document that links to these fitted ones: word and score."""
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
        """How strongly links follow the topics: estimate, lower and upper for each network.

        It is the s in P(i links to j) ∝ popularity_j * exp(s * potential(θ_i, θ_j)), with θ drawn
        from the words alone. The potential is the inner product unless you give one, and then
        `times_likelier` compares a link between documents with one leading topic and with two.

        by_topic: whether to give each topic its own strength.
        possible: which pairs could have been linked, as in `blocks.link_choice`; by default the
            model's own.
        """
        from ppl_topics.results.link_strength import link_strength

        return link_strength(self, potential, level, by_topic, possible)

    def simulate_links(self, seed: int = 0) -> Any:
        """The network with each link's target drawn again, by the model's `blocks.link_choice`."""
        from ppl_topics.results.prediction.link_rates import simulate_links

        return simulate_links(self, seed)

    def check_links(self, draws: int = 20, level: float = 0.9, seed: int = 0) -> pd.DataFrame:
        """Degrees, homophily and triangles as observed, and over `draws` simulated networks."""
        from ppl_topics.results.prediction.link_rates import check_links

        return check_links(self, draws, level, seed)

    def posterior(self, method: Any = None) -> "Fit":
        """A fit of its own that holds posterior draws: this one if it does, or else one sampled.

        Unset priors, link weights and burstiness become those for a posterior, which its `options`
        show. The sampler runs once; `method`, such as `Langevin(max_steps=50_000)`, runs it again.
        """
        from ppl_topics.results.posterior import posterior_of

        return posterior_of(self, method)

    def modes(self) -> Any:
        """The modes that the chains of `posterior()` have settled in.

        Its `table` has each one's held-out score and weight, `words` and `documents` what is in
        dispute, `fits` each mode as a fit, and `stacked` one posterior that weighs them all.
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
        """Equal-tailed credible intervals: mean, sd, lower, upper and r_hat for a site's entries.

        site: a latent or deterministic site, or "prevalence". For a fit without draws, that has
            confidence intervals from refits, which count the doubt about which topics are found.
        using: "sampler" takes the draws of `posterior()`. If it has not converged, it warns, and
            leaves empty what is still moving. Chains in different modes give bounds that span them
            all. "guide" gives the narrow intervals of `vb` or `svi`.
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
        """Regress each topic's share on a formula: topic, term, estimate, lower, upper, name.

        The intervals hold both the doubt about the topics and the sampling error.

        contrast: (column, one, other) gives the share at one value less that at the other.
        over: a column of the formula. It gives the expected share at each value, as a curve.
        cluster: which documents may depend on each other: those in one community of the "links",
            those with one value in a column, or None.
        """
        from ppl_topics.results.effects import effects

        return effects(self, formula, level, contrast, over, cluster)

    def plot_effects(self, formula: str, level: float = 0.9, **options: Any) -> Any:
        """Draw `effects(formula, level, **options)`, and return the matplotlib figure."""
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
        """The prior and posterior for ArviZ, with topics aligned across chains.

        Under `vb` and `svi` the posterior is the guide; otherwise it is that of `posterior()`.

        draws: for each chain; by default all that a sampler kept, or 100 from a guide.
            A guide is one chain, and `VB(restarts=n)` gives n.
        sites: the names to keep in the prior and posterior groups; by default all.
        prior_draws: 0 leaves the prior and prior predictive groups out.
        max_megabytes: the bound on the result. Draws are thinned to stay within it, and whole
            count matrices are left out if they would take more than a quarter.
        """
        from ppl_topics.results.arviz import to_arviz

        return to_arviz(self, draws, sites, prior_draws, max_megabytes)

    def save(self, path: str | PathLike[str]) -> None:
        """Write one file, all or nothing. It holds the data and the numbers, and no code.

        A fit with code of the user's own first runs its refits, which the file alone could not.
        """
        if fits.has_own_code(self) and not self.interrupted:
            _ = summary_of(self).refits
        fits.save(self, path, partial(findings.encode, summary_of(self), None))

    def __repr__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str:
        return as_html(self)
