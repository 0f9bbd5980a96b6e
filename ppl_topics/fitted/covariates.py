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
    for column in fit.net.metadata.columns.difference(metadata.columns, sort=False):
        spare = metadata.columns.difference(fit.net.metadata.columns, sort=False)
        if spellings := [name for name in spare if plain_name(name) == plain_name(column)]:
            metadata = metadata.rename(columns={spellings[0]: column})
    for column in fit.memo(probes.covariates, find) if len(fit.net.metadata.columns) else ():
        if column not in metadata:
            raise InputError(
                f"The model reads the column {column!r}, which the new documents do not have: "
                "give them as a table with that column."
            )
        if (blank := metadata[column].isna()).any() and fit.net.metadata[column].notna().all():
            raise InputError(
                f"The model reads the column {column!r}, which is blank for the new document "
                f"{blank.idxmax()!r}."
            )
    return new if metadata is new.metadata else new._replace(metadata=metadata)
