"""Matrix Market files, through SciPy."""

import io

from scipy import sparse

from ppl_topics import limits
from ppl_topics.tables.files import File, parsing


def read_matrix_market(file: File) -> sparse.coo_array:
    from scipy.io import mminfo, mmread

    with parsing(file.name, "Matrix Market"):
        data = f"{file.text.strip()}\n".encode()
        rows, columns, entries, *_ = mminfo(io.BytesIO(data))
        limits.check_declared_shape(rows, columns, entries, file.name)
        if not rows * columns:
            raise ValueError("its matrix is empty")
        return sparse.coo_array(mmread(io.BytesIO(data), spmatrix=False))
