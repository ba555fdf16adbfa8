"""Describes a model to the loader, in the shape of `Spec` in runtime_js/contract.d.ts."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from wasmc.base.dtypes import DType
from wasmc.bundle.binaries import Binaries, Binary
from wasmc.bundle.extension import Extension
from wasmc.bundle.javascript import Call, Code, Symbol
from wasmc.program.interface import Interface, Port

_SUPPORTED: Mapping[str, Symbol | None] = {
    "relaxed": Symbol("features.js", "hasRelaxedSimd"),
    "simd": Symbol("features.js", "hasSimd"),
    "scalar": None,
}


def describe_model(
    interface: Interface, build: str, self_test: Call | None, extensions: Sequence[Extension]
) -> dict[str, object]:
    """The part of the description that all entries share."""
    return {
        "build": build,
        "inputs": [_port(port) for port in interface.inputs],
        "outputs": [_port(port) for port in interface.outputs],
        "sizes": interface.sizes,
        "errors": interface.errors,
        **({"selfTest": self_test} if self_test else {}),
        "extensions": [(extension.attach, extension.config) for extension in extensions],
    }


def describe_files(
    interface: Interface, binaries: Binaries, checksums: Mapping[str, int], source: Callable[[Binary], str]
) -> dict[str, object]:
    """The part that says where an entry finds its files. `source` writes the function that gives one."""

    def describe(file: Binary) -> dict[str, object]:
        return {
            "name": file.name,
            "size": len(file.content),
            "checksum": checksums[file.name],
            "source": Code(source(file)),
        }

    variants = []
    for name, module in binaries.modules.items():
        variant: dict[str, object] = {"name": name, "file": describe(module)}
        if supported := _SUPPORTED[name.removesuffix("-threads")]:
            variant["supported"] = supported
        if name.endswith("-threads"):
            variant["shared"] = True
        if interface.steps:
            steps = [(step.kernel, step.layer) for step in interface.steps]
            variant["start"] = Call(Symbol("profile.js", "profiled"), (steps,))
        variants.append(variant)

    weights = []
    address = interface.weights_address
    for part in binaries.weights:
        weights.append((describe(part), address))
        address += len(part.content)
    return {"variants": variants, "weights": weights}


def array_class(dtype: DType) -> str:
    """The typed array in which the loader returns an output of this type."""
    name = {DType.BOOL: DType.U8, DType.F16: DType.F32}.get(dtype, dtype).value
    return f"{'Big' * (dtype.is_integer and dtype.itemsize == 8)}{name.capitalize()}Array"


def _port(port: Port) -> tuple[object, ...]:
    element: Symbol | Call
    if port.dtype in (DType.BOOL, DType.F16):
        element = Symbol("elements.js", port.dtype.value.upper())
    else:
        family = Symbol("elements.js", "floats" if port.dtype.is_float else "integers")
        element = Call(family, (port.dtype.value, Code(array_class(port.dtype))))
    return port.name, element, port.shape
