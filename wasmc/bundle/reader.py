"""Reads a saved bundle back."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from wasmc.base.errors import BundleError
from wasmc.bundle.manifest import MANIFEST, Manifest, build_id, digest
from wasmc.codegen.artifact import Artifact

_REMEDY = "Copy the whole bundle again, or compile it again."


def read_bundle(folder: Path) -> tuple[Artifact, Mapping[str, Any]]:
    """The artifact and the extras that were saved in `folder`."""
    try:
        if not folder.exists():
            raise BundleError(f"{folder}: there is no such folder")
        if not (folder / MANIFEST).is_file():
            cause = f"it has no {MANIFEST}" if folder.is_dir() else "it is a file"
            raise BundleError(
                f"{folder} is not a bundle: {cause}. Give the folder that `wasmc compile` wrote."
            )
    except OSError as error:
        raise BundleError(f"{folder}: {error.strerror}") from None
    manifest = Manifest.read(folder)

    def read(name: str) -> bytes:
        try:
            content = (folder / name).read_bytes()
        except OSError as error:
            raise BundleError(f"{folder / name}: {error.strerror}. {_REMEDY}") from None
        if digest(name, content) == manifest.files[name]:
            return content
        if content.startswith(b"version https://git-lfs"):
            raise BundleError(f"{folder / name} is a Git LFS pointer. Run `git lfs pull`.")
        raise BundleError(f"{folder / name} is damaged, or from another build. {_REMEDY}")

    modules = {variant: read(name)[:size] for variant, (name, size) in manifest.modules.items()}
    weights = b"".join(map(read, manifest.weights))[: manifest.interface.weights_bytes]
    artifact = Artifact(manifest.interface, modules, weights)
    if build_id(artifact, manifest.extras) != manifest.build:
        raise BundleError(f"{folder / MANIFEST} is damaged: it does not describe this build. {_REMEDY}")
    return artifact, manifest.extras
