"""When a method that climbs step by step has gone far enough."""

FOLD_IN_MOVE = 2e-4
FOLD_IN_STEPS = 500

_WINDOW = 5


def has_levelled(history: list[float], tol: float, words: float, move: float) -> bool:
    """Whether gains are under `tol` nats a word a step and shrinking, and `move` is under √tol."""
    if len(history) <= 2 * _WINDOW:
        return False
    earlier, middle, latest = history[-2 * _WINDOW - 1 :: _WINDOW]
    gain, slight = latest - middle, tol * _WINDOW * words
    # Gains that are small but growing mean a saddle, not a maximum.
    shrinking = gain <= middle - earlier or gain < 1e-3 * slight
    return gain < slight and shrinking and move < tol**0.5
