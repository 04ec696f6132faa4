"""Grouping at scale, which takes too long to be part of the speed chapter."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import pandas as pd
from joblib import Parallel, delayed
from PIL import Image

from brainlib.cache import cache_root
from brainlib.data.datasets import read_dataset
from brainlib.data.groups.find import find_groups
from brainlib.data.phantoms import make_phantoms
from brainlib.data.scans import Scans
from brainlib.data.sources import FileSource

BATCH = 1100  # 4 classes of 250 people, and 10% copies


def group(name: str) -> Callable[[], int]:
    """Groups a public set, or that number of phantoms, and gives the number of groups.

    The phantoms are all different people but for 10% copies. That is the costly case, since
    clusters of copies are searched again only through a few of their members.
    """
    scans = _phantom_files(int(name)) if name.isdigit() else read_dataset(name)
    return lambda: len(set(find_groups(scans.assign(group=None))))


def _phantom_files(count: int) -> Scans:
    folder = Path(tempfile.mkdtemp(dir=cache_root()))  # a measurement's cache ends with it
    # Drawn in processes that end here, so that drawing does not count toward the memory.
    batches = Parallel(-1, backend="multiprocessing")(
        delayed(_write_batch)(folder, seed) for seed in range(-(-count // BATCH))
    )
    paths = [path for batch in batches for path in batch][:count]
    return Scans(pd.DataFrame({"id": map(str, paths)}), [FileSource.at(path) for path in paths])


def _write_batch(folder: Path, seed: int) -> list[Path]:
    phantoms = make_phantoms(people_per_class=250, slices=1, duplicates=0.1, seed=seed)
    paths = [folder / f"{seed}-{row}.png" for row in range(len(phantoms))]
    for row, path in enumerate(paths):
        Image.fromarray(phantoms.image(row)).save(path, compress_level=1)
    return paths
