"""The `brainlib` command. Each subcommand imports its own machinery, so that --help is quick."""

import argparse
import os
import sys
from collections.abc import Sequence

from brainlib.book.layout import EDITIONS, SCHEDULER_VARIABLE, BookError
from brainlib.book.starter import find_or_lay_out
from brainlib.errors import DataError


def _build(arguments: argparse.Namespace) -> None:
    from brainlib.book.build import build_chapters
    from brainlib.book.site import build_site

    if arguments.scheduler:
        os.environ[SCHEDULER_VARIABLE] = arguments.scheduler  # chapters inherit it
    book = find_or_lay_out()
    build_chapters(
        book,
        arguments.chapters,
        arguments.edition,
        dict(arguments.parameters),
        arguments.publish,
        arguments.force,
    )
    print("Building the site", flush=True)
    print(f"Open {build_site(book, arguments.edition, arguments.chapters).as_uri()}")


def _site(_: argparse.Namespace) -> None:
    from brainlib.book.site import build_site
    from brainlib.book.staging import PUBLISHED

    print(f"Open {build_site(find_or_lay_out(), PUBLISHED).as_uri()}")


def _fetch(arguments: argparse.Namespace) -> None:
    from brainlib.data.fetch import fetch

    fetch(arguments.datasets)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="brainlib", description="An executable book on brain-tumor MRI classification."
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    build = commands.add_parser("build", help="run chapters and build that edition's site")
    build.add_argument("chapters", nargs="*", metavar="CHAPTER", help="default: all of them")
    build.add_argument("--edition", choices=EDITIONS, default="demo", help="default: demo")
    build.add_argument(
        "-p",
        "--parameter",
        dest="parameters",
        nargs=2,
        action="append",
        default=[],
        metavar=("NAME", "VALUE"),
        help="override a value in a chapter's parameters cell; may be repeated",
    )
    build.add_argument(
        "--publish",
        action="store_true",
        help="copy a standard run over the chapters' .ipynb files and into data/",
    )
    build.add_argument("--force", action="store_true", help="run chapters that are up to date too")
    build.add_argument(
        "--scheduler", metavar="ADDRESS", help="compute features and folds on this Dask cluster"
    )
    build.set_defaults(run=_build)

    site = commands.add_parser("site", help="build the published book's site; runs nothing")
    site.set_defaults(run=_site)

    fetch = commands.add_parser("fetch", help="download data sets from their publishers")
    fetch.add_argument("datasets", nargs="*", metavar="DATASET", help="default: all of them")
    fetch.set_defaults(run=_fetch)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        arguments.run(arguments)
    except (BookError, DataError, OSError) as error:
        print(error, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted. Finished chapters and cached work are kept.", file=sys.stderr)
        return 130
    return 0
