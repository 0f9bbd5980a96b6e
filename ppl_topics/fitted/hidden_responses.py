"""Keeping new documents' responses out of everything that is worked out for them."""

from collections.abc import Collection
from typing import Any

import numpy as np
from pyro.poutine.messenger import Messenger
from torch import Tensor


class HiddenResponses(Messenger):
    """Leaves response columns unread, and `blocks.response` sites and those named unscored.

    A silenced site keeps its distribution in `infer["predictive"]`.
    """

    def __init__(self, names: Collection[str] = ()) -> None:
        super().__init__()
        self.names = names

    def _pyro_response(self, msg: Any) -> None:
        msg["value"] = np.full(len(msg["args"][0]), np.nan)

    def _pyro_sample(self, msg: Any) -> None:
        infer = msg["infer"]
        value = msg["value"] if msg["is_observed"] else None
        blank = type(value) is Tensor and bool(value.isnan().any())  # a column that they lack
        silent = blank or msg["name"] in self.names or "response" in infer
        if silent and "predictive" not in infer:
            msg["infer"] = {**infer, "predictive": msg["fn"]}
            msg["fn"] = msg["fn"].mask(False)
