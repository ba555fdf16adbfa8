"""The table of extensions: each turns one entry of `Bundle.extras` into JavaScript and types."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from wasmc.bundle.adapter import adapter_extension
from wasmc.bundle.extension import Extension
from wasmc.bundle.records import records_extension

QUANTIZATION = "quantization"
"""An entry that needs no JavaScript: the mode, for a later verification, and what the build reported."""

EXTENSIONS: Mapping[str, Callable[[Any], Extension]] = {
    "records": records_extension,
    "adapter": adapter_extension,
}
