"""Building blocks: each is one `pyro.sample` or `pyro.factor`, and raw ones work beside them.

Every block has a plate of its own, named after its site, so a model's own plates never clash.
"""

from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import pyro
from pyro.poutine.runtime import get_plates
from torch import Tensor

from ppl_topics.data import DocumentNetwork
from ppl_topics.errors import InputError, ModelError, require_amount, require_count
from ppl_topics.models import priors, responses, tensors
from ppl_topics.models.choices import MOST_SWAPPED, ChoiceTerm, Possible, default_deals
from ppl_topics.models.distributions import Factor, documents
from ppl_topics.models.encodings import Groups, groups, periods
from ppl_topics.models.entities import (
    authors,
    graph,
    link_targets,
    row_topics,
    terms,
    word_graph,
    word_vectors,
)
from ppl_topics.models.formulas import design
from ppl_topics.models.likelihoods import (
    BurstyWords,
    WordCounts,
    WordLikelihood,
    WordMixture,
    WordProduct,
)
from ppl_topics.models.links import LinkTerm, Potential, check_shape, evaluate, registered
from ppl_topics.models.logistic_normal import logistic_normal, regression
from ppl_topics.models.potentials import dirichlet, same_topic
from ppl_topics.models.priors import Concentration, default_alpha, default_eta
from ppl_topics.models.responses import Response, glm, steer
from ppl_topics.models.responses import read as read_response
from ppl_topics.models.settings import chosen, signature_of
from ppl_topics.models.varying_words import varying

__all__ = [
    "WordLikelihood",
    "authors",
    "design",
    "doc_topics",
    "documents",
    "glm",
    "graph",
    "groups",
    "inferred_zbar",
    "link_choice",
    "link_factor",
    "link_targets",
    "logistic_normal",
    "node_factor",
    "observe",
    "observed_links",
    "periods",
    "read_response",
    "regression",
    "response",
    "row_topics",
    "steer",
    "terms",
    "topic_words",
    "varying_words",
    "word_graph",
    "word_vectors",
    "words",
    "words_from_logits",
    "zbar",
]

LinkWeight = float | Tensor | Mapping[str, float] | None


class IfBalanced(NamedTuple):
    """The potential of a link factor that has a balance, and that of one without."""

    then: Potential
    otherwise: Potential


def topic_words(
    net: DocumentNetwork, topics: int, eta: Concentration = None, *, name: str = "beta"
) -> Tensor:
    """Sample each topic's word probabilities, with a Dirichlet prior.

    Parameters
    ----------
    net : DocumentNetwork
        Gives the vocabulary.
    topics : int
        How many topics there are.
    eta : float, array or DataFrame, optional
        The concentration: a number, one for each word, or a [topics, words] table. A DataFrame is
        matched by word. If it is unset, `pt.fit` chooses it, and takes it as an option.
    name : str
        The site's name.

    Returns
    -------
    Tensor
        [topics, words], with rows that sum to 1.

    Examples
    --------
    >>> blocks.topic_words(net, 3).shape
    torch.Size([3, 30])
    """
    if eta is None:
        eta = chosen("eta" if name == "beta" else f"{name}.eta", default_eta, net, topics)
    infer = priors.declared(("topic", "word"), {"word": net.vocabulary}, eta, "eta")
    eta = priors.by_label("eta", eta, net.vocabulary, axis=1)
    prior = priors.dirichlet("eta", eta, (topics, len(net.vocabulary)))
    with pyro.plate(f"{name}_topics", topics, dim=-1):
        return pyro.sample(name, prior, infer=infer)


