"""A fitted estimator as a JSON tree and a list of parts, and back.

skops stores the parts: arrays and scikit-learn's compiled objects. The tree holds what skops cannot
store or would not trust, such as tables, dictionaries with tuples as keys, and our own classes.
"""

import functools
import inspect
from collections.abc import Collection
from typing import Any

import pandas as pd
from sklearn.utils import Bunch

from brainlib.data.scans import Scans
from brainlib.errors import DataError
from brainlib.features.base import Descriptor
from brainlib.saving.trust import is_known, name_of, resolve

STORED_BY_SKOPS = {"builtins", "collections", "numpy", "scipy", "sklearn", "_loss"}
COLLECTIONS = {"list": list, "tuple": tuple, "set": set}
MAPPINGS = {"dict": dict, "bunch": Bunch}


class Encoder:
    """Describes a model, and notes on the way what its manifest needs.

    Attributes:
        parts: what the tree refers to by position.
        foreign: the names in the tree that loading takes only on the user's word.
        descriptors: the name and settings of each way in which the model views an image.
    """

    def __init__(self) -> None:
        self.parts: list[Any] = []
        self.foreign: set[str] = set()
        self.descriptors: dict[str, None] = {}
        self._positions: dict[int, int] = {}

    def encode(self, value: Any) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, float, str):
            return value
        if kind in COLLECTIONS.values():
            return {kind.__name__: [self.encode(item) for item in value]}
        if kind in MAPPINGS.values():
            pairs = [[self.encode(key), self.encode(item)] for key, item in value.items()]
            return {kind.__name__.lower(): pairs}
        if kind is functools.partial:
            return {"partial": self.encode([value.func, value.args, value.keywords])}
        if kind is pd.DataFrame:
            columns = {name: column.to_numpy() for name, column in value.items()}
            return {"table": self.encode([columns, value.index.tolist(), value.index.name])}
        if name_of(kind) == "xgboost.core.Booster":
            return {"booster": value.save_raw("json").decode()}
        if isinstance(value, Scans):
            raise DataError("it holds the scans themselves, with their file names")
        is_code = inspect.isclass(value) or inspect.isfunction(value)
        subject = value if is_code else kind
        if is_known(subject) or subject.__module__.partition(".")[0] not in STORED_BY_SKOPS:
            return {"code": self._name(value)} if is_code else self._object(value)
        if id(value) not in self._positions:  # an array that several members share is stored once
            self._positions[id(value)] = len(self.parts)
            self.parts.append(value)
        return {"part": self._positions[id(value)]}

    def _object(self, value: Any) -> dict[str, Any]:
        if isinstance(value, Descriptor):
            settings = ", ".join(f"{k}={v!r}" for k, v in value.get_params(deep=False).items())
            self.descriptors[f"{type(value).__name__}({settings})"] = None
        state = value.__getstate__() or {}
        if not isinstance(state, dict) or not hasattr(value, "__dict__"):
            raise DataError(f"it holds a {name_of(type(value))}, whose state cannot be stored")
        return {"object": [self._name(type(value)), self.encode(state)]}

    def _name(self, code: Any) -> str:
        if code.__qualname__ != code.__name__ or "<" in code.__name__:
            raise DataError(f"it holds {name_of(code)}. Define that at the top of a module")
        if not is_known(code):
            self.foreign.add(name_of(code))
        return name_of(code)


def decode(node: Any, parts: list[Any], trusted: Collection[str]) -> Any:
    """The value that `Encoder.encode` described. Objects get their state without being called."""

    def inner(child: Any) -> Any:
        return decode(child, parts, trusted)

    if not isinstance(node, dict):
        return node
    ((kind, content),) = node.items()
    if kind in COLLECTIONS:
        return COLLECTIONS[kind](map(inner, content))
    if kind in MAPPINGS:
        mapping = MAPPINGS[kind]()
        mapping.update({inner(key): inner(item) for key, item in content})
        return mapping
    match kind:
        case "part":
            return parts[content]
        case "code":
            return resolve(content, trusted)
        case "object":
            return _restored(resolve(content[0], trusted), inner(content[1]))
        case "partial":
            function, args, keywords = inner(content)
            return functools.partial(function, *args, **keywords)
        case "table":
            columns, index, index_name = inner(content)
            return pd.DataFrame(columns, pd.Index(index, name=index_name))
        case "booster":
            from xgboost import Booster

            return Booster(model_file=bytearray(content, "utf-8"))
    raise DataError(f"it holds an entry of the unknown kind {kind!r}")


def _restored(cls: type, state: dict[str, Any]) -> Any:
    value: Any = object.__new__(cls)
    if hasattr(value, "get_params"):  # a setting that a later release added takes its default
        settings = inspect.signature(cls).parameters.values()
        state = {s.name: s.default for s in settings if s.default is not s.empty} | state
    if hasattr(value, "__setstate__"):
        value.__setstate__(state)
    else:
        vars(value).update(state)
    return value
