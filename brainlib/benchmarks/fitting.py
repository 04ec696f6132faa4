"""What it costs to fit a method, and to predict with it."""

from typing import Any

from sklearn.base import clone

from brainlib.data.scans import Scans
from brainlib.usage import Meter, Usage


def fit_and_predict(estimator: Any, train: Scans, test: Scans) -> tuple[Usage, Usage]:
    """One slice is predicted in between, so that loading a network counts as fitting."""
    meter = Meter()
    model = clone(estimator).fit(train, train.labels)
    model.predict(test[0].blind())
    fitting, meter = meter.read(), Meter()
    model.predict(test[1:].blind())
    return fitting, meter.read()
