"""Loads skops, pickle and joblib files."""

from __future__ import annotations

import pickle
import warnings
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

from wasmc.base.errors import InputError, ModelError, UnsupportedError
from wasmc.frontend.readers import read_source
from wasmc.frontend.source import Request, Source

# Classes and functions that fitted estimators hold and that skops does not list as safe. None of them
# runs code from the file when it is rebuilt.
_TRUSTED = frozenset(
    {"numpy.dtype", "builtins.object", "collections.OrderedDict"}
    | {"xgboost.core.Booster", "lightgbm.basic.Booster", "collections.defaultdict"}
    | {
        f"xgboost.sklearn.XGB{kind}"
        for kind in ("Classifier", "Regressor", "Ranker", "RFClassifier", "RFRegressor")
    }
    | {f"lightgbm.sklearn.LGBM{kind}" for kind in ("Classifier", "Regressor", "Ranker")}
)


def read_pickle(path: Path, request: Request) -> Source:
    """The caller has made sure that the user trusts the file."""
    return _read(path, request, _unpickle)


def read_skops(path: Path, request: Request) -> Source:
    if find_spec("skops") is None:
        raise UnsupportedError(
            "reading a skops file needs skops. Install it with: pip install 'wasmc[sklearn]'"
        )
    import skops.io

    def load(file: Path) -> object:
        types = skops.io.get_untrusted_types(file=file)
        foreign = [name for name in types if name not in _TRUSTED]
        if foreign and not request.trust_pickle:
            raise InputError(
                f"the file names {', '.join(foreign)}, and loading that may run code. If you trust where it "
                "came from, pass --trust-pickle (in Python, trust_pickle=True)."
            )
        return skops.io.load(file, trusted=types)

    return _read(path, request, load)


def _unpickle(path: Path) -> object:
    if find_spec("joblib") is None:
        return pickle.loads(path.read_bytes())
    import joblib

    return joblib.load(path)


def _read(path: Path, request: Request, load: Callable[[Path], object]) -> Source:
    model = failure = None
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            model = load(path)
        except InputError:
            raise
        except Exception as error:  # loading runs the code of any class in the file
            failure = error
    for warning in caught:
        if saved := getattr(warning.message, "original_sklearn_version", None):
            _compare_versions(saved, getattr(warning.message, "current_sklearn_version", ""))
    if isinstance(failure, ImportError | AttributeError):
        raise ModelError(
            f"it needs code that is not installed here ({failure}). Install the packages that it was saved "
            "with, or call wasmc.compile in the program that defines its classes."
        )
    if failure:
        raise ModelError(f"it is cut short or damaged ({type(failure).__name__}: {failure}). Save it again.")
    if isinstance(model, str | Path):
        raise ModelError("it holds a string, and no model.")
    return read_source(model, request)


def _compare_versions(saved: str, installed: str) -> None:
    """Under another minor version the loaded object may predict wrongly, and verification would agree."""
    if saved.split(".")[:2] != installed.split(".")[:2]:
        raise ModelError(
            f"it was saved by scikit-learn {saved}, and {installed} is installed, which may predict "
            f"differently. Install scikit-learn=={saved}, or fit the model again."
        )
