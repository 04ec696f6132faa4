"""Phantoms written as the folders that people have, for chapters that are given no data."""

from pathlib import Path

import nibabel
import numpy as np
from PIL import Image

from brainlib.data.phantoms import make_phantoms, stand_in
from brainlib.data.scans import Scans
from brainlib.data.sources import ArraySource, resize


def write_messy_pictures(folder: Path) -> None:
    """Split by slice, with copies, "public" images, a wrong label and a truncated file."""
    drawn = make_phantoms(people_per_class=6, slices=9, duplicates=0, seed=5)
    far_apart = drawn[drawn.table["id"].str.endswith(("0.png", "4.png", "8.png")).to_numpy()]
    resized = [ArraySource.of(resize(source.read(), 160)) for source in far_apart.sources[1::16]]
    copies = [far_apart[::16], far_apart[1::16].with_sources(resized)]
    scans = Scans.concat([far_apart, *copies, stand_in("figshare")[::45]])
    sides = np.random.default_rng(0).choice(["Training", "Testing"], len(scans), p=[0.8, 0.2])
    for row, (label, side) in enumerate(zip(scans.labels, sides, strict=True)):
        if label == "notumor":  # as if from another source, which its files give away
            _save(scans.image(row), folder / side / "No Tumor" / f"{row}.jpg")
        else:
            _save(scans.image(row), folder / side / label / f"{row}.png")
    misfiled = _save(scans.image(0), folder / "Training/meningioma/misfiled.png")
    misfiled.with_name("truncated.png").write_bytes(misfiled.read_bytes()[:999])


def write_labeled_volumes(folder: Path) -> None:
    """A NIfTI volume per person in class folders, with a mask beside each that has a tumor."""
    for person in _people(make_phantoms(people_per_class=6, slices=2, duplicates=0)):
        path = folder / person.labels[0] / person.groups[0]
        _save_volume([source.read() for source in person.sources], f"{path}.nii.gz")
        if person.labels[0] != "notumor":
            _save_volume([source.read_mask() for source in person.sources], f"{path}_mask.nii.gz")


def write_new_people(folder: Path) -> None:
    """Unlabeled volumes of people in no other example, and one picture that is no head."""
    for person in _people(make_phantoms(people_per_class=2, slices=3, duplicates=0, seed=7)):
        path = folder / f"{person.groups[0]}.nii.gz"
        _save_volume([source.read() for source in person.sources], str(path))
    squares = (np.indices((128, 128)) // 16).sum(axis=0) % 2
    _save(np.uint8(255) * squares.astype(np.uint8), folder / "test pattern" / "1.png")


def _people(scans: Scans) -> list[Scans]:
    return [scans[scans.groups == name] for name in scans.table["group"].unique()]


def _save(pixels: np.ndarray, path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)
    return path


def _save_volume(slices: list, path: str) -> None:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(np.array(slices, np.uint8).T, np.diag([-1, -1, 5, 1])), path)
