"""How much input is accepted, and the quick refusal of more."""

import sys
from pathlib import Path

import psutil

from ppl_topics.errors import InputError

MAX_FILE_BYTES = 4 * 2**30
MAX_DECOMPRESSED_BYTES = 8 * 2**30
MAX_EXPANSION = 200  # real text shrinks about 5 times, and a matrix of zeros about 80 times
EXPANSION_ALLOWANCE = 128 * 2**20  # below this size, any ratio is harmless
MAX_NESTING = 64
MAX_OPEN_TAGS = 1_000  # in a web page, where many are never closed
MAX_STRING_GROWTH = 10_000  # characters that BibTeX's abbreviations may add to one value
MAX_COLUMNS = 16_384  # as in Excel
MAX_DECLARED_SIZE = 50_000_000  # documents or words that a file of counts may say it has
MAX_TOPICS = 5_000

_ALWAYS_FITS = 2**24
_CONTAINER_LIMITS = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"]


def size_text(size: float) -> str:
    return f"{size / 2**30:,.1f} GB" if size >= 2**30 else f"{size / 2**20:,.0f} MB"


def memory_left() -> int:
    """Bytes this process may still take, under the machine's, container's and shell's limits."""
    used = psutil.Process().memory_info()
    left = [psutil.virtual_memory().total - used.rss]
    for path in map(Path, _CONTAINER_LIMITS):
        if path.is_file() and (limit := path.read_text().strip()).isdigit():
            left.append(int(limit) - used.rss)
    if sys.platform == "linux":
        import resource

        for kind, taken in [(resource.RLIMIT_AS, used.vms), (resource.RLIMIT_DATA, used.data)]:
            if (cap := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                left.append(cap - taken)
    return max(min(left), 0)


def require_memory(size: float, job: str) -> None:
    """Refuse a job, such as "Reading x.csv", whose estimated memory is more than is left."""
    if size > _ALWAYS_FITS and size > (left := memory_left()):
        raise InputError(
            f"{job} needs about {size_text(size)} of memory, past the limit of "
            f"{size_text(left)} that is left here."
        )


def check_file_size(size: int, name: str) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(
            f"{name} is too large: {size_text(size)}, past the limit of "
            f"{size_text(MAX_FILE_BYTES)} for one file."
        )


def check_decompressed(size: int, packed: int, name: str) -> None:
    limit = min(MAX_DECOMPRESSED_BYTES, max(EXPANSION_ALLOWANCE, MAX_EXPANSION * packed))
    if size > limit:
        raise InputError(
            f"{name} is too large when decompressed: past the limit of {size_text(limit)} "
            "for a compressed file of its size."
        )


def too_deep(name: str) -> InputError:
    return InputError(f"{name} is nested too deeply: the limit is {MAX_NESTING} levels.")


def check_columns(columns: int, name: str) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"{name} has {columns:,} columns, past the limit of {MAX_COLUMNS:,}.")


def check_declared_shape(rows: int, columns: int, entries: int, name: str) -> None:
    """A few bytes of header can ask for any amount of memory, so they are checked first."""
    if max(rows, columns) > MAX_DECLARED_SIZE:
        raise InputError(
            f"{name} describes a matrix of {rows:,} by {columns:,}, past the limit of "
            f"{MAX_DECLARED_SIZE:,} documents or words."
        )
    require_memory(150 * (rows + columns) + 40 * entries, f"Reading {name}")


def check_fit_size(documents: int, words: int, topics: int, *, copies: int = 8) -> None:
    """Refuse a fit with too many topics, or one that cannot fit in memory.

    `copies` is how many float32 arrays of the size of the parameters the method holds at once.
    """
    if topics > MAX_TOPICS:
        raise InputError(f"{topics:,} topics is past the limit of {MAX_TOPICS:,}.")
    require_memory(
        4 * copies * topics * (documents + words),
        f"Fitting {topics:,} topics to {documents:,} documents and {words:,} words",
    )
