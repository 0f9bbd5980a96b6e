"""The part of a saved fit that its tables and its page are made from. It opens without torch."""

from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ppl_topics.data import DocumentNetwork
from ppl_topics.errors import InputError
from ppl_topics.report import names
from ppl_topics.report.cautions import Record
from ppl_topics.report.summary import Correction, Summary
from ppl_topics.report.trends import Refits
from ppl_topics.results.storage import archives
from ppl_topics.results.storage.archives import decode_network
from ppl_topics.results.storage.values import Arrays, decode

_SAME_SHARE = 0.01  # two runs of one fit may differ by rounding, as with other threads


class Findings(NamedTuple):
    summary: Summary
    record: Record
    save: Callable[[Path], None]  # writes the whole fit, with the summary's present names


def encode(summary: Summary, record: Record | None, arrays: Arrays) -> dict[str, Any]:
    """Entries for the manifest. Refits that have been worked out are added to `arrays`."""
    if refits := summary.known_refits:
        arrays |= {f"refits.{name}": values for name, values in refits._asdict().items()}
    return {
        "names": summary.own_names,
        "kept_names": summary.kept_names,
        "corrections": summary.corrections,
        "set_aside": summary.set_aside,
        "record": record and record.to_json(),
    }


def decode_summary(
    saved: dict[str, Any], arrays: Mapping[str, np.ndarray], net: DocumentNetwork
) -> Summary:
    theta, beta = decode(saved["theta"], arrays), decode(saved["beta"], arrays)
    if theta.shape != (len(net), len(beta)) or beta.shape[1] != len(net.vocabulary):
        raise ValueError("the tables do not match the network")
    summary = Summary(net, theta, beta)
    if "refits.rows" in arrays:
        refits = summary.known_refits = Refits(*(arrays[f"refits.{x}"] for x in Refits._fields))
        shapes = refits.shares.shape, refits.shifts.shape[1:], refits.agreement.shape[2:]
        if shapes != (theta.shape, theta[refits.rows].shape, (len(beta),)):
            raise ValueError("the refits do not match the tables")
    summary.kept_names = names.checked(dict(saved.get("kept_names", {})), summary.topics)
    summary.corrections = [Correction(*each) for each in saved.get("corrections", ())]
    summary.rename(saved.get("names", {}))
    if saved.get("set_aside") is not None:
        summary.put_aside(saved["set_aside"])
    return summary


def read(path: str | PathLike[str]) -> Findings | None:
    """None for a fit that was saved without a record, which only its model can then supply."""
    with archives.opened(path) as (saved, arrays):
        if not saved.get("record"):
            return None
        summary = decode_summary(saved, arrays, decode_network(saved["network"], arrays, {}))
        record = Record.from_json(saved["record"])
    return Findings(
        summary,
        record,
        lambda file: archives.write(file, saved | encode(summary, record, arrays), arrays),
    )


class Earlier(NamedTuple):
    is_same: bool  # in its documents and shares
    names: dict[int, str]
    set_aside: list[int]
    corrections: list[Correction]


def compare(path: Path, fit: Summary) -> Earlier:
    """Whether the fit saved here is this one, and the user's work in it."""
    try:
        with archives.opened(path) as (saved, arrays):
            theta = decode(saved["theta"], arrays)
            is_same = (
                theta.shape == fit.theta.shape
                and saved["network"]["ids"] == fit.net.ids.tolist()
                and np.allclose(theta, fit.theta, rtol=0, atol=_SAME_SHARE)
            )
            return Earlier(
                is_same,
                names.checked(saved.get("names", {}), theta.shape[1]),
                names.topic_numbers(saved.get("set_aside") or [], theta.shape[1]),
                [Correction(*each) for each in saved.get("corrections", ())],
            )
    except InputError:
        return Earlier(False, {}, [], [])
