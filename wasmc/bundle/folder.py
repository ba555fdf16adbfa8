"""Replaces the bundle in a folder: all of it or nothing, and never anything that is not wasmc's."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from wasmc.base.errors import BundleError
from wasmc.bundle.manifest import MANIFEST, Manifest, digest, is_binary

_LITTER = frozenset({".DS_Store", "Thumbs.db"})  # what a file manager leaves in any folder it shows


def check_destination(folder: str | os.PathLike[str]) -> None:
    """Raises unless `folder` is new, empty, or holds a bundle as wasmc wrote it and nothing else."""
    folder = Path(folder)
    try:
        existing = _nearest_existing(Path(os.path.realpath(folder)))
        if not existing.is_dir():
            raise BundleError(f"{folder}: {existing.name} is a file, not a folder. Choose another folder.")
        if not os.access(existing, os.W_OK):
            raise BundleError(
                f"{folder}: there is no permission to write in {existing}. Choose another folder."
            )
        if folder.exists():
            _check_contents(folder)
    except OSError as error:
        raise BundleError(f"{folder}: {error.strerror}") from None


def write_folder(folder: str | os.PathLike[str], files: Mapping[str, bytes]) -> None:
    check_destination(folder)
    try:
        _replace(Path(os.path.realpath(folder)), files)
    except OSError as error:
        raise BundleError(f"{folder}: cannot write the bundle: {error.strerror or error}") from None


def _replace(target: Path, files: Mapping[str, bytes]) -> None:
    in_place = _must_stay(target)
    home = target if in_place else _nearest_existing(target.parent)
    scratch = Path(tempfile.mkdtemp(prefix=".wasmc-", dir=home))
    new, old = scratch / "new", scratch / "old"
    try:
        new.mkdir()
        for name, content in files.items():
            (new / name).write_bytes(content)
        if in_place:
            old.mkdir()
            moves = [(path, old / path.name) for path in target.iterdir() if path != scratch]
            moves += [(new / name, target / name) for name in files]
        elif target.exists():
            shutil.copymode(target, new)
            moves = [(target, old), (new, target)]
        else:
            target.parent.mkdir(parents=True, exist_ok=True)
            moves = [(new, target)]
        _move_all(moves)
        shutil.rmtree(old, ignore_errors=True)
    finally:
        # If even the way back failed, this is where the earlier bundle is.
        if not (old.exists() and any(old.iterdir())):
            shutil.rmtree(scratch, ignore_errors=True)


def _must_stay(folder: Path) -> bool:
    """Some folders cannot be renamed, or would take the shell that stands in them along."""
    if not folder.exists():
        return False
    return os.path.ismount(folder) or folder.samefile(".") or not os.access(folder.parent, os.W_OK)


def _check_contents(folder: Path) -> None:
    paths = sorted(path for path in folder.iterdir() if path.name not in _LITTER)
    if not paths:
        return
    if not (folder / MANIFEST).is_file():
        raise BundleError(
            f"{folder} is not a bundle, and holds {_listing(paths)}. Choose a new or empty folder."
        )
    digests = Manifest.read(folder).files
    if others := [path for path in paths if path.name not in (MANIFEST, *digests) or not path.is_file()]:
        raise BundleError(
            f"{folder} holds {_listing(others)} besides a bundle. Move that away, or choose another folder."
        )
    texts = [path for path in paths if path.name != MANIFEST and not is_binary(path.name)]
    if edited := [path for path in texts if digest(path.name, path.read_bytes()) != digests[path.name]]:
        raise BundleError(
            f"{folder}: the edits to {_listing(edited)} would be lost. "
            "Move or delete what was edited, or choose another folder."
        )


def _move_all(moves: Sequence[tuple[Path, Path]]) -> None:
    done = []
    try:
        for source, destination in moves:
            source.rename(destination)
            done.append((source, destination))
    except BaseException:
        for source, destination in reversed(done):
            destination.rename(source)
        raise


def _nearest_existing(path: Path) -> Path:
    return next(candidate for candidate in (path, *path.parents) if os.path.lexists(candidate))


def _listing(paths: Sequence[Path]) -> str:
    names = ", ".join(repr(path.name) for path in paths[:3])
    return f"{names} and {len(paths) - 3} more" if len(paths) > 3 else names
