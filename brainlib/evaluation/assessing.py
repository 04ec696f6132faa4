"""Scoring what a model says besides its answer: where it looked, and when it abstains."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from brainlib.cache import cached_call
from brainlib.data.scans import Scans
from brainlib.evaluation.protocols import Protocol
from brainlib.progress import progress

CHUNK = 64  # heat maps in memory at once


def assess_folds(estimator: Any, scans: Scans, protocol: Protocol) -> pd.DataFrame:
    """For an estimator with `assess` and `locate`: one row per tested image, by id.

    `reason` says why it abstained, if it did. `on_tumor` is 1 where its heat map peaks inside the
    true mask, and `tumor_share` is that mask's share of the image. Both are empty without a mask.
    """
    folds = progress(protocol.folds(scans.grouped()), "Assessing")
    parts = [
        cached_call(assess_fold, estimator, train, test).set_axis(test.table["id"])
        for train, test in folds
    ]
    return pd.concat(parts)


def assess_fold(estimator: Any, train: Scans, test: Scans) -> pd.DataFrame:
    model = clone(estimator).fit(train)
    rows = model.assess(test.blind())[["reason"]].assign(on_tumor=np.nan, tumor_share=np.nan)
    masked = np.flatnonzero([source.has_mask for source in test.sources])
    for start in range(0, len(masked), CHUNK):
        chunk = masked[start : start + CHUNK]
        for row, heat in zip(chunk, model.locate(test[chunk].blind()), strict=True):
            mask = np.asarray(test.mask(row), float)
            rows.loc[row, ["on_tumor", "tumor_share"]] = mask.flat[heat.argmax()], mask.mean()
    return rows
