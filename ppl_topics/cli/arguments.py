"""Flags that several commands share, each group beside the code that reads it."""

import argparse
import os
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ppl_topics._util import files, folders
from ppl_topics.cli import imports, reading, user_code
from ppl_topics.cli.flags import given, literal
from ppl_topics.errors import InputError

if TYPE_CHECKING:
    from ppl_topics.result import Fit

_MODEL_FLAGS = (
    "alpha",
    "eta",
    "link_weight",
    "balance",
    "lam",
    "link",
    "rho",
    "response",
    "family",
    "prevalence",
    "content",
    "time",
    "periods",
)


def add_model(parser: argparse.ArgumentParser, *, choose: bool = True, refit: bool = False) -> None:
    """The model's options and the method. `choose` adds `--model`, and `refit` `--init DIR`."""
    group = parser.add_argument_group("model and method")
    if choose:
        about = "itopic (default), lda, plsa, netplsa, rtm, slda, stm, author_topic, dynamic"
        about += ", or your own"
        group.add_argument("--model", default="itopic", metavar="NAME|FILE.py", help=about)
    group.add_argument("--potential", metavar="NAME|FILE.py", help="the link potential")
    group.add_argument("--alpha", type=literal, help="prior concentration of topic proportions")
    group.add_argument("--eta", type=literal, help="prior concentration of topics' words")
    group.add_argument(
        "--link-weight", type=literal, metavar="W", help="chosen from the data if unset"
    )
    about = "with --link-weight, keeps the link term from rewarding one topic for all; try 1"
    group.add_argument("--balance", type=literal, metavar="B", help=about)
    group.add_argument("--lam", type=float, help="netplsa: the links' share of the objective")
    group.add_argument("--link", help="rtm: exponential or sigmoid")
    group.add_argument("--rho", type=float, help="rtm: pseudo-observations of a missing link")
    group.add_argument("--response", metavar="COLUMN", help="slda: what to predict")
    group.add_argument("--family", help="slda: the kind of response")
    group.add_argument("--prevalence", metavar="FORMULA", help='stm: such as "year + venue"')
    group.add_argument("--content", metavar="COLUMN", help="stm: what the wording differs by")
    group.add_argument("--time", metavar="COLUMN", help="dynamic: years or dates; default year")
    group.add_argument("--periods", type=int, metavar="N", help="dynamic: at most; default 6")
    _add_option(group)
    about = "em, vem, map, vb, svi, langevin or nuts; by default em, or vem if there is no mode"
    group.add_argument("--method", default="auto", metavar="NAME|FILE.py", help=about)
    group.add_argument("--max-iter", type=int, metavar="N", help="the most steps to take")
    group.add_argument("--batch-size", type=int, metavar="N", help="svi: documents a step")
    group.add_argument("--restarts", type=int, metavar="N", help="keep the best of N starts")
    group.add_argument("--neighbours", choices=["exact", "fixed"], help="fixed is the paper's EM")
    if refit:
        about = "an earlier fit, whose topic numbers and names are kept; or spectral or random"
        group.add_argument("--init", metavar="DIR", help=about)
    else:
        group.add_argument("--init", choices=["spectral", "random"], help="the kind of start")
    group.add_argument("--seed", type=int, default=0, metavar="S", help="default 0")
    group.add_argument("--device", help="a torch device, such as cuda")


def add_candidates(parser: argparse.ArgumentParser, default: str) -> None:
    def numbers(text: str) -> list[int]:
        """Such as 2-8 or 5,10,20."""
        spans = [[int(end) for end in part.split("-", 1)] for part in text.split(",")]
        if max(map(max, spans)) > 10**6:
            raise ValueError(text)
        return [number for span in spans for number in range(span[0], span[-1] + 1)]

    about = f"the numbers of topics to try, such as 5,10,20; default {default}"
    parser.add_argument(
        "--candidates", "--topics", type=numbers, default=default, metavar="LIST", help=about
    )


def _add_option(group: Any) -> None:
    about = "any other model option; may repeat"
    group.add_argument("--option", action="append", default=[], metavar="NAME=VALUE", help=about)


def _model_options(args: argparse.Namespace) -> dict[str, Any]:
    options = given(args, _MODEL_FLAGS)
    for setting in args.option:
        name, equals, value = setting.partition("=")
        if not equals or name in ("topics", "method", "seed", "model", "net"):
            raise InputError(f"--option takes a model option as NAME=VALUE, not {setting!r}.")
        options[name] = literal(value)
    if args.potential:
        options["potential"] = user_code.potential(args.potential)
    return options


def fit_options(args: argparse.Namespace) -> dict[str, Any]:
    """The keyword arguments of `pt.fit`, apart from `topics`."""
    from dataclasses import replace

    method = user_code.method("em" if args.neighbours and args.method == "auto" else args.method)
    settings = given(args, ("max_iter", "batch_size", "restarts", "neighbours"))
    if unknown := [name for name in settings if not hasattr(method, name)]:
        raise InputError(
            f"--{unknown[0].replace('_', '-')} does not apply to --method {args.method}."
        )
    general = given(args, ("seed", "init", "device"))
    return {
        "method": replace(method, **settings) if settings else method,
        **general,
        **_model_options(args),
    }


def add_saved_fit(parser: argparse.ArgumentParser, documents: str | None = "+") -> None:
    """A saved fit, any new documents for it, and a table to write."""
    parser.add_argument("fit", type=Path, help="the folder that `fit` wrote, or a saved fit")
    if documents is None:
        parser.set_defaults(documents=[], links=None)
    else:
        parser.add_argument("documents", nargs=documents, type=Path, help="the new documents")
        reading.add_columns(parser)
    parser.add_argument("--out", type=Path, metavar="FILE", help="a CSV file; by default, print")
    group = parser.add_argument_group("your own code, which a fit does not save")
    group.add_argument("--model", metavar="FILE.py", help="the model that was fitted")
    group.add_argument("--potential", metavar="FILE.py", help="its potential")
    group.add_argument("--method", metavar="FILE.py", help="its method")
    _add_option(group)


def saved_fit(args: argparse.Namespace) -> "Fit":
    with imports.uncollected():
        from ppl_topics.result import load
        from ppl_topics.storage.archives import file_at

    if args.out is not None:
        files.require_file("--out", args.out)
        require_not_input(args.out, [file_at(args.fit), *args.documents, args.links])
    model, method = (
        args.model and user_code.model(args.model),
        args.method and user_code.method(args.method),
    )
    with holding(args.fit):
        return load(args.fit, model, method=method, **_model_options(args))


def holding(fit: Path) -> AbstractContextManager[None]:
    """A fit's folder is not read while another command is replacing its files."""
    return folders.held(fit) if fit.is_dir() else nullcontext()


def require_writable(folder: Path) -> None:
    """Fail before the fit rather than after it."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"--out must be a folder that can be written to, and {nearest} is not.")


def require_not_input(output: Path, inputs: list[Path | None]) -> None:
    for path in inputs:
        if path is not None and path.exists() and output.exists() and output.samefile(path):
            raise InputError(f"Writing {output} would overwrite an input; choose another --out.")
