"""What the run of a fit adds to its tables. It is plain data, so a folder can keep it."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Self

from ppl_topics.summaries.cautions import Caution


@dataclass(frozen=True)
class Record:
    model: str
    headline: str
    settings: str  # without paths, since it goes into the page
    history: list[tuple[int, float]]  # the objective at some of the steps
    perplexity: float | str  # of the fitted words, or why the model gives none
    cautions: list[Caution]
    notes: list[str]  # how the number of topics was chosen, and what changed since another fit
    changes: dict[str, list[Any]] | None  # the columns of `changes.changes`, without the names

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        return replace(cls(**saved), cautions=[Caution(*each) for each in saved["cautions"]])
