"""Names of npm packages."""

from __future__ import annotations

import os
import re
import unicodedata
from pathlib import Path

from wasmc.base.errors import BundleError

MAX_NAME_LENGTH = 214
_NAME = re.compile(r"(@[a-z0-9][a-z0-9._-]*/)?[a-z0-9][a-z0-9._-]*")
# npm refuses the first two. Node resolves the others to its own modules, whatever is installed.
_RESERVED = re.compile(
    r"node_modules|favicon\.ico|assert|async_hooks|buffer|child_process|cluster|console|constants|crypto|dgram"
    r"|diagnostics_channel|dns|domain|events|fs|http[2s]?|inspector|module|net|os|path|perf_hooks|process"
    r"|punycode|querystring|readline|repl|stream|string_decoder|sys|timers|tls|trace_events|tty|url|util|v8|vm"
    r"|wasi|worker_threads|zlib"
)


def check_name(name: str) -> str:
    """Returns `name` if a package can be published and imported under it."""
    if len(name) > MAX_NAME_LENGTH:
        cause = f"it is longer than {MAX_NAME_LENGTH} characters"
    elif _RESERVED.fullmatch(name):
        cause = "npm or Node reserves it"
    elif not _NAME.fullmatch(name):
        cause = "a name starts with a letter or digit, and holds only a-z, 0-9, '-', '.' and '_'"
    else:
        return name
    raise BundleError(f"{name!r} cannot name an npm package: {cause}. Try {_slug(name)!r}.")


def derive_name(path: str | os.PathLike[str]) -> str:
    """A valid name that resembles the last part of `path`."""
    return _slug(Path(os.path.abspath(path)).name)  # noqa: PTH100 (resolve() would follow links)


def _slug(text: str) -> str:
    letters = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    slug = re.sub(r"[^a-z0-9._]+", "-", letters.casefold())[:MAX_NAME_LENGTH].strip("-._") or "model"
    return f"{slug}-model" if _RESERVED.fullmatch(slug) else slug
