"""Reading what earlier releases wrote."""

import re
from typing import Any

from ppl_topics.inference.method import Stop
from ppl_topics.models.settings import PRIORS
from ppl_topics.results.storage.values import decode

_SAMPLED = "sampled_link_weight"


def fit_from_version_1(saved: dict[str, Any]) -> dict[str, Any]:
    """Version 1 kept draws among the arrays, by a suffix, and how it stopped as two flags."""
    kinds: dict[str, dict[str, Any]] = {"draws": {}, "sampler": {}, "restarts": {}}
    arrays = {}
    for key, values in saved["arrays"].items():
        name, _, suffix = key.rpartition(".")
        if suffix in kinds and saved["method"] in ("nuts", "vb"):
            kinds[suffix][name] = values
        else:
            arrays[key] = values
    stop = Stop.INTERRUPTED if saved["interrupted"] else Stop(saved["converged"])
    options = saved["options"]
    if saved["model"] == {"library": "slda"}:  # these were the model's only settings then
        options = options | {"supervision": 0, "least_noise": 0.2}
    return saved | {
        "options": options,
        "defaults": saved["defaults"] | {"link_weight": saved["link_weights"], _SAMPLED: None},
        "arrays": arrays,
        "draws": kinds["draws"],
        "sample_stats": kinds["sampler"],
        "restarts": kinds["restarts"],
        "stop": stop.name,
        "own_method": False,
    }


def fit_from_version_2(saved: dict[str, Any]) -> dict[str, Any]:
    """Version 2 kept chosen settings, some given ones and the encodings in one dict."""
    encodings, options, links = dict(saved["defaults"]), dict(saved["options"]), {}
    by_factor = [encodings.pop(name, None) for name in ("link_weight", "balance")]
    if _SAMPLED in encodings:  # then the weights were chosen
        del encodings[_SAMPLED]
        weights, balances = (decode(each, {}) or {} for each in by_factor)
        links = {name: [x, balances.get(name)] for name, x in weights.items()}
    else:
        given = zip(("link_weight", "balance"), by_factor, strict=True)
        options |= {name: value for name, value in given if value is not None}
    priors = {}
    for old, value in saved["defaults"].items():
        name = re.sub(r"^words\.(?=group)", "", old.replace("_by_group.eta", ".group_eta"))
        if name == "own_topics.alpha" and saved["model"] == {"library": "author_topic"}:
            name = "alpha"
        if name.rpartition(".")[2] in PRIORS and isinstance(value, int | float):
            priors[name] = value
            if "library" in saved["model"]:  # a user's `priors.default` may have the same key
                del encodings[old]
    # Version 2 took a year that is far from the others as it was.
    columns = [key.removeprefix("column:") for key in encodings if key.startswith("column:")]
    encodings |= {f"far:{name}": {"list": []} for name in columns}
    weight = encodings.pop("embedding_weight", None)
    chosen = {"priors": priors, "links": links, "embedding_weight": weight}
    return saved | {"options": options, "chosen": chosen, "encodings": encodings}
