"""The table of extensions: each turns one entry of `Bundle.extras` into JavaScript and types."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from wasmc.bundle.extension import Extension
from wasmc.bundle.records import records_extension

EXTENSIONS: Mapping[str, Callable[[Any], Extension]] = {"records": records_extension}