def doc_topics(
    net: DocumentNetwork, topics: int, alpha: Concentration = None, *, name: str = "theta"
) -> Tensor:
    """Sample each document's topic proportions, with a Dirichlet prior.

    Parameters
    ----------
    net : DocumentNetwork
        The documents.
    topics : int
        How many topics there are.
    alpha : float, array, DataFrame or Tensor, optional
        The concentration: a number, one for each topic, or a [documents, topics] table. A DataFrame
        is matched by id, and a tensor may depend on other sites. If it is unset, `pt.fit` chooses
        it, and takes it as an option.
    name : str
        The site's name.

    Returns
    -------
    Tensor
        [documents, topics], with rows that sum to 1.

    Examples
    --------
    >>> blocks.doc_topics(net, 3, alpha=[2.0, 1.0, 1.0]).shape
    torch.Size([60, 3])
    """
    if alpha is None:
        alpha = chosen("alpha" if name == "theta" else f"{name}.alpha", default_alpha, net, topics)
    infer = priors.declared(("document", "topic"), {"document": net.ids}, alpha, "alpha")
    alpha = priors.by_label("alpha", alpha, net.ids, axis=0)
    prior = priors.dirichlet("alpha", alpha, (len(net), topics))
    with documents(net, name):
        return pyro.sample(name, prior, infer=infer)


def words(
    net: DocumentNetwork,
    theta: Tensor,
    beta: Tensor,
    *,
    group: str | Groups | None = None,
    burstiness: float | Tensor | None = None,
    name: str = "words",
) -> Tensor:
    """Observe each document's words as draws from the mixture `theta @ beta` (Eq 7).

    Each word's topic is summed out, and the cost grows with the words that occur.

    Parameters
    ----------
    net : DocumentNetwork
        Gives the counts.
    theta : Tensor
        [documents, topics], with rows that sum to 1.
    beta : Tensor
        [topics, words], with rows that sum to 1; or with `group`, [groups, topics, words].
    group : str or Groups, optional
        A metadata column, or the result of `periods`. Each document uses its own group's topics.
        The groups are in the order of `groups(net, column).labels`.
    burstiness : float or Tensor, optional
        How much likelier a word is once its document has used it. After n words, c of them w, the
        next is w with probability (p_w + burstiness c) / (1 + burstiness n), where p is the
        mixture. It may be a latent site. If unset it is 0, but a sampler measures it.
    name : str
        The site's name.

    Returns
    -------
    Tensor
        The observed counts, which a model seldom needs.

    Examples
    --------
    >>> def lda(net, topics):
    ...     beta, theta = blocks.topic_words(net, topics), blocks.doc_topics(net, topics)
    ...     blocks.words(net, theta, beta)
    >>> sorted(pt.fit(lda, net, topics=3).log_joint().index)
    ['beta', 'theta', 'words']
    """
    mixture = _mixture(net, theta, beta, group)
    if burstiness is None:
        burstiness = chosen("burstiness" if name == "words" else f"{name}.burstiness") or 0
    if not isinstance(burstiness, Tensor):
        require_amount("burstiness", burstiness, finite=True)
        if not burstiness:
            return observe(mixture, name=name)
    return observe(BurstyWords(mixture, burstiness), name=name)


def observe(likelihood: WordLikelihood, *, name: str = "words") -> Tensor:
    """Observe the words under a likelihood of your own, in place of `words`.

    Parameters
    ----------
    likelihood : WordLikelihood
        An instance of your subclass. The words are those of its network.
    name : str
        The site's name.

    Returns
    -------
    Tensor
        The observed counts, which a model seldom needs.

    Examples
    --------
    >>> class Sharpened(blocks.WordLikelihood):
    ...     def log_probabilities(self, rows):
    ...         return (1.2 * (self.theta[..., rows, :] @ self.beta).log()).log_softmax(-1)
    >>> counts = blocks.observe(Sharpened(net, fit.values["theta"], fit.values["beta"]))
    """
    _require_paired(name, likelihood)
    with documents(likelihood.net, name):
        return pyro.sample(name, likelihood, obs=WordCounts(likelihood.counts))


