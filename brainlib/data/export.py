"""Leak-free folds for other frameworks: a manifest, and class folders of plain pictures."""

import io
import re
import shutil
import tempfile
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pandas as pd
from PIL import Image

from brainlib.data.groups.find import grouped
from brainlib.data.naming import stem
from brainlib.data.scans import FileSource, Scans, Source, digest_of
from brainlib.data.splits import grouped_folds, inner_folds
from brainlib.errors import DataError
from brainlib.files import BOOK_DATA, csv_text
from brainlib.monitoring import in_threads

FOLDS_VERSION = "v1"  # papers compare numbers on these folds, so other folds take another version
EXPORTED = re.compile(r"-([0-9a-f]{12})(\.png|\.jpg)?$")  # ends the name of an exported picture


def make_folds(scans: Scans, seed: int = 0) -> pd.DataFrame:
    """Each `id`, the `fold` that tests it, and as `validates` the folds that it is validation for.

    The folds are those of `LeakFree`. Validation is about a tenth of each training side's groups.
    """
    scans = grouped(scans)
    fold, validates = np.zeros(len(scans), int), np.full(len(scans), "", object)
    for number, (train, test) in enumerate(grouped_folds(scans.labels, scans.groups, seed=seed)):
        fold[test] = number
        held_out = inner_folds(scans.labels[train], scans.groups[train], 10, seed)[0][1]
        validates[train[held_out]] += str(number)
    return scans.table[["id"]].assign(fold=fold, validates=validates)


def committed_folds(scans: Scans) -> pd.DataFrame | None:
    """The book's own `make_folds`, row by row, if these scans are the whole of a public set."""
    for file in (BOOK_DATA / "folds" / FOLDS_VERSION).glob("*.csv"):
        if file.stem == scans.name:
            folds = pd.read_csv(file, dtype={"validates": str}, keep_default_na=False)
            if set(folds["id"]) == set(scans.table["id"]):
                return scans.table[["id"]].merge(folds)
    return None


def tag_of(scan_id: str) -> str:
    """What `EXPORTED` finds, by which a picture is known again wherever it has been moved."""
    return digest_of(scan_id.encode())[:12]


def export_folds(scans: Scans, folder: str | Path) -> pd.DataFrame:
    """Write `fold_<n>/<train|val|test>/<class>/` for five leak-free folds, and `manifest.csv`.

    A split that the scans came with is written too, as `released/`. Each picture is stored once, in
    `images/`, and linked from there. The folder appears whole or not at all. Gives the manifest.

    >>> from brainlib.data import export_folds
    >>> manifest = export_folds(bl.load_dataset("phantoms"), "exported")
    >>> sorted(set(manifest["fold_0"]))
    ['test', 'train', 'val']
    """
    folder = Path(folder).expanduser().absolute()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise DataError(f"{folder} is not empty. Name a new folder.")
    scans = grouped(scans)
    sides = sides_of(scans)
    for name, side in sides.filter(like="fold_").items():
        # Loaders number the classes by the folders that they find, so each side needs them all.
        if (pd.crosstab(side, scans.labels) == 0).any(axis=None):
            raise DataError(
                f"Too few people or groups: a side of {name} would lack a class. Per class there "
                f"are {scans.summary()['groups'].to_dict()}, and it takes about six in each."
            )
    # A class may come from a table, and must not lead out of its folder.
    classes = [re.sub(r"^\.", "%2E", quote(str(label), safe=" +")) for label in scans.labels]

    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder.parent) as temporary:
        staged = Path(temporary, "export")

        def write(row: int) -> str:
            ending, content = _picture(scans.sources[row])
            scan_id = scans.table["id"].iloc[row]
            name = re.sub(r"[^A-Za-z0-9_-]+", "_", stem(scan_id))[:60]
            place = f"{classes[row]}/{name}-{tag_of(scan_id)}{ending}"
            stored, *links = (
                staged / parent / place
                for parent in ["images", *map("/".join, sides.iloc[row].items())]
            )
            for path in (stored, *links):
                path.parent.mkdir(parents=True, exist_ok=True)
            stored.write_bytes(content)
            for link in links:
                try:
                    link.hardlink_to(stored)
                except OSError:  # exFAT and cloud drives have no links
                    shutil.copyfile(stored, link)
            return f"images/{place}"

        files = list(in_threads(write, range(len(scans)), "Exporting"))
        tested_in = (sides.filter(like="fold_") == "test").to_numpy().argmax(axis=1)
        manifest = scans.table[["id", "label", "group"]].assign(fold=tested_in).join(sides)
        manifest.insert(0, "file", files)
        (staged / "manifest.csv").write_bytes(csv_text(manifest).encode())
        (staged / ".gitignore").write_text("*\n")
        if folder.exists():
            folder.rmdir()
        staged.rename(folder)
    return manifest


def sides_of(scans: Scans) -> pd.DataFrame:
    """A column per split of an export, which says `train`, `val` or `test` for each scan."""
    sides = pd.DataFrame(index=scans.table.index)
    folds = committed_folds(scans)
    folds = make_folds(scans) if folds is None else folds
    for n in sorted(set(folds["fold"])):
        is_held_out = [folds["fold"] == n, folds["validates"].str.contains(str(n))]
        sides[f"fold_{n}"] = np.select(is_held_out, ["test", "val"], "train")
    return sides.assign(**released_sides(scans))


def released_sides(scans: Scans) -> dict[str, pd.Series]:
    split = scans.table.get("split")
    is_whole = split is not None and split.notna().all()
    return {"released": scans.table["split"].replace("validation", "val")} if is_whole else {}


def _picture(source: Source) -> tuple[str, bytes]:
    """A plain JPEG stays as it is. All else becomes a PNG of the pixels that brainlib reads."""
    if isinstance(source, FileSource) and (content := source.content()).startswith(b"\xff\xd8"):
        picture = Image.open(io.BytesIO(content))
        if picture.mode in ("L", "RGB") and not picture.getexif():  # which may turn it
            return ".jpg", content
    Image.fromarray(source.read()).save(png := io.BytesIO(), "png", compress_level=1)
    return ".png", png.getvalue()
