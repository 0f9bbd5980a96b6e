"""Stand-ins for the user's own code, which a saved fit names but does not hold."""

from collections.abc import Callable
from typing import Any, NoReturn

from torch import Tensor

from ppl_topics.errors import InputError
from ppl_topics.inference.method import Estimate, Method, Starts
from ppl_topics.inference.problem import Problem


class Unsaved:
    """Stands where a saved fit had the user's own code or object."""

    def __init__(self, option: str, name: str, was_callable: bool) -> None:
        self.option, self.__name__, self.was_callable = option, name, was_callable

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        flag = self.option if self.option in ("model", "potential", "method") else "option"
        raise InputError(
            f"This fit was made with {self.option}={self.__name__}, which is not saved: pass it "
            f"again, as in pt.load(path, {self.option}=...), or with --{flag} on the command line."
        )

    def __repr__(self) -> str:
        return f"<unsaved {self.__name__}>"


def require_supplied(problem: Problem) -> None:
    """An unsaved function raises when it is called; any other unsaved option raises here."""
    for value in problem.options.values():
        if isinstance(value, Unsaved) and not value.was_callable:
            value()


class UnsavedMethod(Method):
    """Stands where a saved fit had the user's own method. Stored draws need no more of it."""

    def __init__(self, name: str, is_posterior: bool) -> None:
        vars(self).update(name=name, is_posterior=is_posterior)
        self.unsaved = Unsaved("method", name, True)

    def run(self, problem: Problem, starts: Starts) -> Estimate:
        self.unsaved()

    def fold_in(self, problem: Problem, start: Estimate, new: Tensor) -> Estimate:
        self.unsaved()

    def guide(self, problem: Problem, estimate: Estimate) -> Callable[..., Any]:
        self.unsaved()

    def __repr__(self) -> str:
        return repr(self.unsaved)