def zbar(net: DocumentNetwork, theta: Tensor, beta: Tensor, *, group: str | None = None) -> Tensor:
    """The mean of each document's own word assignments, on which links or a response may depend.

    Under `vb` it is the variable itself. Every other method gets its expectation given the words,
    theta and beta. A document without words has its theta.

    Parameters
    ----------
    net, theta, beta, group
        As given to `words`.

    Returns
    -------
    Tensor
        [documents, topics], with rows that sum to 1.

    Examples
    --------
    >>> blocks.zbar(net, fit.values["theta"], fit.values["beta"]).shape
    torch.Size([60, 3])
    """
    _require_paired("zbar", mixture := _mixture(net, theta, beta, group))
    return responses.evaluate(mixture)


def inferred_zbar(net: DocumentNetwork, beta: Tensor) -> Tensor:
    """`zbar` as the words alone give it, by four E-steps from even proportions.

    A response that depends on this cannot bend its own document's proportions to fit it, so a
    fitted document is treated as a new one is.

    Parameters
    ----------
    net, beta
        As given to `words`.

    Returns
    -------
    Tensor
        [documents, topics], with rows that sum to 1.

    Examples
    --------
    >>> blocks.inferred_zbar(net, fit.values["beta"]).shape
    torch.Size([60, 3])
    """
    return responses.infer(tensors.counts(net, beta), beta)


def varying_words(
    net: DocumentNetwork,
    theta: Tensor,
    beta: Tensor,
    group: str | Groups,
    *,
    tie: float | None = None,
    eta: float | None = None,
    name: str = "words",
) -> Tensor:
    """Observe the words as `words` does, with each group's own version of the frequent ones.

    It samples the versions as the site "NAME_by_group", and ties them to beta with the factor
    "NAME_tie". `pt.models.stm` gives the formula for groups, and `pt.models.dynamic` for periods.
    The words that vary are those with four mentions for each group, or else the 100 commonest.

    Parameters
    ----------
    net, theta, beta, name
        As in `words`.
    group : str or Groups
        A metadata column, or the result of `periods`.
    tie : float, optional
        How many pseudo-words hold a group's version to beta, or a period's to its neighbours'.
    eta : float, optional
        The concentration of the versions' Dirichlet prior. The groups share what it has above 1.

    Returns
    -------
    Tensor
        The observed counts, which a model seldom needs.

    Examples
    --------
    >>> def drifting(net, topics):
    ...     beta, theta = blocks.topic_words(net, topics), blocks.doc_topics(net, topics)
    ...     blocks.varying_words(net, theta, beta, blocks.periods(net, "year", 2))
    >>> pt.fit(drifting, net, topics=3).values["words_by_group"].shape
    torch.Size([2, 3, 30])
    """
    made = group if isinstance(group, Groups) else groups(net, group)
    return observe(varying(net, theta, beta, made, tie, eta, name), name=name)


def words_from_logits(
    net: DocumentNetwork, theta: Tensor, logits: Tensor, *, name: str = "words"
) -> Tensor:
    """Observe each document's words as draws from `softmax(theta @ logits)`, as in ProdLDA.

    Each step works through every document and every word, but only a run of documents is dense at a
    time. The fit's topics are the softmax of `logits`.

    Parameters
    ----------
    net, theta, name
        As in `words`.
    logits : Tensor
        [topics, words], of any real numbers.

    Returns
    -------
    Tensor
        The observed counts, which a model seldom needs.

    Examples
    --------
    >>> logits = pyro.sample("logits", dist.Normal(torch.zeros(3, 30), 2.0).to_event(2))
    >>> counts = blocks.words_from_logits(net, blocks.doc_topics(net, 3), logits)
    """
    return observe(WordProduct(net, theta, logits), name=name)


def _mixture(net: DocumentNetwork, theta: Tensor, beta: Tensor, group: Any) -> WordMixture:
    is_made = isinstance(group, Groups | None)
    return WordMixture(net, theta, beta, group if is_made else groups(net, group))


