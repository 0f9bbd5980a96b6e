"""Which of the processes of a `torchrun` job this is. Outside one, it is the only one."""

import os


def count() -> int:
    launched = {"RANK", "WORLD_SIZE", "MASTER_ADDR"} <= os.environ.keys()
    return int(os.environ["WORLD_SIZE"]) if launched else 1


def rank() -> int:
    return int(os.environ["RANK"]) if count() > 1 else 0


def is_main_process() -> bool:
    """True in one process of a job: the one that should print and write files."""
    return rank() == 0
