"""The flags for reading documents and their words."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ppl_topics.cli.flags import given, literal
from ppl_topics.cli.printing import say
from ppl_topics.errors import InputError

if TYPE_CHECKING:
    from ppl_topics.network import DocumentNetwork

_COLUMN_FLAGS = (
    *("id", "text", "references", "authors", "source", "target", "weight"),
    *("network", "format", "encoding", "embeddings"),
)
_WORD_FLAGS = (
    *("language", "stop_words", "extra_stop_words", "phrases", "thesaurus"),
    *("keep_plurals", "keep_numbers", "keep_markup"),
    *("min_df", "max_df", "max_features", "token_pattern", "vocabulary"),
)


def add_columns(parser: argparse.ArgumentParser) -> Any:
    group = parser.add_argument_group("reading (columns and formats are found unless given)")
    group.add_argument("--links", type=Path, metavar="FILE", help="a list of links")
    group.add_argument("--id", metavar="COLUMN", help="the documents' ids")
    group.add_argument("--text", metavar="COLUMN", action="append", help="their text; may repeat")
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
    ]:
        words.add_argument(flag, action="store_true", default=None, help=about)
    words.add_argument("--min-df", type=literal, metavar="N", help="drop words in fewer documents")
    words.add_argument("--max-df", type=literal, metavar="SHARE", help="drop words in more")
    words.add_argument("--max-features", type=int, metavar="N", help="keep the N commonest words")
    words.add_argument("--token-pattern", metavar="REGEX", help="what counts as a word")
    words.add_argument("--vocabulary", type=Path, metavar="FILE", help="the words of a count file")


def network(args: argparse.Namespace, like: "DocumentNetwork | None" = None) -> "DocumentNetwork":
    """Read the documents, and say how. With `like`, `--links` is left to the caller."""
    from ppl_topics.readers import read_network
    from ppl_topics.streaming.folder import holds_network, open_network

    options = given(args, _COLUMN_FLAGS + _WORD_FLAGS)
    if options.get("stop_words", "").lower() == "none":
        options["stop_words"] = None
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
    from ppl_topics.models.covariates import blank, covariate

    missing = blank(covariate(net, column, complete=False)).to_numpy()
    if missing.all():
        raise InputError(f"{column!r} is blank for every document.")
    say(f"Left out {missing.sum():,} of the documents, which have no {column!r}.")
    return net.subset(~missing)