def _require_paired(name: str, likelihood: WordLikelihood) -> None:
    """A leading dimension that no plate accounts for would score every document many times."""
    if likelihood.batch_shape[:-1].numel() > 1:
        plates = {frame.dim for frame in get_plates()}
        sizes = enumerate(likelihood.batch_shape[:-1], -len(likelihood.batch_shape))
        if stray := [size for dim, size in sizes if size > 1 and dim not in plates]:
            raise ModelError(
                f"{name!r} got theta {list(likelihood.theta.shape)} and beta "
                f"{list(likelihood.beta.shape)}, which would score each document {stray[0]} times; "
                'for topics by group, pass beta [groups, topics, words] and group="COLUMN".'
            )


def link_factor(
    name: str,
    net: DocumentNetwork,
    theta: Tensor,
    potential: Potential | IfBalanced | None = None,
    *,
    weight: LinkWeight = None,
    balance: LinkWeight = None,
    network: str | None = None,
) -> None:
    """Draw linked documents together, by adding a score for each link to the log density.

    The factor is::

        weight * Σ_ij w_ij potential(theta_i, theta_j)

    over the stored links, so an undirected link counts in both directions. It has no normaliser, so
    its weight cannot be learned. Use `link_choice` for that, or `fit.link_strength()`.

    Parameters
    ----------
    name : str
        The factor's name. With several networks, each gets a factor "NAME:NETWORK".
    net : DocumentNetwork
        Gives the links: the documents' network, or one from `graph` or `word_graph`.
    theta : Tensor
        A row for each of the network's nodes.
    potential : callable, optional
        Takes the rows at the two ends of many links, each [links, topics], and returns a log score
        for each link. Further arguments get the links' columns of the same names, and those named
        `source_NAME` or `target_NAME` get the documents' column. The default is `same_topic` with a
        balance, and `dirichlet` without.
    weight : float or dict, optional
        How hard the links pull; a dict goes by network. If it is unset, `pt.fit` chooses it and a
        balance from the data, and takes it as the option `link_weight`. Stock Pyro takes 1.
    balance : float or dict, optional
        What the potential gives a link within a topic over one across two. With it, the links are
        normalised by their ends' degrees and what random links would score is taken off, as
        `pt.models.itopic` sets out. One topic for all documents then gains nothing.
    network : str, optional
        The one network to use; by default all of them.

    Examples
    --------
    >>> def overlap(source, target):
    ...     return source.minimum(target).sum(-1)
    >>> def model(net, topics):
    ...     beta, theta = blocks.topic_words(net, topics), blocks.doc_topics(net, topics)
    ...     blocks.link_factor("links", net, theta, overlap)
    ...     blocks.words(net, theta, beta)
    >>> "link_weight" in pt.fit(model, net, topics=3).options
    True
    """
    if potential is None:
        potential = IfBalanced(same_topic, otherwise=dirichlet)
    either = potential if isinstance(potential, IfBalanced) else IfBalanced(potential, potential)
    with registered(name, either.then) as then:
        for site, each in _link_sites(name, net, network, theta):
            times = _setting("link_weight", weight, site, each)
            less = _setting("balance", balance, site, each)
            scorer = (
                then if less is not None or either.otherwise is either.then else either.otherwise
            )
            _add(LinkTerm(site, net, each, theta, theta, scorer, times, balance=less))


