"""Compute published predictions again from the reader's copy of the data, and compare them."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from brainlib.book.build import build_chapters
from brainlib.book.chapter import RunRecord
from brainlib.book.layout import PUBLISHED_EDITION, Book, read_notebook
from brainlib.data.datasets import load_dataset
from brainlib.errors import DataError
from brainlib.evaluation.cross_validation import evaluate
from brainlib.evaluation.protocols import LeakFree
from brainlib.evaluation.result import Result
from brainlib.files import BOOK_DATA
from brainlib.pipelines.lhw_net import LHWNet

Run = tuple[str, Result]  # a published file by its path below data/, and what came out here


def quick_sample() -> Iterator[Run]:
    """LHW-Net's first leak-free fold, on each of its data sets that has been downloaded."""
    for file in sorted(BOOK_DATA.glob("results/*/lhw_net.leak_free.csv")):
        try:
            scans = load_dataset(file.parent.name)
        except DataError as error:
            print(f"Skipped: {error}")
            continue
        print(f"Your copy of {scans.name}: {scans.copy_note}", flush=True)
        yield file.relative_to(BOOK_DATA).as_posix(), evaluate(LHWNet(), scans, LeakFree(run=1))


def chapters_again(book: Book, names: Sequence[str]) -> Iterator[Run]:
    """All predictions that these chapters save. Nothing is published."""
    build_chapters(book, names, PUBLISHED_EDITION, {}, publishing=False)
    for source in book.chapters(names):
        record = RunRecord.of(read_notebook(book.executed(source, PUBLISHED_EDITION)))
        for name in record.files if record else ():
            if name.startswith("results/") and (BOOK_DATA / name).is_file():
                yield name, Result.from_csv(book.data_folder(PUBLISHED_EDITION) / name)


def agreement(here: Result, published: Result) -> dict[str, str]:
    """On the images that both tested."""
    ours, theirs = (result.predictions.set_index("id") for result in (here, published))
    shared = ours.index.intersection(theirs.index)
    same = ours.loc[shared, ["predicted", "fold"]] == theirs.loc[shared, ["predicted", "fold"]]
    return {
        "compared": f"{len(shared):,} of {len(ours):,}",
        "same fold": f"{same['fold'].sum():,}",
        "same answer": f"{same['predicted'].sum():,}",
        "accuracy here": f"{here.correct[shared].mean():.2%}",
        "published": f"{published.correct[shared].mean():.2%}",
    }


def agreement_table(runs: Iterator[Run]) -> pd.DataFrame:
    """A row per run."""
    rows = {
        str(Path(name).relative_to("results").with_suffix("")): agreement(
            result, Result.from_csv(BOOK_DATA / name)
        )
        for name, result in runs
    }
    if not rows:
        raise DataError("Nothing to compare: fetch a data set, or name a chapter that has results.")
    return pd.DataFrame(rows).T
