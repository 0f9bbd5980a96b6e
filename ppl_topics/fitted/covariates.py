"""New documents must have the metadata that the model reads."""

import pandas as pd

from ppl_topics.errors import InputError
from ppl_topics.fitted.hidden_responses import HiddenResponses
from ppl_topics.fitted.state import FittedState
from ppl_topics.inference import probes
from ppl_topics.network import DocumentNetwork
from ppl_topics.tables.columns import plain_name


def with_covariates(fit: FittedState, new: DocumentNetwork) -> DocumentNetwork:
    """`new`, with those columns under their fitted names. One that it lacks is refused by name."""

    def find() -> list[str]:
        with fit.opened() as problem, HiddenResponses():
            return probes.covariates(problem)

    metadata: pd.DataFrame = new.metadata
    for column in fit.memo(probes.covariates, find) if len(fit.net.metadata.columns) else ():
        spellings = [name for name in metadata if plain_name(name) == plain_name(column)]
        if not spellings:
            raise InputError(
                f"The model reads the column {column!r}, which the new documents do not have: "
                "give them as a table with that column."
            )
        if column not in spellings:
            metadata = metadata.rename(columns={spellings[0]: column})
        if (blank := metadata[column].isna()).any() and fit.net.metadata[column].notna().all():
            raise InputError(
                f"The model reads the column {column!r}, which is blank for the new document "
                f"{blank.idxmax()!r}."
            )
    return new if metadata is new.metadata else new._replace(metadata=metadata)