def link_choice(
    name: str,
    net: DocumentNetwork,
    theta: Tensor,
    potential: Potential,
    *,
    strength: float | Tensor | Mapping[str, Any] | None = None,
    possible: Possible | None = None,
    popularity: bool | str = True,
    alternatives: int = 4,
    deals: int | None = None,
    network: str | None = None,
) -> None:
    """Observe each link as its source's choice of a target, so that a potential can be learned.

    The model of a link is::

        P(i links to j) ∝ popularity_j * exp(strength * potential(theta_i, theta_j))

    Each target is compared with only a few alternatives, so you write no normaliser, and the cost
    grows with the links. The strength, and anything in the potential, may be a site or a parameter.

    An undirected link is observed once, in a direction that is `possible`. A heavy link is observed
    several times: its weight over the lower quartile of the weights, up to ten.

    Parameters
    ----------
    name : str
        The site's name. With several networks, each gets a site "NAME:NETWORK".
    net : DocumentNetwork
        Gives the links.
    theta : Tensor
        A row for each document.
    potential : callable
        As in `link_factor`. An alternative gets its own `target_NAME` columns, and keeps the
        columns of the link that it is compared with.
    strength : float, Tensor or dict, optional
        A factor on the potential; a dict goes by network. The default is 1.
    possible : callable, optional
        Which pairs could have been linked, as a function of their columns, such as
        `lambda source_year, target_year: target_year <= source_year`. Links that break the rule are
        left out, and the rule is refused if most do.
    popularity : bool or str
        True allows for any popularity, by taking other links' targets as the alternatives. Whatever
        depends on one end alone then cancels. False takes all documents as equally popular, and the
        name of a column gives each one's popularity.
    alternatives : int
        How many each target is compared with; at most 5 if `popularity` is True.
    deals : int, optional
        How many times the alternatives are dealt out; the log probabilities are averaged. If it is
        unset and `popularity` is True, `pt.fit` takes 1 for a mode and 2 for a posterior.
    network : str, optional
        The one network to use; by default all of them.

    Examples
    --------
    >>> def model(net, topics):
    ...     beta, theta = blocks.topic_words(net, topics), blocks.doc_topics(net, topics)
    ...     blocks.words(net, theta, beta)
    ...     strength = pyro.sample("strength", dist.Normal(0.0, 5.0))
    ...     blocks.link_choice("links", net, theta, pt.potentials.hellinger, strength=strength)
    >>> bool(pt.fit(model, net, topics=3).values["strength"] > 1)
    True
    """
    require_count("alternatives", alternatives, 1)
    if not isinstance(popularity, bool | str):
        raise InputError("popularity must be True, False or a column's name.")
    if deals is None:
        deals = chosen("deals", default_deals) if popularity is True else 1
    require_count("deals", deals, 1)
    if popularity is True and alternatives > MOST_SWAPPED:
        raise InputError(
            f"With an unknown popularity there are at most {MOST_SWAPPED} alternatives."
        )
    with registered(name, potential) as scorer:
        for site, each in _link_sites(name, net, network, theta):
            if possible is not None:  # a saved fit then knows that its code has such a rule
                priors.default(f"possible:{each}", bool, True)
            times = _strength(strength, site, each)
            choice = alternatives, possible, popularity, deals
            _add(ChoiceTerm(site, net, each, theta, theta, scorer, times, True, None, *choice))


def _strength(given: Any, site: str, network: str) -> float | Tensor | None:
    if isinstance(given, Mapping):
        if site not in given and network not in given:
            raise InputError(f"strength has no value for the network {network!r}.")
        given = given.get(site, given.get(network))
    # A tensor may have a sampler's dimensions in front.
    is_one = isinstance(given, Tensor) and given.shape[-1:].numel() == 1
    if not (is_one or given is None or isinstance(given, Real)):
        raise InputError(
            "strength must be one number for each network. To give each topic its own, multiply "
            "by them inside the potential."
        )
    return given


def observed_links(
    name: str,
    net: DocumentNetwork,
    zbar: Tensor,
    log_probability: Potential,
    *,
    network: str | None = None,
) -> None:
    """Observe each link with a probability that you give. Absent links are not observed.

    A link of weight w is observed w times, and an undirected one counts once. If the probability
    has sites of its own, add a term for the absent links, or they will raise every probability.
    `link_choice` needs no such term.

    Parameters
    ----------
    name, net, network
        As in `link_factor`.
    zbar : Tensor
        A row for each document, such as `zbar` or theta.
    log_probability : callable
        Takes the rows at the two ends of many links, and returns each link's log probability.

    Examples
    --------
    >>> def log_probability(source, target):
    ...     return 3 * (source * target).sum(-1) - 3
    >>> def model(net, topics):
    ...     beta, theta = blocks.topic_words(net, topics), blocks.doc_topics(net, topics)
    ...     blocks.words(net, theta, beta)
    ...     blocks.observed_links("links", net, blocks.zbar(net, theta, beta), log_probability)
    >>> bool(pt.fit(model, net, topics=3).log_joint()["links"] < 0)
    True
    """
    with registered(name, log_probability) as scorer:
        for site, each in _link_sites(name, net, network, zbar):
            once = 1.0 if net.link_sets[each].directed else 0.5
            _add(LinkTerm(site, net, each, zbar, zbar, scorer, once, likelihood=True))


