"""Flags that several commands share, each group beside the code that reads it."""

import argparse
import ast
import os
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ppl_topics.cli import printing, user_code
from ppl_topics.cli.printing import say
from ppl_topics.errors import InputError
from ppl_topics.io import writing
from ppl_topics.io.writing import held

if TYPE_CHECKING:
    from ppl_topics.data import DocumentNetwork
    from ppl_topics.results.fit import Fit

_COLUMN_FLAGS = (
    *("id", "text", "references", "authors", "source", "target", "weight"),
    *("year", "date", "venue", "title_column", "where", "keep_notices"),
    *("network", "format", "encoding", "embeddings"),
)
_WORD_FLAGS = (
    *("language", "stop_words", "extra_stop_words", "phrases", "thesaurus"),
    *("keep_plurals", "keep_numbers", "keep_markup", "keep_boilerplate", "keep_particles"),
    *("min_df", "max_df", "max_features", "token_pattern", "vocabulary"),
)
_MODEL_FLAGS = (
    *("alpha", "eta", "link_weight", "balance", "lam", "link", "rho"),
    *("response", "family", "prevalence", "content", "time", "periods"),
)


def literal(text: str) -> Any:
    """A number, list or other Python literal; anything else stays text."""
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text


def given(args: argparse.Namespace, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(args, name, None)) is not None}


def add_columns(parser: argparse.ArgumentParser) -> Any:
    group = parser.add_argument_group("reading (columns and formats are found unless given)")
    group.add_argument("--links", type=Path, metavar="FILE", help="a list of links")
    group.add_argument("--id", metavar="COLUMN", help="the documents' ids; none numbers the rows")
    group.add_argument("--text", metavar="COLUMN", action="append", help="their text; may repeat")
    for flag, about in [
        ("--title-column", "their titles"),
        ("--year", "their years; none if no column has them"),
        ("--date", "their dates; none if no column has them"),
        ("--venue", "their journals or conferences"),
    ]:
        group.add_argument(flag, metavar="COLUMN", help=about)
    group.add_argument("--where", metavar="CONDITION", help='keep only these, as in "year >= 2010"')
    group.add_argument("--format", help="the documents' file format")
    group.add_argument("--encoding", help="if not UTF-8, UTF-16 or Windows-1252")
    about = "a sentence-transformers model's name or folder, or a .npy file of vectors"
    group.add_argument("--embeddings", metavar="MODEL", help=about)
    return group


