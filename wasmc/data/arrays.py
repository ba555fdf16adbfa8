"""Reads NumPy's files, without ever running a pickle."""

from __future__ import annotations

import tokenize
import zipfile
import zlib
from pathlib import Path

import numpy as np

from wasmc.base.dtypes import Array
from wasmc.base.errors import InputError
from wasmc.data.decoding import unreadable


def read_arrays(path: Path) -> Array | dict[str, Array]:
    """The array of a .npy file, or the arrays of a .npz file."""
    try:
        with path.open("rb") as file:
            start = file.read(6)
            if not start.startswith((b"\x93NUMPY", b"PK")):
                problem = "is not a NumPy file" if start else "is empty"
                raise InputError(f"{path} {problem}. Write it with numpy.save or numpy.savez.")
            file.seek(0)
            loaded = np.load(file, allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return loaded
            return {name: np.asarray(loaded[name]) for name in loaded.files}
    except OSError as error:
        raise unreadable(path, error) from None
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error, tokenize.TokenError) as error:
        if "allow_pickle" in str(error):
            raise InputError(
                f"{path} holds Python objects, and loading those could run code. "
                "Save an array of numbers or of dtype str, or use CSV or JSON."
            ) from None
        raise InputError(f"{path} is damaged or cut off ({error}). Save it again.") from None