def _link_sites(
    name: str, net: DocumentNetwork, network: str | None, like: Tensor
) -> list[tuple[str, str]]:
    """A site's name for each network. Without any links, the site is there and adds nothing."""
    if network is not None and network not in net.link_sets:
        known = ", ".join(net.link_sets) or "none"
        raise InputError(f"There is no network named {network!r}; the networks are: {known}.")
    networks = list(net.link_sets) if network is None else [network]
    if not networks:
        pyro.factor(name, like.new_zeros(()))
    return [(name if len(networks) == 1 else f"{name}:{each}", each) for each in networks]


def _add(term: LinkTerm) -> None:
    infer: Any = {"is_auxiliary": True, "network": term.network}
    factor = Factor(evaluate(term), term.rows.dtype)
    pyro.sample(term.name, factor, obs=factor.sample(), infer=infer)


def _setting(option: str, given: LinkWeight, site: str, network: str) -> float | Tensor | None:
    value = weight_for(given, site, network, option)
    return weight_for(chosen(option), site, network, option) if value is None else value


def node_factor(
    name: str,
    net: DocumentNetwork,
    theta: Tensor,
    potential: Potential,
    *,
    weight: float | Tensor = 1.0,
) -> None:
    """Add a score for each row of a table to the log density.

    Parameters
    ----------
    name : str
        The factor's name.
    net : DocumentNetwork
        The documents.
    theta : Tensor
        Any table, such as theta or beta.
    potential : callable
        Takes the [rows, n] table, and returns a log score for each row. If it has an argument `net`
        it gets the network, and so can find its rows by id when the model runs on a minibatch or on
        new documents.
    weight : float
        A factor on the scores.

    Examples
    --------
    >>> def purity(theta):
    ...     return theta.square().sum(-1)
    >>> blocks.node_factor("focus", net, blocks.doc_topics(net, 3), purity, weight=5)
    """
    with registered(name, potential):
        reads_net = "net" in signature_of(potential).parameters
        values = potential(theta, net=net) if reads_net else potential(theta)
    check_shape(potential, values, theta)
    with pyro.plate(f"{name}_rows", theta.shape[-2], dim=-1):
        pyro.factor(name, weight * values)


def response(name: str, net: DocumentNetwork, distribution: Any, y: Response) -> Tensor:
    """Observe a response wherever it is known, so that `fit.predict` can give its mean.

    Parameters
    ----------
    name : str
        The site's name.
    net : DocumentNetwork
        The documents.
    distribution : Distribution
        Of each document's response, as from `glm`.
    y : Response
        From `read_response`.

    Returns
    -------
    Tensor
        The observed values.

    Examples
    --------
    >>> y = blocks.read_response(net, "cited_by", "count")
    >>> expected = blocks.glm(blocks.inferred_zbar(net, fit.values["beta"]), y)
    >>> blocks.response("response", net, expected, y).shape
    torch.Size([60])
    """
    infer: Any = {"response": y}
    known: Any = y.known
    with documents(net, name), pyro.poutine.mask(mask=known):
        return pyro.sample(name, distribution, obs=y.values, infer=infer)


def weight_for(
    weight: LinkWeight, site: str, network: str, option: str = "link_weight"
) -> float | Tensor | None:
    """The weight, or the balance, that applies to one link factor."""
    if isinstance(weight, Mapping):
        weight = weight.get(site, weight.get(network))
    if weight is None or isinstance(weight, Tensor):
        return weight
    require_amount(option, weight, finite=True)
    return float(weight)