def add_input(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("documents", nargs="+", type=Path, help="tables, exports or a folder")
    group = add_columns(parser)
    about = "links to build: any of citations,coupling,co-citation,authors,words"
    group.add_argument("--network", metavar="LIST", help=about)
    group.add_argument("--directed", action="store_true", help="links run from source to target")
    group.add_argument("--references", metavar="COLUMN", help="link by what this column cites")
    group.add_argument("--authors", metavar="COLUMN", help="link by shared authors in this column")
    for name in ("source", "target", "weight"):
        group.add_argument(f"--{name}", metavar="COLUMN", help=f"each link's {name}")
    about = "keep errata and retraction notices"
    group.add_argument("--keep-notices", action="store_true", default=None, help=about)
    about = "leave out documents with nothing in this column; may repeat"
    group.add_argument("--skip-blank", metavar="COLUMN", action="append", help=about)
    _add_words(parser.add_argument_group("words"))


def _add_words(words: Any) -> None:
    for flag, metavar, about in [
        ("--language", "NAME", "such as german or de; by default it is recognised"),
        ("--stop-words", "FILE", "replaces the language's list; or a language, or none"),
        ("--extra-stop-words", "FILE", "adds to the list, one word a line"),
        ("--phrases", "FILE|auto", "runs of words to count as one, one a line"),
        ("--thesaurus", "FILE", "terms and their replacements, in two columns"),
    ]:
        words.add_argument(flag, metavar=metavar, help=about)
    for flag, about in [
        ("--keep-plurals", "count singular and plural apart"),
        ("--keep-numbers", "count bare numbers as words"),
        ("--keep-markup", "count tags and web addresses as words"),
        ("--keep-boilerplate", "keep sentences that many texts repeat"),
        ("--keep-particles", "leave particles on Korean words"),
    ]:
        words.add_argument(flag, action="store_true", default=None, help=about)
    words.add_argument("--min-df", type=literal, metavar="N", help="drop words in fewer documents")
    words.add_argument("--max-df", type=literal, metavar="SHARE", help="drop words in more")
    words.add_argument("--max-features", type=int, metavar="N", help="keep the N commonest words")
    words.add_argument("--token-pattern", metavar="REGEX", help="what counts as a word")
    words.add_argument("--vocabulary", type=Path, metavar="FILE", help="the words of a count file")


def network(args: argparse.Namespace, like: "DocumentNetwork | None" = None) -> "DocumentNetwork":
    """Read the documents, and say how. With `like`, `--links` is left to the caller."""
    from ppl_topics.data.streaming import holds_network, open_network
    from ppl_topics.io.read import read_network

    options = given(args, _COLUMN_FLAGS + _WORD_FLAGS)
    if options.get("stop_words", "").lower() == "none":
        options["stop_words"] = None
    options |= {name: False for name in ("id", "year", "date") if options.get(name) == "none"}
    if "title_column" in options:  # --title is the page's
        options["title"] = options.pop("title_column")
    documents = args.documents[0] if len(args.documents) == 1 else args.documents
    if like is None and isinstance(documents, Path) and holds_network(documents):
        if options or args.links or args.directed:
            raise InputError(f"{documents} is a finished network, so reading flags do not apply.")
        net = open_network(documents)
    elif like is None:
        net = read_network(documents, args.links, directed=args.directed, **options)
    else:
        net = read_network(documents, like=like, directed=like.directed, **options)
    for note in net.notes:
        say(note)
    for column in getattr(args, "skip_blank", None) or ():
        net = _without_blanks(net, column)
    return net


def _without_blanks(net: "DocumentNetwork", column: str) -> "DocumentNetwork":
    from ppl_topics.models.encodings import blank, covariate

    missing = blank(covariate(net, column, complete=False)).to_numpy()
    if missing.all():
        raise InputError(f"{column!r} is blank for every document.")
    say(f"Left out {missing.sum():,} of the documents, which have no {column!r}.")
    return net.subset(~missing)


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


def named_options(settings: list[str]) -> dict[str, Any]:
    options = {}
    for setting in settings:
        name, equals, value = setting.partition("=")
        if not equals or name in ("topics", "method", "seed", "model", "net"):
            raise InputError(f"--option takes a model option as NAME=VALUE, not {setting!r}.")
        options[name] = literal(value)
    return options


def _model_options(args: argparse.Namespace) -> dict[str, Any]:
    options = given(args, _MODEL_FLAGS) | named_options(args.option)
    if args.potential:
        options["potential"] = user_code.potential(args.potential)
    return options


def fit_options(args: argparse.Namespace) -> dict[str, Any]:
    """The keyword arguments of `pt.fit`, apart from `topics`."""
    from dataclasses import replace

    from ppl_topics.inference.method import settings_of

    method = user_code.method("em" if args.neighbours and args.method == "auto" else args.method)
    settings = given(args, ("max_iter", "batch_size", "restarts", "neighbours"))
    if unknown := [name for name in settings if name not in settings_of(method)]:
        raise InputError(
            f"--{unknown[0].replace('_', '-')} does not apply to --method {args.method}."
        )
    general = given(args, ("seed", "init", "device"))
    return {
        "method": replace(method, **settings) if settings else method,
        **general,
        **_model_options(args),
    }


def add_fit_path(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("fit", type=Path, help="the folder that `fit` wrote, or a saved fit")


def add_saved_fit(parser: argparse.ArgumentParser, documents: str | None = "+") -> None:
    """A saved fit, any new documents for it, and a table to write."""
    add_fit_path(parser)
    if documents is None:
        parser.set_defaults(documents=[], links=None)
    else:
        parser.add_argument("documents", nargs=documents, type=Path, help="the new documents")
        add_columns(parser)
    parser.add_argument("--out", type=Path, metavar="FILE", help="a CSV file; by default, print")
    add_own_code(parser)


def add_own_code(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("your own code, which a fit does not save")
    group.add_argument("--model", metavar="FILE.py", help="the model that was fitted")
    group.add_argument("--potential", metavar="FILE.py", help="its potential")
    group.add_argument("--method", metavar="FILE.py", help="its method")
    _add_option(group)


def saved_fit(args: argparse.Namespace) -> "Fit":
    with printing.uncollected():
        from ppl_topics.results.storage.archives import file_at

    if args.out is not None:
        writing.require_file("--out", args.out)
        require_not_input(args.out, [file_at(args.fit), *args.documents, args.links])
    return loaded(args)


def loaded(args: argparse.Namespace) -> "Fit":
    with printing.uncollected():
        from ppl_topics.results.storage.loading import load

    model, method = (
        args.model and user_code.model(args.model),
        args.method and user_code.method(args.method),
    )
    with holding(args.fit):
        return load(args.fit, model, method=method, **_model_options(args))


def holding(fit: Path) -> AbstractContextManager[None]:
    """A fit's folder is not read while another command is replacing its files."""
    return held(fit) if fit.is_dir() else nullcontext()


def require_writable(folder: Path) -> None:
    """Fail before the fit rather than after it."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"--out must be a folder that can be written to, and {nearest} is not.")


def require_not_input(output: Path, inputs: list[Path | None]) -> None:
    for path in inputs:
        if path is not None and path.exists() and output.exists() and output.samefile(path):
            raise InputError(f"Writing {output} would overwrite an input; choose another --out.")
