"""wasmc as an `onnx.backend.base.Backend`, so that ONNX's test runner can drive it.

The module itself serves as the backend: `onnx.backend.test.BackendTest(wasmc.backend)`.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend.base import Backend, BackendRep, namedtupledict

from wasmc.base.errors import InputError, UnsupportedError, WasmcError
from wasmc.base.structural import digest
from wasmc.compiler import VARIANTS, compile_graph
from wasmc.frontend.onnx import UnboundInputError, describe_ports, read_onnx
from wasmc.frontend.onnx.library import NEWEST_OPSET
from wasmc.frontend.onnx.randomness import is_seeded, random_steps
from wasmc.runner.wasmtime_runner import WasmtimeRunner

__all__ = ["WasmcBackend", "WasmcRep", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]


def _refuse_unseeded(model: onnx.ModelProto) -> None:
    for step in random_steps(model):
        if not is_seeded(step):
            raise UnsupportedError(
                f"{step}: random numbers without a seed are not supported by the backend, since there is no "
                "result to hold them to. Give the node a seed, or use wasmc.compile."
            )


class WasmcRep(BackendRep):
    """A model that runs in wasmtime.

    An input that decides a rank or an axis is `bound`: the model is compiled for its value in the run, and
    again when that value changes.
    """

    def __init__(self, model: onnx.ModelProto, variant: str) -> None:
        _refuse_unseeded(model)
        self._model, self._variant = model, variant
        self._inputs, self._outputs = (list(ports) for ports in describe_ports(model))
        self.bound: tuple[str, ...] = ()
        self._compiled: tuple[bytes, WasmtimeRunner] | None = None
        self._try({})

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a list in the order of the model's inputs, a dict by name, or one array."""
        feed = self._named(inputs)
        runner = None
        while runner is None:
            runner = self._try({name: np.asarray(feed[name]) for name in self.bound})
        results = runner.run({name: value for name, value in feed.items() if name not in self.bound})
        named: Callable[..., tuple[Any, ...]] = namedtupledict("Outputs", self._outputs)
        return named(*(results[name] for name in self._outputs))

    def _named(self, inputs: Any) -> dict[str, Any]:
        if not isinstance(inputs, Mapping):
            listed = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(listed) != len(self._inputs):
                raise InputError(f"the model takes the inputs {self._inputs}, and was given {len(listed)}.")
            inputs = dict(zip(self._inputs, listed, strict=True))
        if missing := [name for name in self._inputs if name not in inputs]:
            raise InputError(f"the input {missing[0]!r} is missing.")
        return dict(inputs)

    def _try(self, constants: Mapping[str, Any]) -> WasmtimeRunner | None:
        """The runner for these constants, or None if more inputs turn out to need binding."""
        key = digest(*constants.values())
        if self._compiled is None or self._compiled[0] != key:
            try:
                graph = read_onnx(self._model, constants=constants)
            except UnboundInputError as error:
                if not error.inputs:
                    raise
                self.bound += error.inputs
                return None
            self._compiled = key, WasmtimeRunner(compile_graph(graph, variants=(self._variant,)))
        return self._compiled[1]


class WasmcBackend(Backend):
    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        try:
            _refuse_unseeded(model)
            read_onnx(model)
        except WasmcError as error:
            return isinstance(error, UnboundInputError) and bool(error.inputs) and cls.supports_device(device)
        return cls.supports_device(device)

    @classmethod
    def prepare(
        cls, model: onnx.ModelProto, device: str = "CPU", variant: str = "relaxed", **kwargs: Any
    ) -> WasmcRep:
        """`variant` is "relaxed", which most browsers get, "simd" or "scalar"."""
        if not cls.supports_device(device):
            raise UnsupportedError(f"wasmc runs on the CPU, not on {device!r}.")
        if variant not in VARIANTS:
            raise InputError(f"there is no variant {variant!r}. There are: {', '.join(VARIANTS)}.")
        return WasmcRep(model, variant)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[Any] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        names = [name for name in node.input if name]
        given = inputs if isinstance(inputs, Mapping) else dict(zip(names, inputs, strict=False))
        feed = {name: np.asarray(value) for name, value in given.items()}
        ports = [
            helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for n, x in feed.items()
        ]
        results = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        version = kwargs.pop("opset_version", 1 if node.domain else NEWEST_OPSET)
        opset = helper.make_opsetid(node.domain, version)
        model = helper.make_model(helper.make_graph([node], "node", ports, results), opset_imports=[opset])
        return cls.prepare(model, device, **kwargs).run(feed)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"


is_compatible = WasmcBackend.is_compatible
prepare = WasmcBackend.prepare
run_model = WasmcBackend.run_model
run_node = WasmcBackend.run_node
supports_device = WasmcBackend.supports_device
