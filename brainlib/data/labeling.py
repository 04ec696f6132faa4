"""Giving each file its label, person, mask and range, from its folders or from a table."""

from collections.abc import Collection, Sequence
from pathlib import Path

import pandas as pd
from scipy.cluster.hierarchy import DisjointSet

from brainlib.data import naming
from brainlib.data.contents import File
from brainlib.data.label_tables import LabelTable, Paths, match_rows
from brainlib.data.readers import DICOM, NIFTI
from brainlib.data.volumes import parse_range
from brainlib.errors import DataError


def label_files(
    files: Sequence[File], table_path: Path | None, classes: Collection[str] | None
) -> tuple[list[File], list[str]]:
    """The files that are not masks, filled in, and a message for each kind of disagreement."""
    volumes = {file.id: file.path for file in files if file.format == NIFTI}
    masks = [name for name in volumes if naming.is_mask(name)]
    images = _without(files, masks)
    problems = []
    try:
        if table_path is not None:
            table = LabelTable(table_path, ["file", "label"] if classes is None else ["file"])
            named = Paths(list(volumes))
            masks += [m for row in table.rows.values() for m in named.named(row.get("mask", "."))]
            images = _without(files, masks)
            _from_table(images, table, {name: volumes[name] for name in masks})
        elif images:
            _from_folders(images, classes)
    except DataError as error:
        problems.append(str(error))
    _people_from_headers(images, join=table_path is None)
    if faults := _attach_masks(images, {name: volumes[name] for name in masks}):
        problems.append(str(DataError.listing("These masks cannot be used", faults)))
    return images, problems


def _without(files: Sequence[File], names: Collection[str]) -> list[File]:
    left_out = set(names)
    return [file for file in files if file.id not in left_out]


def _from_folders(files: Sequence[File], classes: Collection[str] | None) -> None:
    rows = naming.from_folders([file.id for file in files], classes)
    rows = rows.astype(object).where(rows.notna(), None)
    for file, row in zip(files, rows.to_dict("records"), strict=True):
        file.label = row["label"] and naming.class_name(row["label"])
        file.group, file.split = row["group"], row.get("split")


def _from_table(files: Sequence[File], table: LabelTable, masks: dict[str, Path]) -> None:
    rows, faults = match_rows(table, [file.id for file in files], list(masks))
    mask_paths = Paths(list(masks))
    sides = [naming.SIDES.get(rows.get(file.id, {}).get("split", "").lower()) for file in files]
    split = sides if all(sides) else naming.split_of([file.id for file in files])
    for position, file in enumerate(files):
        row = rows.get(file.id, {})
        file.label, file.group = row.get("label"), row.get("patient")
        file.split = split[position] if split else None
        if file.format not in (DICOM, NIFTI):
            continue
        if "mask" in row:
            named = mask_paths.named(row["mask"])
            if len(named) == 1:
                file.mask = masks[named[0]]
            else:
                faults.append(f"the mask {row['mask']} fits {len(named)} NIfTI files, not one")
        try:
            file.stated = parse_range(row["slices"]) if "slices" in row else None
        except DataError as error:
            faults.append(f"{file.id}: {error}")
    if faults := [*table.faults, *dict.fromkeys(faults)]:
        raise DataError.listing(f"{table.path} and the folder do not agree", faults)


def _attach_masks(files: Sequence[File], masks: dict[str, Path]) -> list[str]:
    """Gives a volume the mask that is named after it, unless the table gave it one."""
    stated = {file.mask for file in files}
    free = [name for name, path in masks.items() if path not in stated]
    open_files = [f for f in files if f.format in (DICOM, NIFTI) and f.mask is None]
    # Skull stripping leaves `x_brain.nii` beside `x_brain_mask.nii`, which marks no tumor.
    of_tumors = [name for name in free if "brain_mask" not in name.lower()]
    by_name = naming.masks_by_name([file.id for file in open_files], of_tumors)
    for file in open_files:
        file.mask = masks[by_name[file.id]] if file.id in by_name else None
    used = set(by_name.values())
    return [
        f"{name}: not the tumor mask of a volume. Name it <volume>_mask, or move it away"
        for name in free
        if name not in used
    ]


def _people_from_headers(files: Sequence[File], join: bool) -> None:
    """DICOM's patients fill in missing people, and with `join` unite one person's folders."""
    people = [(file, file.header.person) for file in files if file.header and file.header.person]
    # One ID on everything, across classes, is an anonymizer's and not a patient's.
    is_shared = len({p for _, p in people}) == 1 and len({file.label for file, _ in people}) > 1
    # Numbered and not hashed, since a hash of a short ID is easily reversed.
    numbers = pd.factorize(pd.Series([person for _, person in people], dtype=object))[0] + 1
    same: DisjointSet = DisjointSet()
    for (file, _), number in zip(people, numbers, strict=True):
        pseudonym = f"dicom-person-{number}"
        file.group = file.group or pseudonym
        if join and not is_shared:
            same.add(name := naming.fold(file.group))
            same.add(pseudonym)
            same.merge(name, pseudonym)
    first: dict[str, str] = {}
    for file in files:
        if file.group is not None and (name := naming.fold(file.group)) in same:
            file.group = first.setdefault(same[name], file.group)
