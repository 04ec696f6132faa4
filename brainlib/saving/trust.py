"""Which classes and functions a model file may name."""

import importlib
import inspect
from collections.abc import Collection
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.model_selection import BaseCrossValidator

from brainlib.errors import DataError

# These compute on arrays. What reads or writes files, or runs the book, is kept out of reach.
OUR_MODULES = ("brainlib.features.", "brainlib.pipelines.", "brainlib.data.augment.")
FUNCTIONS = (*OUR_MODULES, "sklearn.feature_selection.", "sklearn.metrics.")
ESTIMATORS = ("sklearn.", "xgboost.sklearn.")
HELPERS = {
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.metrics._scorer._PassthroughScorer",
    "sklearn.metrics._scorer._Scorer",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
}
# Compiled parts of scikit-learn, which skops stores but does not trust by itself.
COMPILED = [
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.metrics._dist_metrics.EuclideanDistance64",
    "sklearn.metrics._dist_metrics.ManhattanDistance64",
    "sklearn.neighbors._ball_tree.BallTree",
    "sklearn.neighbors._kd_tree.KDTree",
    "sklearn.tree._tree.Tree",
    "numpy.dtype",
]


def name_of(thing: Any) -> str:
    return f"{thing.__module__}.{thing.__qualname__}"


def is_known(thing: Any) -> bool:
    name = name_of(thing)
    if inspect.isfunction(thing):
        return name.startswith(FUNCTIONS)
    if name.startswith(OUR_MODULES) or name in HELPERS:
        return True
    return name.startswith(ESTIMATORS) and issubclass(thing, BaseEstimator | BaseCrossValidator)


def resolve(name: str, trusted: Collection[str]) -> Any:
    """The class or function `name`. Nothing else is even imported, since importing runs code."""
    module, _, attribute = name.rpartition(".")
    is_plain = not any(part.startswith("__") or part == "tests" for part in name.split("."))
    if name in trusted or (is_plain and name.startswith((*OUR_MODULES, *ESTIMATORS))):
        try:
            thing = getattr(importlib.import_module(module), attribute)
        except (ImportError, AttributeError) as error:
            raise DataError(f"it needs {name}, which cannot be imported here") from error
        # What a module merely imported goes by another name, and is refused.
        is_code = inspect.isclass(thing) or inspect.isfunction(thing)
        if name in trusted or (is_code and name_of(thing) == name and is_known(thing)):
            return thing
    raise DataError(
        f"it names {name}, which brainlib does not know to be safe. If that is your own code, "
        f"load it with trusted=[{name!r}]"
    )
