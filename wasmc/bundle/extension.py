"""What a feature such as `predict` adds to the JavaScript side of a bundle."""

from __future__ import annotations

from dataclasses import dataclass

from wasmc.bundle.javascript import Symbol


@dataclass(frozen=True)
class Method:
    """A method of the loaded model, in TypeScript. The worker entry gets an asynchronous twin of it."""

    name: str
    parameters: str
    returns: str
    doc: str


@dataclass(frozen=True)
class Extension:
    """The loader calls `attach(model, config)`, and adds the members of the result to the model.

    `config` is anything that `javascript.literal` writes. `declarations` goes into index.d.ts. `usage` is
    the JavaScript that shows the feature on a loaded `model`, in place of the example of `run`.
    """

    attach: Symbol
    config: object
    declarations: str = ""
    methods: tuple[Method, ...] = ()
    usage: str = ""
    columns: tuple[tuple[str, str], ...] = ()
    """For the README: the name of each column of a row, and what it accepts."""
