"""What the names of folders and files say: class, side of a split, person and mask."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from pathlib import PurePosixPath

import pandas as pd

from brainlib.errors import DataError

SIDES = {"train": "train", "training": "train", "test": "test", "testing": "test"}
SIDES |= dict.fromkeys(["val", "valid", "validation"], "validation")
TUMORS = {"glioma", "meningioma", "pituitary", "tumor"}
KNOWN_CLASSES = {*TUMORS, "notumor"}

_ENDING = r"(\.nii)?(\.gz)?$"
_MASK = re.compile(rf"(^|(?<=/)|[_. -])(tumou?r[_ -]?)?(mask|seg|segmentation){_ENDING}", re.I)
_SEQUENCE = re.compile(rf"((^|[_. /-])(t1(ce|gd|[cnw])?|t2[fw]?|flair|dwi|adc))*{_ENDING}", re.I)


def fold(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def class_name(name: str) -> str:
    """`No Tumor` and `no_tumor` are `notumor`, and `glioma_tumor` is `glioma`. Others stay."""
    bare = re.sub(r"[\s_-]", "", fold(name)).replace("tumour", "tumor")
    known = (n for n in (bare, bare.removesuffix("tumor")) if n in KNOWN_CLASSES)
    return next(known, unicodedata.normalize("NFC", name))  # macOS spells accents another way


def one_spelling(names: pd.Series) -> pd.Series:
    """Names that differ only in letter case are one name, in its first spelling."""
    first: dict[str, str] = {}
    return names.map(lambda name: first.setdefault(fold(name), name), na_action="ignore")


def from_folders(ids: Sequence[str], classes: Collection[str] | None = None) -> pd.DataFrame:
    """`label`, `group` and perhaps `split` for each path.

    With `classes`, the top folders are people unless one of them has the name of such a class.
    """
    expected = KNOWN_CLASSES | {fold(name) for name in classes or ()}
    levels, split = _levels(ids, expected)
    table = pd.DataFrame({} if split is None else {"split": split}, index=range(len(ids)))
    tops = {fold(class_name(parts[0])) for parts in levels if parts}
    if classes is not None and not tops & expected:
        return table.assign(label=None, group=[parts[0] if parts else None for parts in levels])
    rows = list(zip(ids, levels, strict=True))
    faults = {
        "These files are in no class folder, while others are": [
            name for name, parts in rows if tops and not parts
        ],
        "Only these files are in a train or test folder": [
            name for name, parts in rows if SIDES.keys() & {part.lower() for part in parts}
        ],
    }
    if listings := [str(DataError.listing(*fault)) for fault in faults.items() if fault[1]]:
        raise DataError("\n".join(listings))
    return table.assign(
        label=[parts[0] if parts else None for parts in levels],
        group=[parts[1] if len(parts) > 1 else None for parts in levels],
    )


def split_of(ids: Sequence[str]) -> list[str] | None:
    """Each path's side, if all of them are in a train, validation or test folder."""
    return _levels(ids, KNOWN_CLASSES)[1]


def _levels(ids: Sequence[str], classes: set[str]) -> tuple[list[list[str]], list[str] | None]:
    """The folders of each path, without its side and without those that wrap everything."""
    levels = [list(PurePosixPath(name).parent.parts) for name in ids]

    def wraps_everything() -> bool:
        """As an unpacked archive's top folder does. A lone class folder is not such a one."""
        if any(len(parts) < 2 or parts[0] != levels[0][0] for parts in levels):
            return False
        return fold(class_name(levels[0][0])) not in classes

    while wraps_everything():
        levels = [parts[1:] for parts in levels]
    split = None
    for depth in (0, 1):  # train/class or class/train
        if all(len(parts) > depth and parts[depth].lower() in SIDES for parts in levels):
            split = [SIDES[parts.pop(depth).lower()] for parts in levels]
    return levels, split


def person_of_volume(name: str) -> str:
    """`p1_t1.nii` and `p1_flair.nii` in one folder are one person, as is all of BIDS's `sub-01`."""
    subject = re.search(r"(?<![^/])sub-[^\W_]+", name)
    return subject[0] if subject else _SEQUENCE.sub("", name, count=1) or "volume"


def is_mask(name: str) -> bool:
    return bool(_MASK.search(name))


def masks_by_name(names: Iterable[str], masks: Iterable[str]) -> dict[str, str]:
    """For each path, the mask whose name less its `_mask` or `_seg` is the longest start of it."""
    by_start: dict[str, str] = {}
    for mask in masks:
        by_start.setdefault(fold(_MASK.sub("", mask)), mask)
    found = {}
    for name in names:
        path = fold(name)
        ends = [0, *(end for gap in re.finditer(r"[\W_]|$", path) for end in gap.span())]
        if starts := [path[:end] for end in ends if path[:end] in by_start]:
            found[name] = by_start[starts[-1]]
    return found
