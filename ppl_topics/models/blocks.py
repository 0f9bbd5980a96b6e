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
from ppl_topics.models.choices import MOST_SWAPPED, ChoiceTerm, Possible
from ppl_topics.models.distributions import Factor, documents
from ppl_topics.models.encodings import Groups, groups
from ppl_topics.models.encodings import periods as periods
from ppl_topics.models.entities import authors as authors
from ppl_topics.models.entities import graph as graph
from ppl_topics.models.entities import link_targets as link_targets
from ppl_topics.models.entities import row_topics as row_topics
from ppl_topics.models.entities import terms as terms
from ppl_topics.models.entities import word_graph as word_graph
from ppl_topics.models.entities import word_vectors as word_vectors
from ppl_topics.models.formulas import design as design
from ppl_topics.models.likelihoods import (
    BurstyWords,
    WordCounts,
    WordLikelihood,
    WordMixture,
    WordProduct,
)
from ppl_topics.models.links import LinkTerm, Potential, check_shape, evaluate, registered
from ppl_topics.models.logistic_normal import logistic_normal as logistic_normal
from ppl_topics.models.logistic_normal import regression as regression
from ppl_topics.models.potentials import dirichlet, same_topic
from ppl_topics.models.priors import Concentration, default_alpha, default_eta
from ppl_topics.models.responses import Response
from ppl_topics.models.responses import glm as glm
from ppl_topics.models.responses import steer as steer
from ppl_topics.models.settings import chosen, signature_of
from ppl_topics.models.varying_words import varying

LinkWeight = float | Tensor | Mapping[str, float] | None


class IfBalanced(NamedTuple):
    """The potential of a link factor that has a balance, and that of one without."""

    then: Potential
    otherwise: Potential


def topic_words(
    net: DocumentNetwork, topics: int, eta: Concentration = None, *, name: str = "beta"
) -> Tensor:
    """Each topic's word probabilities, [topics, words], with a Dirichlet(eta) prior."""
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
    """Each document's topic proportions, [documents, topics], with a Dirichlet(alpha) prior."""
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
    """Observe each document's words as draws from the mixture theta @ beta (Eq 7).

    group: a metadata column, or `periods`. beta is then [groups, topics, words], in the order of
        `groups(net, column).labels`, and each document uses its own group's topics.
    burstiness: what each use of a word adds to its probability in that document. It may be a
        latent site. If unset it is 0, except under a sampler, which measures it.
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
    """Observe the words of the likelihood's network."""
    _require_paired(name, likelihood)
    with documents(likelihood.net, name):
        return pyro.sample(name, likelihood, obs=WordCounts(likelihood.counts))


def zbar(net: DocumentNetwork, theta: Tensor, beta: Tensor, *, group: str | None = None) -> Tensor:
    """The mean of each document's own word assignments, [documents, topics].

    Under `vb` it is the variable itself. Every other method gets its expectation given the words,
    theta and beta. A document without words has its theta.
    """
    _require_paired("zbar", mixture := _mixture(net, theta, beta, group))
    return responses.evaluate(mixture)


def inferred_zbar(net: DocumentNetwork, beta: Tensor) -> Tensor:
    """`zbar` as the words alone give it, with theta integrated out, as for a new document.

    A response that depends on this cannot bend each document's own proportions to fit it.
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
    """As `words`, but each group has its own version of the topics' frequent words.

    group: a metadata column, or `periods`.
    tie: how many pseudo-words hold a group's version to beta; or a period's to its neighbours'.
    eta: the concentration of the versions' Dirichlet prior. The groups share what it has above 1.
    """
    made = group if isinstance(group, Groups) else groups(net, group)
    return observe(varying(net, theta, beta, made, tie, eta, name), name=name)


def words_from_logits(
    net: DocumentNetwork, theta: Tensor, logits: Tensor, *, name: str = "words"
) -> Tensor:
    """Observe each document's words as draws from softmax(theta @ logits), a product of topics.

    Only a run of documents is dense at a time. The fit's topics are the softmax of `logits`.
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
    """Add weight * Σ w_ij potential(theta_i, theta_j) over the stored links to the log joint.

    balance: what a link within a topic scores over one across topics. With it, each w_ij is
        normalised by its ends' degrees, and what links at random would score is taken off, so
        that one topic for all gains nothing.
    potential: by default `same_topic` with a balance, and the paper's `dirichlet` without.

    An unset weight is 1 under stock Pyro; `pt.fit` chooses it from the data, and a balance with it.
    With several networks and none picked, each gets a factor "name:network", and `weight` and
    `balance` may be dicts.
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
    network: str | None = None,
) -> None:
    """Observe each link's target, with P(i links to j) ∝ popularity_j exp(potential(θ_i, θ_j)).

    The potential needs no normaliser, and may depend on any site or parameter.

    strength: a factor on the potential, or a dict of them by network.
    possible: which pairs could have been linked, as a function of their metadata, such as
        `lambda source_year, target_year: target_year <= source_year`.
    popularity: True allows for any, by taking other links' targets as the alternatives. Whatever
        depends on the target alone then cancels. False takes all documents as equally popular, and
        the name of a column gives each one's popularity.
    alternatives: how many each target is compared with.
    """
    require_count("alternatives", alternatives, 1)
    if not isinstance(popularity, bool | str):
        raise InputError("popularity must be True, False or a column's name.")
    if popularity is True and alternatives > MOST_SWAPPED:
        raise InputError(
            f"With an unknown popularity there are at most {MOST_SWAPPED} alternatives."
        )
    with registered(name, potential) as scorer:
        for site, each in _link_sites(name, net, network, theta):
            if possible is not None:  # a saved fit then knows that its code has such a rule
                priors.default(f"possible:{each}", bool, True)
            times, choice = _strength(strength, site, each), (alternatives, possible, popularity)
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
    """Observe each link, with probability exp(log_probability(zbar_i, zbar_j)).

    A link of weight w is observed w times, and an undirected one counts once, not both ways.
    Absent links are unobserved.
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
    """Add weight * Σ_i potential(theta)_i to the log joint; it maps [rows, n] to [rows].

    `theta` may be any table, such as beta. A potential with an argument `net` gets the network,
    and so can find its rows by id when the model is run on only some of the documents.
    """
    with registered(name, potential):
        reads_net = "net" in signature_of(potential).parameters
        values = potential(theta, net=net) if reads_net else potential(theta)
    check_shape(potential, values, theta)
    with pyro.plate(f"{name}_rows", theta.shape[-2], dim=-1):
        pyro.factor(name, weight * values)


def response(name: str, net: DocumentNetwork, distribution: Any, y: Response) -> Tensor:
    """Observe `y`, from `responses.read`, wherever it is known. `fit.predict` gives its mean."""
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
