"""The library's side of each comparison that is about one particular part of it."""

from collections.abc import Callable

from brainlib.benchmarks.workloads import scans_in
from brainlib.data.folders import load_scans
from brainlib.data.sources import resize
from brainlib.features.run_lengths import ANGLES, run_features, run_length_matrix
from brainlib.pipelines.lhw_net import LHWNet


def lhw_net(folder: str) -> float:
    """From files to the accuracy of the predictions."""
    scans = load_scans(folder)
    is_test = (scans.table["split"] == "test").to_numpy()
    # The scripts do not augment either.
    return LHWNet(augment=False).fit(scans[~is_test]).score(scans[is_test])


def run_lengths(folder: str, size: int) -> Callable[[], int]:
    """The GLRLM and its features in all four directions, from pixels."""
    images = [resize(source.read(), size) for source in scans_in(folder).sources]
    return lambda: len([[run_features(run_length_matrix(i, a)) for a in ANGLES] for i in images])
