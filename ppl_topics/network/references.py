"""What each document cites, inside or outside the collection."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse


@dataclass(frozen=True, eq=False)
class References:
    """A work is one column of `cited`, however many ways it was spelled."""

    cited: sparse.csr_array  # [documents, works], ones
    own: np.ndarray  # [documents]: the work that each document is
    # source, target: citations of the documents of the network that these were read `like`
    earlier: pd.DataFrame | None = None

    def subset(self, rows: np.ndarray, ids: pd.Index) -> "References":
        """Those of the documents at these positions, which have these ids."""
        earlier = None if self.earlier is None else self.earlier[self.earlier["source"].isin(ids)]
        return References(self.cited[rows], self.own[rows], earlier)

    def citations(self) -> sparse.csr_array:
        """[citing, cited], over the documents of the collection."""
        return self.cited[:, self.own]
